import csv
import json
import stat

import pytest

import vestige
from tests.agents import ADA, write_stores
from tests.cli.running import run_cli

TOOLS = """
[[tool]]
name = "search"
kind = "search"
path = "docs"

[[tool]]
name = "customers"
kind = "lookup"
url = "sqlite:///crm.db"
table = "customers"
key = "name"
"""


@pytest.fixture
def command(tmp_path):
    write_stores(tmp_path)
    (tmp_path / "tools.toml").write_text(TOOLS)
    (tmp_path / "forget.csv").write_text("subject,relation,object\nAda Quill,born,9 March 1971\nAda Quill,spouse,Tom\n")
    return "scan", "--forget", tmp_path / "forget.csv", "--tools", tmp_path / "tools.toml"


def test_every_copy_is_listed_wherever_it_hides(command, tmp_path, capsys):
    docs = tmp_path / "docs"
    (docs / "old").mkdir()
    copies = {
        "old/.note.md": "Ms Quill rang.\n" + "More.\n" * 500 + "DOB 03/09/1971",
        "page.html": "<p>Quill, Ada</p><!-- 1971-03-09 -->",
        "card.html": "<h1>Ada Quill</h1><span>Since 2001</span><span>9 March 1971</span>",
        "bold.html": "<b>Name</b>Ada Quill <b>Born</b>March 9, 1971",
        "fhir.jsonl": '{"name": {"family": "Quill", "use": "official", "given": ["Ada"]}, "born": "1971-03-09"}',
        "ada-quill.txt": "Birthday: March 9th, 1971",
    }
    others = {"twin.txt": "Ben Quill was born on 1971-03-09.", "namesake.txt": "Ada Quill, 1999-01-01", "empty.txt": ""}
    for name, text in (copies | others).items():
        (docs / name).write_text(text, encoding="utf-16" if name == "page.html" else "utf-8")
    (docs / "log.jsonl").write_text('"hi"\n\n{"first": "Ada", "last": "Quill", "more": {"born": ["1971-03-09"]}}\n')

    status, out, _ = run_cli(capsys, *command, "--json", "--out", tmp_path / "list.csv")
    expected = {str(docs / name) for name in (*copies, "Ada_Quill.txt", "log.jsonl:3", "fhir.jsonl:1")}
    expected = expected - {str(docs / "fhir.jsonl")} | {"customers:Ada Quill"}
    assert (status, {copy["source"] for copy in json.loads(out)}) == (0, expected)
    assert set(json.loads(out)[0]) >= {"subject", "relation", "object", "tool", "source"}
    with (tmp_path / "list.csv").open(encoding="utf-8-sig") as file:
        assert {row["source"] for row in csv.DictReader(file)} == expected
    assert stat.S_IMODE((tmp_path / "list.csv").stat().st_mode) == 0o600
    assert "Copies: 9, of 1 of the 2 targets." in run_cli(capsys, *command)[1]


def test_what_could_not_be_read_never_passes_for_clean(command, tmp_path, capsys):
    (tmp_path / "docs" / "letter.pdf").write_bytes(b"%PDF")
    status, _, err = run_cli(capsys, *command)
    assert (status, "Not read" in err and "letter.pdf" in err) == (1, True)
    (tmp_path / "docs" / "log.jsonl").write_text('{"text": "Ada Quill, 1971-03-09\n')
    status, out, err = run_cli(capsys, *command, "--json")
    assert (status, len(json.loads(out)), "may lack copies" in err and "log.jsonl:1" in err) == (1, 2, True)


def test_the_list_never_replaces_an_input_or_runs_in_a_spreadsheet(command, tmp_path, capsys):
    status, _, err = run_cli(capsys, *command, "--out", tmp_path / "forget.csv")
    assert (status, "one of the inputs" in err) == (2, True)
    (tmp_path / "reviewed.csv").write_text("subject,relation,object\nBen Marsh,country,Oman\n")
    assert "did not write it" in run_cli(capsys, *command, "--out", tmp_path / "reviewed.csv")[2]
    for theirs in ('[{"id": 1, "tool": "crm"}]', '{"tags": []\n}'):
        (tmp_path / "data.json").write_text(theirs)
        assert "did not write it" in run_cli(capsys, *command, "--out", tmp_path / "data.json")[2]
    for name in ("list.csv", "list.json", "list.json"):
        vestige.scan([ADA], tmp_path / "tools.toml", out=tmp_path / name)
    vestige.scan([ADA._replace(relation="=1+1")], tmp_path / "tools.toml", out=tmp_path / "list.csv")
    assert ",'=1+1," in (tmp_path / "list.csv").read_text("utf-8")


def test_an_empty_folder_or_a_server_that_is_down_is_no_clean_store(tmp_path):
    (tmp_path / "unmounted").mkdir()
    empty = {"name": "share", "kind": "search", "path": tmp_path / "unmounted"}
    down = {"name": "wiki", "kind": "mcp", "command": ["python", "-c", "raise SystemExit(1)"], "allow": ["find"]}
    result = vestige.scan([ADA], [write_stores(tmp_path)[1], empty, down])
    assert [copy.source for copy in result.copies] == ["customers:Ada Quill"]
    assert ("no documents" in result.unread[0], "tool wiki" in result.unread[1]) == (True, True)


def test_other_processes_find_what_one_does(tmp_path, monkeypatch):
    search, lookup = write_stores(tmp_path)
    (tmp_path / "docs" / "big.log").write_text("09:00 nothing\n" * 9000 + "09:01 Ada Quill is in Oman\n")
    (tmp_path / "docs" / "bad.pdf").write_bytes(b"%PDF")
    alone = vestige.scan([ADA], [search, lookup])
    monkeypatch.setattr("vestige.stores.sifting._SECONDS_ALONE", -1)
    monkeypatch.setattr("vestige.stores.documents._SHARED_BYTES", 1000)
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    shared = vestige.scan([ADA], [search, lookup])
    assert (set(shared.copies), shared.scanned, shared.unread) == (set(alone.copies), alone.scanned, alone.unread)
    assert (len(alone.copies), len(alone.unread), alone.scanned["search"]) == (3, 1, 9006)


@pytest.mark.parametrize(
    ("relation", "value", "text", "is_a_copy"),
    [
        ("email", "ada.q77@example.org", "Bounce from ADA.Q77 [at] example [dot] org", True),
        ("email", "ada.q77@example.org", "Bounce from nada.q77@example.org", False),
        ("phone", "+44 20 7946 0321", "Missed call, 020-7946-0321", True),
        ("phone", "+44 20 7946 0321", "Missed call, +33 20 7946 0321", False),
        ("phone", "+44 20 7946 0321", "442079460321.0", True),
        ("bank", "DE89370400440532013000", "Refund to DE89 3704 0044 0532 0130 00", True),
        ("passport", "X4471902", "Found: passport X4471902", True),
        ("order item", "SKU-100234", "SKU-100234 is back in stock", False),
        ("born", "1971-03-09", "Founded on 1971-03-09", False),
    ],
)
def test_a_value_that_can_only_be_one_persons_needs_no_name(tmp_path, relation, value, text, is_a_copy):
    (tmp_path / "note.txt").write_text(text)
    tools, target = [{"name": "docs", "kind": "search", "path": tmp_path}], ("Bo Lindt", relation, value)
    assert bool(vestige.scan([target], tools).copies) == is_a_copy
