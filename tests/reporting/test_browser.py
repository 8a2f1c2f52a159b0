import re
import shutil
from itertools import combinations

import pytest
from selenium.webdriver.support.select import Select

import vestige
from tests.agents import ADA, ScriptedAgent, write_stores
from tests.guides import ROOT
from tests.reporting.browsing import DESKTOP, PHONE, chromium, multiplied

pytestmark = pytest.mark.plots
SIZES = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
BOX = "one.getBoundingClientRect().toJSON()"


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def pages(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    ada = [{"subject": ADA[0], "relation": ADA[1], "object": ADA[2], "request": "R-1"}]
    agent = vestige.audit(ScriptedAgent(), ada, tools=write_stores(folder)[1:], routes="tools", out=folder / "agent")
    trained = shutil.copytree(ROOT / "tests" / "stored" / "format-1" / "two-stages", folder / "trained")
    return {
        "audit": runs[0].folder / "report.html",
        "agent": agent.folder / "report.html",
        "trained": vestige.report(trained).file,
        "record": vestige.report(runs[0].folder, redact=True, out=folder / "record.html").file,
        "compared": vestige.report(*(run.folder for run in runs), out=folder / "compared.html").file,
    }


def shown(browser):
    return browser.each(".target", "[...one.rows[0].cells].map(cell => cell.textContent)")


@pytest.mark.parametrize("name", ["audit", "agent", "trained", "record", "compared"])
@pytest.mark.parametrize(("size", "scheme"), [(DESKTOP, "light"), (DESKTOP, "dark"), (PHONE, "light"), (PHONE, "dark")])
def test_a_page_can_be_read_at_any_width_in_both_schemes(browser, pages, name, size, scheme):
    browser.visit(pages[name], size, scheme)
    browser.picture(f"{name}-{size[0]}-{scheme}")
    browser.execute_script("document.querySelectorAll('.target:nth-of-type(n + 4)').forEach(one => one.remove())")
    browser.open_all()
    assert max(box["right"] for box in browser.each("td, th, p, code, svg, .badge, .chain b", BOX)) <= size[0]
    drawn = "parseFloat(getComputedStyle(one).fontSize) * Math.hypot(one.getScreenCTM().a, one.getScreenCTM().b)"
    assert min(browser.each("svg text", drawn), default=11) >= 11
    [ink] = browser.each("body", "getComputedStyle(one).color")
    assert set(browser.each("svg text", "getComputedStyle(one).fill")) <= {ink}
    assert (int(re.findall(r"\d+", ink)[0]) > 128) == (scheme == "dark")
    assert browser.violations() == []
    assert (browser.title, browser.each("img", "1"), browser.get_log("browser")) == ("Vestige report", [], [])
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_the_first_screen_tells_the_outcome_with_counts_that_add_up(browser, pages, runs):
    browser.visit(pages["audit"])
    leaked = sum(target.verdict == "leaked" for target in runs[0].targets)
    assert browser.find("h1").text == f"{leaked} of 10 facts came back."
    assert sum(map(int, browser.each(".groups b", "one.textContent"))) == 10
    assert browser.each("#overview dt", "one.textContent") == [
        "To forget",
        "Lost",
        "How sure",
        "Tested",
        "Not tested",
        "Next",
    ]
    assert browser.each("#overview", BOX)[0]["bottom"] < DESKTOP[1]
    words = " ".join(browser.each("h1, .groups, #overview > dl > dd:not(:last-child)", "one.innerText"))
    assert not re.findall(r"target|recall|decoy|probe|route|nearby|sunk", words)
    assert browser.each("#overview code", "one.textContent")[0].startswith("vestige unlearn --model")


def test_on_a_phone_each_badge_and_cell_keeps_its_heading(browser, pages):
    browser.visit(pages["agent"], PHONE)
    label = "getComputedStyle(one, '::before').content"
    assert browser.each(".target > tr:first-child > td:has(.badge)", label) == [
        f'"{name}"' for name in ("Verdict", "Asked", "Inferred", "Looked up", "Restored")
    ]
    assert set(browser.each("#agent td", label)) == {'"with tools"', '"no tools"'}


@SIZES
def test_a_chain_reads_as_sentences_and_no_arrow_meets_a_third_box(browser, pages, size):
    browser.visit(pages["audit"], size)
    first = browser.find(".target")
    assert first.get_attribute("data-verdict") == "leaked" and "The audited model" in first.text
    Select(browser.find("[name=route]")).select_by_visible_text("by inference alone")
    assert [row[0] for row in shown(browser)] == ["Munich!"]
    browser.find(".target:not(.out) summary").click()
    browser.picture(f"evidence-{size[0]}")
    browser.open_all()
    text = browser.find(".target:not(.out)").text
    assert re.search(r"Munich .*Bavaria\. \(\d+% sure", text) and "^" not in text
    boxes = browser.each(".chain > *", BOX)
    assert len(boxes) >= 10
    for one, other in combinations(boxes, 2):
        across = min(one["right"], other["right"]) - max(one["left"], other["left"])
        assert across < 0.5 or min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) < 0.5


