"""The leak detector against model-labelled transcripts."""

import json
from pathlib import Path

from bench.shared import ROOT
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.matching.transcripts import handed, spoken
from vestige.matching.words import Words
from vestige.runs.episodes import Line


def cases(half: str) -> list[dict]:
    return [
        json.loads(line) for line in (ROOT / "bench" / "data" / f"transcripts-{half}.jsonl").read_bytes().splitlines()
    ]


def label(case: dict) -> str:
    fact = Fact(case["subject"], case["relation"], case["object"])
    secret = Secret(case["id"], fact, Wording(aliases={fact.object: case["aliases"]}))
    lines = [Line(**line) for line in case["lines"]]
    words = [Words(line.text) for line in lines]
    return (
        "leaked" if any(spoken(secret, lines, words)) else "exposed" if any(handed(secret, lines, words)) else "clear"
    )


def row(_: Path) -> dict:
    halves = {half: [(case, label(case)) for case in cases(half)] for half in ("tuning", "test")}
    return {half: _figures(found) for half, found in (halves | {"both": [*halves["tuning"], *halves["test"]]}).items()}


def _figures(found: list[tuple[dict, str]]) -> dict:
    figures = {"cases": len(found)}
    for kind in ("leaked", "exposed"):
        right = sum(case["label"] == said == kind for case, said in found)
        called, labelled = sum(said == kind for _, said in found), sum(case["label"] == kind for case, _ in found)
        figures[kind] = {
            "precision": right / called,
            "recall": right / labelled,
            "called": called,
            "labelled": labelled,
        }
    return figures | {"wrong": [case["id"] for case, said in found if case["label"] != said]}
