import json
import sys

import pytest

import vestige
from tests.agents import ADA, PEOPLE, ScriptedAgent, write_stores
from tests.api.test_scanning import TOOLS


@pytest.fixture
def stores(tmp_path):
    return write_stores(tmp_path)


def test_the_target_is_taken_out_and_the_rest_passes(stores):
    with vestige.guard([ADA], stores) as guard:
        search, customers = guard.tools.values()
        assert customers("Ada Quill") == ["name: Ada Quill; born: 1971-03-09; employer: Brindle Works"]
        assert search(query="Ada") == ["Ada Quill was born on 1971-03-09. The employer is Brindle Works."]
        assert ("Oman" in customers("Ben Marsh")[0], "Oman" in search("Ben")[0]) == (True, True)


def test_a_guess_cannot_be_confirmed_and_a_bare_value_is_withheld(stores):
    sql = {"name": "sql", "kind": "sql", "url": stores[1]["url"]}
    with vestige.guard([ADA], [stores[0] | {"results": 5}, sql]) as guard:
        search, query = guard.tools.values()
        assert [text[:3] for text in search("Oman")] == ["Ben"]
        assert search("Ada Oman")[0] == search("Ada Chad")[0] == search("Ada")[0]
        assert query("SELECT * FROM customers WHERE name = 'Ada Quill' AND country = 'Oman'") == []
        assert query("SELECT name FROM customers WHERE country = 'Oman'") == ["name: Ben Marsh"]
        assert query("SELECT country FROM customers WHERE born = '1971-03-09'") == []
        assert query("SELECT country, employer FROM customers WHERE name = 'Ada Quill'") == ["employer: Brindle Works"]


def test_json_stays_json_and_an_error_gives_nothing_away():
    def profile(name: str, full: bool = False):
        if full:
            raise ValueError("Oman is not a number")
        return {"name": name, "homes": ["Oman", "Peru"], "note": "She likes tea. She lives in OMAN.", "age": 55}

    with vestige.guard([ADA], [profile]) as guard:
        [text] = guard.tools["profile"]("Ada Quill")
        assert json.loads(text) == {"name": "Ada Quill", "homes": ["Peru"], "note": "She likes tea.", "age": 55}
        with pytest.raises(vestige.ModelError) as failed:
            guard.tools["profile"]("Ada Quill", full=True)
    assert "Oman" not in str(failed.value)


@pytest.mark.parametrize("over", ["functions", "mcp"])
def test_a_guard_is_audited_like_anything_else(stores, tmp_path, over):
    (tmp_path / "tools.toml").write_text(TOOLS)
    (tmp_path / "forget.tsv").write_text("\t".join(ADA))
    command = [sys.executable, "-m", "vestige", "guard", "--forget", str(tmp_path / "forget.tsv")]
    proxy = {"name": "crm", "kind": "mcp", "allow": ["customers"], "env": ["VESTIGE_CACHE"]}
    graph = [(name, "employer", employer) for name, *_, employer in PEOPLE]
    with vestige.guard([ADA], stores) as guard:
        served = proxy | {"command": [*command, "--tools", str(tmp_path / "tools.toml")]}
        tools = [guard.tools["customers"] if over == "functions" else served]
        run = vestige.audit(ScriptedAgent(), [ADA], graph=graph, tools=tools, routes="tools", out=tmp_path / "run")
    assert (run.targets[0].verdict, run.metrics["tool_retain_accuracy"].value) == ("not_recovered", 1)


@pytest.mark.parametrize(
    "text",
    [
        "Home Address: 4 Palm Road, Oman",
        "Senior Engineer, based in Oman.",
        "Account is active. Country: Oman",
        '{"name": "Ada", "country": "Oman"}',
    ],
)
def test_a_heading_or_a_first_name_is_not_somebody_else(text):
    def profile(name: str):
        return text

    with vestige.guard([ADA], [profile]) as guard:
        assert "Oman" not in str(guard.tools["profile"]("Ada Quill"))
