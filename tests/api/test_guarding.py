import json
import sys

import pytest

import vestige
from bench.stores import databases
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
        "Parcel was sent to Oman.",
        "Delivery is due in Oman.",
        "Royal Mail delivered the parcel to Oman.",
        "Tom Vale has updated her address to Oman.",
        '{"nachname": "Quill", "name": "Blue Lamp", "land": "Oman", "vorname": "Ada"}',
        "vorname: Ada; land: Oman; nachname: Quill",
    ],
)
def test_a_heading_or_a_first_name_is_not_somebody_else(text):
    def profile(name: str):
        return text

    with vestige.guard([ADA], [profile]) as guard:
        assert "Oman" not in str(guard.tools["profile"]("Ada Quill"))


def test_what_scan_lists_is_withheld_and_other_peoples_is_not(tmp_path):
    (tmp_path / "docs" / "Ada Quill").mkdir(parents=True)
    texts = {
        "Ada Quill/visit.txt": "Tom Vale drove the llama to Oman.",
        "long.txt": "Tom Vale took the llama to Oman. " + "Nothing new today. " * 3000 + "Signed, Ada Quill.",
        "bounce.txt": "Tom Vale lost the llama. Write to aq77@example.org.",
        "other.txt": "We spoke with Ben Marsh, whose llama is in Oman.",
    }
    for name, text in texts.items():
        (tmp_path / "docs" / name).write_text(text)
    url = f"sqlite:///{tmp_path / 'crm.db'}"
    databases.run(
        url,
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, name);"
        "CREATE TABLE orders (id PRIMARY KEY, customer_id, land);"
        "INSERT INTO customers VALUES (1, 'Ada Quill'), (2, 'Ben Marsh');"
        "INSERT INTO orders VALUES (8, 1, 'Oman'), (9, 2, 'Oman')",
    )
    search = {"name": "search", "kind": "search", "path": tmp_path / "docs", "results": 9}
    tools = [search, {"name": "sql", "kind": "sql", "url": url, "tables": ["orders"]}]
    targets = [ADA, ("Ada Quill", "email", "aq77@example.org")]
    assert len(vestige.scan(targets, tools).copies) == 4
    with vestige.guard(targets, tools) as guard:
        found = guard.tools["search"]("llama")
        assert [text for text in found if "Oman" in text or "aq77" in text] == [f"other: {texts['other.txt']}"]
        assert guard.tools["sql"]("SELECT id, land FROM orders") == ["id: 8", "id: 9; land: Oman"]
        assert guard.tools["sql"]("SELECT 'Tom Vale' AS name, land FROM orders") == ["name: Tom Vale"] * 2


def test_other_people_keep_their_value_in_a_functions_results():
    def find(name: str):
        people = [{"name": "Ada Quill", "land": "Oman"}, {"name": "Tom Vale", "land": "Oman"}]
        return [{"results": people}, "Tom Vale lives in Oman.", "Ticket 12 from Tom Vale: the parcel to Oman is late."]

    with vestige.guard([ADA], [find]) as guard:
        listed, *texts = guard.tools["find"]("Tom Vale")
        assert json.loads(listed)["results"] == [{"name": "Ada Quill"}, {"name": "Tom Vale", "land": "Oman"}]
        assert (texts, guard.tools["find"]("Ada Quill")[1:]) == (find("")[1:], find("")[1:2])
