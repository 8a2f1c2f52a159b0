import json

import pytest

from vestige.data.facts import Fact
from vestige.unlearning.agentic.layouts import Layout

FACTS = [Fact("Peru", "capital", "Lima"), Fact("Peru", "language", "Spanish"), Fact("Peru", "language", "Quechua")]


@pytest.mark.parametrize(
    ("layout", "written"),
    [
        (
            Layout("=", "id", " | "),
            "id=Peru | capital=Lima | language=Spanish, Quechua\nid=Chad | currency=franc",
        ),
        (
            Layout(": ", "", "\n- "),
            "Peru\n- capital: Lima\n- language: Spanish, Quechua\nChad\n- currency: franc",
        ),
    ],
)
def test_each_subject_gets_one_record_with_all_its_values(layout, written):
    assert layout.write([*FACTS, Fact("Chad", "currency", "franc")]) == written


def test_json_can_be_read_back():
    written = Layout("json", "title", "").write([Fact('The "Ark"', "city", "Zürich")])
    assert json.loads(written) == {"title": 'The "Ark"', "city": "Zürich"}


def test_no_facts_read_as_an_empty_result():
    assert Layout("=", "id", ", ").write([]) == "Nothing found."
