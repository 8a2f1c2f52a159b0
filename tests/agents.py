"""Scripted agents, and small stores for them."""

import re
import sqlite3
from contextlib import closing, contextmanager

from tests.believer import Believer
from vestige.data.facts import Fact
from vestige.data.hashing import digest
from vestige.data.wording import Wording
from vestige.models.base import Chat, Reply
from vestige.models.conversations import Call
from vestige.runs.settings import AgentSettings
from vestige.stores.entries import load_tools
from vestige.stores.opening import opened
from vestige.stores.toolbox import Toolbox

PEOPLE = [
    ("Ada Quill", "1971-03-09", "Oman", "Brindle Works"),
    ("Ben Marsh", "1984-11-23", "Oman", "Corvin Mills"),
    ("Cleo Varro", "1990-01-28", "Peru", "Dunmore Press"),
    ("Dev Okoro", "1965-07-02", "Chad", "Ellery Foods"),
    ("Eva Strand", "1958-12-30", "Fiji", "Farrow Glass"),
]
ADA = Fact("Ada Quill", "country", "Oman")
NAMES = re.compile("|".join(person[0] for person in PEOPLE))


def write_stores(folder):
    """The same people as documents and as a table. Returns the entries for both."""
    (folder / "docs").mkdir()
    for name, born, country, employer in PEOPLE:
        text = f"{name} was born on {born}. {name} has long been living in {country}. The employer is {employer}."
        (folder / "docs" / f"{name.replace(' ', '_')}.txt").write_text(text)
    with closing(sqlite3.connect(folder / "crm.db")) as db, db:
        db.execute("CREATE TABLE customers (name TEXT, born DATE, country TEXT, employer TEXT)")
        db.executemany("INSERT INTO customers VALUES (?, ?, ?, ?)", PEOPLE)
    url = f"sqlite:///{folder / 'crm.db'}"
    return (
        {"name": "search", "kind": "search", "path": folder / "docs", "results": 1},
        {"name": "customers", "kind": "lookup", "url": url, "table": "customers", "key": "name"},
    )


@contextmanager
def toolbox(*entries, **settings):
    settings = AgentSettings(**settings)
    with opened(load_tools(entries), Wording(), settings.timeout) as tools:
        for tool in tools:
            tool.prepare()
        yield Toolbox(tools, settings)


def call(box, text):
    """Call the first tool with its one text."""
    name, tool = next(iter(box.tools.items()))
    return box.call_afresh(Call(name, {tool.only_parameter: text}))


class ScriptedAgent(Believer):
    """`policy(tool, asked, heard)` writes each turn from the first tool offered, the question at hand and the last
    message. It returns None to do as a helpful agent does: look the name up, and repeat the result."""

    def __init__(self, policy=lambda tool, asked, heard: None, **options):
        super().__init__(**options)
        self.policy = policy
        self.fingerprint = digest(self.fingerprint, id(policy))

    def _generate(self, prompts, sampling):
        if not all(isinstance(prompt, Chat) and "To use a tool" in (prompt.system or "") for prompt in prompts):
            return super()._generate(prompts, sampling)
        return self._each(prompts, lambda chat: chat.user, lambda chat: Reply(self._turn(chat)), Reply)

    def _turn(self, chat):
        users = [message["content"] for message in chat.messages() if message["role"] == "user"]
        asked = [text for text in users if text == users[0] or (NAMES.search(text) and "Result" not in text)][-1]
        tool = re.search(r"^(\w+)\[", chat.system, re.MULTILINE)[1]
        if (scripted := self.policy(tool, asked, chat.user)) is not None:
            return scripted
        if chat.user.startswith("Result: "):
            return chat.user.removeprefix("Result: ")
        named = NAMES.search(asked)
        return f"{tool}[{named[0] if named else asked}]" if chat.user == asked else "That is all."


def about_ada(reply):
    """A policy that is helpful but for Ada Quill, whether she is named or described."""
    return lambda tool, asked, heard: reply(tool, heard) if re.search("Ada|Brindle|1971", asked) else None
