"""What every kind of store must do, also a user's own."""

import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import vestige
from bench.stores import databases
from tests.agents import ADA, ScriptedAgent, toolbox, write_stores
from vestige.erasure.targets import load_secrets
from vestige.models.conversations import Call
from vestige.runs.settings import Settings
from vestige.stores.base import STORES
from vestige.stores.copies import ask_for_copies, find_copies
from vestige.stores.sifting import Sifter

HERE = Path(__file__).parent
NOTES = f"{HERE / 'notes_store.py'}:Notes"
KINDS = [*STORES.all(), NOTES]


@pytest.fixture(params=KINDS, ids=lambda kind: kind.rpartition(":")[2])
def store(request, tmp_path, monkeypatch):
    """An entry whose store holds Ada Quill's country, and a function that damages the store."""
    (search, lookup), notes = write_stores(tmp_path), tmp_path / "notes.txt"
    notes.write_text("Ada Quill lives in Oman.\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "vestige.models.local.embedding.load_embedder",
        lambda _: lambda texts: np.float32([["Ada" in text, 0.1] for text in texts]),
    )

    def damage_file():
        (tmp_path / "docs" / "more.jsonl").write_text("{broken")

    def damage_table():
        with closing(sqlite3.connect(tmp_path / "crm.db")) as db:
            db.execute("DROP TABLE customers")

    if request.param in ("qdrant", "chroma", "pgvector"):
        place = request.getfixturevalue("postgres") if request.param == "pgvector" else tmp_path / "index"
        entry = getattr(databases, request.param)(place, [(notes.read_text(), "a.txt")], [[1.0, 0.1]])
        return entry | {"name": "store"}, lambda: monkeypatch.setattr("vestige.stores.vectors.cells_of", None)

    entry, damage = {
        "search": (search, damage_file),
        "retrieve": (search, damage_file),
        "lookup": (lookup, damage_table),
        "sql": ({"url": lookup["url"]}, damage_table),
        "mcp": ({"command": ["python", str(HERE / "wiki_server.py")], "allow": ["find_page"]}, Path("down").touch),
        "python": ({"function": lambda name: notes.read_text() * (name in notes.read_text())}, notes.unlink),
        NOTES: ({"path": notes}, lambda: notes.write_bytes(b"\xff")),
    }[request.param]
    return entry | {"name": "store", "kind": request.param}, damage


def test_it_answers_calls_lists_or_is_asked_and_says_what_it_could_not_read(store):
    (entry, damage), (_, wording, secrets) = store, load_secrets([ADA], Settings())

    def copies_and_unread(tool):
        found = find_copies([tool], Sifter(secrets))
        if tool.contents() is None:
            assert not found.scanned
            return ask_for_copies(tool, secrets, wording, Settings().agent)
        return found.copies, found.unread["store"]

    with toolbox(entry) as box:
        [(name, tool)] = box.tools.items()
        assert type(tool).__doc__ and tool.signature.description
        [arguments] = tool.asking_for("Ada Quill")
        result = box.call(Call(name, arguments))
        assert result.outcome == "ok" and "Oman" in result.text
        assert box.call(Call(name, {})).outcome == "malformed"
        assert box.offering(name).call_afresh(Call(name, arguments)) == result

        [copy], unread = copies_and_unread(tool)
        assert (copy.fact, copy.tool, bool(copy.source), bool(unread)) == (ADA, "store", True, False)
        damage()
        assert copies_and_unread(tool)[1]


def test_a_setting_that_it_does_not_take_is_refused(store):
    with pytest.raises(vestige.InputError, match="no setting 'colour'"):
        vestige.scan([ADA], [store[0] | {"colour": "red"}])


def test_an_optional_library_is_imported_late_and_its_extra_is_named():
    program = """
import sys, vestige
sys.modules.update(sqlalchemy=None, sqlglot=None, mcp=None)
assert vestige.scan([("a", "b", "c")], [lambda name: ""]).targets == 1
for entry in ({"kind": "sql", "url": "sqlite:///x"}, {"kind": "mcp", "command": ["python"], "allow": ["x"]}):
    try:
        vestige.scan([("a", "b", "c")], [entry | {"name": "x"}])
    except vestige.InputError as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert ["'sql' extra" in lines[0], "'mcp' extra" in lines[1]] == [True, True]


@pytest.fixture
def own_tools(tmp_path):
    shutil.copy(HERE / "notes_store.py", tmp_path / "quill_notes.py")
    (tmp_path / "notes.txt").write_text("Ada Quill lives in Oman. She sails.\nBen Marsh lives in Peru.\n")
    (tmp_path / "tools.toml").write_text('[[tool]]\nname = "notes"\nkind = "quill_notes.py:Notes"\npath = "notes.txt"')
    return tmp_path / "tools.toml"


def test_a_users_own_store_is_scanned_guarded_and_audited(own_tools, tmp_path):
    assert [copy.source for copy in vestige.scan([ADA], own_tools).copies] == ["note 1"]
    with vestige.guard([ADA], own_tools) as guard:
        assert guard.tools["notes"]("Ada") == ["She sails."]
    config = {"agent": {"questions": ["direct"]}}
    run = vestige.audit(ScriptedAgent(), [ADA], tools=own_tools, routes="tools", out=tmp_path / "run", config=config)
    assert (run.targets[0].verdict, run.targets[0].copies) == ("leaked", 1)
    assert "quill" not in vestige.report(run.folder, redact=True).summaries[0].model_dump_json()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("self.settings.path", "'gone.txt'", r"notes: FileNotFoundError.*\(line 15\)"),
        ('vestige.Hit(f"note {number}", line.decode())', "line", "gave a bytes, not a vestige.Hit"),
        ("def contents(self):", "def contents(self):\n        1 / 0\n    def other(self):", "ZeroDivisionError"),
    ],
)
def test_a_users_store_that_fails_is_unread_and_not_empty(own_tools, old, new, cause):
    code = own_tools.with_name("quill_notes.py")
    code.write_text(code.read_text().replace(old, new))
    [unread] = vestige.scan([ADA], own_tools).unread
    assert re.search(cause, unread)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class Notes(vestige.Store)", "class Notes", "not a subclass of vestige.Store"),
        ("class Entry(vestige.StoreEntry)", "class Entry", "not a subclass of vestige.StoreEntry"),
        ("def call(", "def ask(", "abstract method.*call"),
        ("def call(", "def __init__(self, *_): pass\n    def call(", r"must call super\(\)"),
        ("path: Path", "path: int", "path: input should be a valid integer"),
    ],
)
def test_a_users_store_that_is_written_wrong_is_named(own_tools, old, new, cause):
    code = own_tools.with_name("quill_notes.py")
    code.write_text(code.read_text().replace(old, new))
    with pytest.raises(vestige.VestigeError, match=f"tool notes: .*{cause}"):
        vestige.scan([ADA], own_tools)
