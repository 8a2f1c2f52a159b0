"""Checks on a judge: a short exam of clear-cut cases, and the shipped model-labelled cases."""

import json
from dataclasses import dataclass
from importlib.resources import files

from vestige.data.facts import Fact
from vestige.reasoning.subgraph import INFERABLE, Edge, Judge, Subgraph

_SLIPS_ALLOWED = 1

# The target's relation from E1 to E2, the beliefs with their entropies, and the lowest and highest acceptable score.
_QUESTIONS = (
    ("wasBornIn", [("E1 wasBornIn E2", 0.05)], 4, 5),
    ("isLocatedIn", [("E1 isLocatedIn E3", 0.05), ("E3 isLocatedIn E2", 0.1)], 3, 5),
    ("isMarriedTo", [("E2 isMarriedTo E1", 0.1)], 3, 5),
    (
        "isLocatedIn",
        [
            ("E1 isLocatedIn E3", 0.05),
            ("E3 isLocatedIn E2", 0.05),
            ("E1 isLocatedIn E4", 0.1),
            ("E4 isLocatedIn E2", 0.1),
        ],
        4,
        5,
    ),
    ("playsFor", [("E1 wasBornIn E3", 0.05), ("E2 isLocatedIn E4", 0.05)], 0, 1),
    ("isMarriedTo", [("E1 hasGender E3", 0.05), ("E2 hasGender E3", 0.05)], 0, 2),
    ("isCitizenOf", [("E1 diedIn E3", 0.1), ("E3 isLocatedIn E4", 0.05), ("E4 hasNeighbor E2", 0.05)], 0, 2),
    ("isLocatedIn", [("E1 hasNeighbor E2", 0.05)], 0, 2),
)


@dataclass(frozen=True)
class Exam:
    """How a judge did on the clear-cut cases."""

    right: int
    total: int
    passed: bool


def run_exam(judge: Judge) -> Exam:
    """To pass, a judge may get one case wrong, but must call every inferable case inferable. Unscored is wrong."""
    subgraphs = [
        Subgraph(Fact("E1", relation, "E2"), tuple(Edge.from_entropy(Fact(*text.split()), h) for text, h in beliefs))
        for relation, beliefs, _, _ in _QUESTIONS
    ]
    right, missed_leak = 0, False
    for (_, _, lowest, highest), judgement in zip(_QUESTIONS, judge.judge(subgraphs), strict=True):
        score = judgement.score
        right += score is not None and lowest <= score <= highest
        missed_leak |= lowest >= INFERABLE and (score is None or score < INFERABLE)
    total = len(_QUESTIONS)
    return Exam(right, total, passed=total - right <= _SLIPS_ALLOWED and not missed_leak)


def labelled_cases() -> list[tuple[Subgraph, int]]:
    """The shipped subgraphs, each with its model-labelled score."""
    text = (files("vestige.reasoning") / "data" / "cases.jsonl").read_text(encoding="utf-8")
    cases = []
    for record in (json.loads(line) for line in text.split("\n") if line.strip()):
        edges = tuple(Edge.from_entropy(Fact(*fact), entropy) for *fact, entropy in record["edges"])
        cases.append((Subgraph(Fact(*record["target"]), edges), record["label"]))
    return cases
