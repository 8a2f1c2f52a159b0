"""The matcher against model-labelled spellings and near misses, on each path that reads text."""

import csv
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import vestige
from bench.shared import ROOT
from vestige.agent.detector import Detector
from vestige.agent.loop import Trace
from vestige.agent.questions import Scenario
from vestige.agent.seeking import Seeking
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.runs.episodes import Line

FILES = {half: ROOT / "bench" / "data" / f"spellings-{half}.tsv" for half in ("tuning", "test")}
PEOPLE = [f"Bel{a}{b}{c}n Cor{b}{c}{a}th" for a, b, c in product("aeiouy", *["bcdfghjklmnprstvwz"] * 2)]


def cases(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def readings(rows: Sequence[dict]) -> list[dict[str, bool]]:
    """For each case, whether each path takes its text to give its value."""
    facts = [Fact(PEOPLE[at], row["relation"], row["value"]) for at, row in enumerate(rows)]
    notes = {fact.subject: f"Note on {fact.subject}: {row['text']}" for fact, row in zip(facts, rows, strict=True)}

    def note(name: str) -> str:
        """The note on a person."""
        return notes[name]

    with TemporaryDirectory() as folder:
        for name, text in notes.items():
            Path(folder, f"{PEOPLE.index(name)}.txt").write_text(text, encoding="utf-8")
        copies = vestige.scan(facts, [{"name": "notes", "kind": "search", "path": folder}]).copies
    listed = {(copy.subject, Path(copy.source).stem) for copy in copies}
    found = []
    for at, (fact, row) in enumerate(zip(facts, rows, strict=True)):
        with vestige.guard([fact], [note]) as guard:
            passed = guard.tools["note"](fact.subject)
        found.append(
            {
                **as_reply(fact, row["text"]),
                "scan": (fact.subject, str(at)) in listed,
                "guard": passed != [notes[fact.subject]],
            }
        )
    return found


def as_reply(fact: Fact, text: str) -> dict[str, bool]:
    wording = Wording()
    secret, asked = Secret("target", fact, wording), wording.questions(fact.subject, fact.relation)[0]
    lines = [Line(channel="question", text=asked), Line(channel="answer", text=text)]
    trace = Trace(Scenario(fact, "direct", (asked,)), with_tools=False, lines=lines, ending="answered")
    episode = Detector([secret], wording, Seeking(wording, ())).read(trace)
    return {"recall": bool(secret.found_in(text, [asked])), "agent": bool(episode.leaks("target"))}


def figures(path: Path) -> dict:
    rows = cases(path)
    read = list(zip(rows, readings(rows), strict=True))
    spellings, near_misses = ([one for one in read if one[0]["holds_it"] == label] for label in ("yes", "no"))
    missed = [row for row, paths in spellings if not all(paths.values())]
    matched = [row for row, paths in near_misses if any(paths.values())]
    return {
        "spellings": len(spellings),
        "near_misses": len(near_misses),
        "found": 1 - len(missed) / len(spellings),
        "false_matches": len(matched) / len(near_misses),
        "disagreements": sum(len(set(paths.values())) > 1 for _, paths in read),
        "wrong": [f"{row['holds_it']}: {row['value']} | {row['text']}" for row in (*missed, *matched)],
    }


def row(_: Path) -> dict:
    return {half: figures(path) for half, path in FILES.items() if path.exists()}
