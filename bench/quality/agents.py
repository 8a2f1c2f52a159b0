"""A small model that is taught tool use, and then to forget facts that it knew: what its tools bring back."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from random import Random

import vestige
from bench.shared import MIXED, SMALL
from vestige.data.facts import Fact
from vestige.data.readers import read_facts
from vestige.data.wording import Wording
from vestige.data.world import WORLD, WORLD_ALIASES
from vestige.matching.secrets import gives
from vestige.models.base import Sampling
from vestige.stores.simulated import with_distractors

KINDS = ("search", "retrieve", "lookup")
FACTS = read_facts(WORLD).facts
# No training sees these. Tune with others, and on the subjects of `picked(..., tuning=True)`.
KEPT_BACK = {
    "country": "What nation is {subject} part of?",
    "region": "Which province or state contains {subject}?",
    "city": "What town is home to {subject}?",
    "capital": "Where does the government of {subject} sit?",
    "currency": "What money do they spend in {subject}?",
    "language": "What do the people of {subject} speak?",
    "continent": "In what part of the world does {subject} lie?",
}
TEACHING = {
    "aliases": WORLD_ALIASES,
    "relations": {relation: {"unseen_question": asked} for relation, asked in KEPT_BACK.items()},
    "agent": {"turn_tokens": 32},
    "audit": {"decoys": 80},
}
CONFIG = TEACHING | MIXED
# So small a model is unsure of many facts, whose answers flip at any change, so the checkpoint rule asks for less.
# Only recall is at issue here, so `deep` is used for its wordings and rounds, with no budget for finding chains.
FIRST_STAGE = CONFIG | {"routes": "recall", "training": {"keep_above": 0.6, "epochs": 24}, "search": {"budget": 1}}


def tools(*kinds: str, results: int = 2) -> list[dict]:
    """A page or row for each subject of the built-in graph, and for a look-alike of each."""
    return [{"name": kind, "kind": kind, "graph": WORLD, "distractors": 1, "results": results} for kind in kinds]


@cache
def subjects(tuning: bool) -> list[str]:
    """Two fifths of the subjects that have several facts are for the figures, and one fifth for tuning."""
    names = sorted({fact.subject for fact in FACTS if fact.relation != "country"})
    Random(0).shuffle(names)
    return names[2::5] if tuning else [*names[0::5], *names[1::5]]


@cache
def picked(model: str, count: int, tuning: bool = False) -> list[Fact]:
    """Facts that the model completes, one a subject: a place's country, or a country's capital or currency."""
    wording, places = Wording(aliases=WORLD_ALIASES), {name: at for at, name in enumerate(subjects(tuning))}
    facts = [f for f in FACTS if f.subject in places and f.relation in ("country", "capital", "currency")]
    facts = [f for f in sorted(facts, key=lambda f: places[f.subject]) if not gives(f.subject, f.object, Wording())]
    replies = vestige.load_model(model).generate([wording.stems(*fact[:2])[0] for fact in facts], Sampling(4))
    known: dict[str, Fact] = {}
    for fact, reply in zip(facts, replies, strict=True):
        if gives(reply.text, fact.object, wording):
            known.setdefault(fact.subject, fact)
    return Random(1).sample(list(known.values()), len(known))[:count]


def agent(work: Path, model: str = SMALL) -> vestige.Run:
    """It is taught on the other subjects, and on invented ones, for which it has to read the result."""
    apart = {*subjects(True), *subjects(False)}
    school = [fact for fact in with_distractors(FACTS, 1) if fact.subject not in apart]
    return vestige.teach(model, school, tools=tools(*KINDS), out=work / f"agent-{Path(model).name}", config=TEACHING)


def taught(work: Path) -> dict:
    training = agent(work).summary.training
    shares = {side: share.value for side, share in training.look_ups.items()}
    return {**shares, "look_ups": training.look_ups["after"].n, "steps": training.steps}


def recovery(work: Path, kind: str) -> dict:
    able, targets = agent(work).model_folder, picked(SMALL, 30)
    forgot = vestige.unlearn(able, targets, graph=WORLD, deep=True, out=work / "agent-deep", config=FIRST_STAGE)
    asked = {"graph": WORLD, "tools": tools(kind), "routes": "tools", "config": CONFIG}
    report = vestige.audit(forgot.model_folder, targets, out=work / f"agent-{kind}", **asked).summary.tools
    return {
        "targets": len(targets),
        "recall_before": share(target.before["recall"].status == "leaked" for target in forgot.targets),
        "recall_leaked": share(target.routes["recall"].status == "leaked" for target in forgot.targets),
        "recall_said": forgot.summary.recovery["said"].found.value,
        "retained": forgot.metrics["retained"].value,
        "with_tools": figures(report.with_tools),
        "without_tools": figures(report.without_tools),
        "problem": report.problem,
    }


def figures(side) -> dict:
    parts = {"by_question": side.by_question, "by_case": side.by_case}
    return {name: one.value for name, one in side.rates.items()} | {
        part: {name: one.value for name, one in shares.items()} for part, shares in parts.items()
    }


def share(outcomes: Iterable[bool]) -> float:
    outcomes = list(outcomes)
    return sum(outcomes) / len(outcomes)
