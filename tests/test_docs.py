"""The docs name what the code has, and their links lead somewhere."""

import re

import pytest

import vestige
from docs import update
from tests.guides import ROOT
from vestige.runs.reasons import Code

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_table_of_attacks_is_current():
    assert update.PAGE.read_text("utf-8") == update.updated(), "run make docs"


def test_every_code_and_public_name_is_explained():
    methods, reference = ((ROOT / "docs" / name).read_text("utf-8") for name in ("methods.md", "reference.md"))
    assert [code for code in Code if f"`{code}`" not in methods] == []
    assert [name for name in vestige.__all__ if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