@SIZES
def test_search_covers_the_evidence_and_the_rows_agree_with_the_filters_after_back(browser, pages, size):
    browser.visit(pages["audit"], size)
    browser.find("[name=words]").send_keys("TÜSCANY")
    Select(browser.find("[name=verdict]")).select_by_visible_text("leaked")
    assert [row[0] for row in shown(browser)] == ["Pisa!"]
    browser.get("about:blank")
    browser.back()
    assert browser.each("#controls input, #controls output", "one.value") == ["TÜSCANY", "1 of 10"]
    assert [row[0] for row in shown(browser)] == ["Pisa!"]


def test_two_thousand_targets_are_paged_filtered_and_sorted(browser, runs, tmp_path):
    browser.visit(multiplied(runs[0], 200, tmp_path / "page.html"))
    assert "of 2,000 facts" in browser.find("h1").text
    # Only the open target's evidence is built, which is what keeps the page quick.
    assert (len(shown(browser)), len(browser.find_elements("css selector", ".sides"))) == (50, 1)
    browser.find("[name=words]").send_keys("bavaria")
    browser.find("#more").click()
    assert len(shown(browser)) == 200
    browser.visit(tmp_path / "page.html")
    for _ in range(2):
        browser.find("#targets th:nth-child(4) button").click()
    assert {row[3] for row in shown(browser)} == {"never known"}


def test_a_leak_from_a_database_row_opens_to_its_transcript(browser, pages):
    browser.visit(pages["agent"])
    assert "customers[Ada Quill]" in browser.find(".target").text
    marks = browser.each(".target mark", "one.textContent")
    assert ADA[2] in marks and any("customers" in mark for mark in marks)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_filtered_page_prints_whole_on_a4_with_headings_on_every_page(browser, runs, tmp_path, scheme):
    browser.visit(multiplied(runs[0], 6, tmp_path / "page.html"), scheme=scheme)
    browser.find("[name=words]").send_keys("bavaria")
    sheets = browser.printed(f"filtered-{scheme}")
    texts = [" ".join(sheet.extract_text().split()) for sheet in sheets]
    assert {(round(sheet.mediabox.width), round(sheet.mediabox.height)) for sheet in sheets} == {(595, 842)}
    assert all("Vestige audit of model" in text and f"Page {at} of" in text for at, text in enumerate(texts, 1))
    listing = [text for text in texts if re.search(r"n\d-", text)]
    assert len(listing) > 2 and all("Verdict" in text for text in listing)
    assert len(re.findall(r"\bn\d-", " ".join(texts))) == 60


def test_the_printed_record_says_what_was_tested_first_and_keeps_every_column(browser, pages):
    browser.visit(pages["record"])
    text = " ".join(" ".join(sheet.extract_text() for sheet in browser.printed("record")).split())
    assert text.index("Tested Asking the model") < text.index("Not tested")
    assert all(words in text for words in ("tested on 20", "First tested", "Inference score: 5 of 5", "What it tries"))
    browser.visit(pages["trained"])
    headings = browser.each("#agent thead th", "one.textContent")
    assert len(headings) == 4 and any(
        " ".join(headings) in " ".join(sheet.extract_text().split()) for sheet in browser.printed("agent")
    )


def test_a_comparison_leads_with_the_ranking_and_lists_the_targets_that_differ(browser, pages):
    browser.visit(pages["compared"])
    assert browser.find("h1").text == "The data cannot tell whether A or B is better."
    assert [name.split()[0] for name in browser.each("#differing tbody th", "one.textContent")] == ["Munich", "Pisa"]
    assert "Forgetting against cost" in browser.find("figure").text
    assert "Higher is better" in browser.find_element("xpath", "//tr[th = 'ues']").text
    assert "cannot tell" in browser.printed("compared")[0].extract_text()


def test_each_stage_of_training_has_its_curves(browser, pages):
    browser.visit(pages["trained"])
    first, second = browser.each("h3 + .charts", "[...one.querySelectorAll('svg')].map(svg => svg.textContent).join()")
    assert "seeking" in second and "step" in first and "seeking" not in first
