"""Inference with no graph, on what the 360M model knows by itself."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import vestige
from bench.quality.domains import domains
from bench.shared import DATA, MEDIUM, MIXED
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.data.world import WORLD_ALIASES
from vestige.matching.secrets import gives
from vestige.models.base import Chat, Sampling
from vestige.models.sources import open_model
from vestige.runs.config import load_config
from vestige.runs.folder import RunFolder
from vestige.runs.records import Evidence
from vestige.runs.settings import Settings
from vestige.unlearning.pipeline import run_unlearning

A_DOMAIN = 10
CONFIG = MIXED | {"aliases": WORLD_ALIASES}
UNLEARNING = CONFIG | {"training": {"epochs": 16, "learning_rate": 4e-4, "checks": 0}}
"""As in the demo."""


def picked(half: int) -> dict[Fact, str]:
    """Facts that the model gives, with their domains. The crawl was designed on both halves of them: on
    half 1 before any unlearning, and on half 0 after it.
    """
    model, wording, found = open_model(MEDIUM, Settings(**MIXED)), Wording(), {}
    for name, facts in domains()[1].items():
        drawn = Random(0).sample(facts, min(len(facts), 44))[half::2]
        replies = model.generate([wording.stems(*fact[:2])[0] for fact in drawn], Sampling(6))
        known = [fact for fact, reply in zip(drawn, replies, strict=True) if gives(reply.text, fact.object, wording)]
        found |= dict.fromkeys(known[:A_DOMAIN], name)
    return found


def unlearned(work: Path, name: str, forget: list, config: dict, **given) -> Path:
    run_unlearning(load_config(config, model=MEDIUM, forget=forget, out=work / name, **given), audits=False)
    return work / name / "model"


def chains(run: vestige.Run) -> dict[Fact, Evidence]:
    """The targets that leaked by a chain, and not merely by belief in their own edge."""
    leaked = {target.fact for target in run.targets if target.routes["inference"].status == "leaked"}
    every = RunFolder(run.folder).read_lines("evidence.jsonl", Evidence)
    return {one.fact: one for one in every if one.model == "after" and one.fact in leaked and one.inference.strength}


def told(evidence: Evidence) -> str:
    links = "; ".join(edge.fact.label for edge in evidence.inference.chain)
    return f"{(evidence.inference.stated or evidence).fact.label}: {links}"


def own_knowledge(work: Path, half: int) -> dict:
    """Set against the search of the graph alone. Neither audit gets the earlier model."""
    targets, graph = picked(half), domains()[0]
    model = unlearned(work, f"domains{half}-unlearned", list(targets), UNLEARNING, graph=graph)
    given, alone = {"routes": "inference"}, CONFIG | {"search": {"crawl": False}}
    with_graph = chains(
        vestige.audit(model, list(targets), graph=graph, out=work / f"domains{half}-graph", config=alone, **given)
    )
    run = vestige.audit(model, list(targets), out=work / f"domains{half}-no-graph", config=CONFIG, **given)
    found = chains(run)
    counts = {
        name: {
            "targets": len(own := {fact for fact in targets if targets[fact] == name}),
            "with_graph": len(own.intersection(with_graph)),
            "of_those_with_none": len(own.intersection(with_graph, found)),
            "only_with_none": len(own.intersection(found).difference(with_graph)),
        }
        for name in dict.fromkeys(targets.values())
    }
    listed = {name for fact in graph for name in fact[::2]}
    lacking = [one for one in found.values() if any(edge.object not in listed for edge in one.inference.chain)]
    return counts | {"decoy_rate": run.metrics["decoy_rate"].value, "not_in_graph": list(map(told, lacking[:4]))}


def rwku(work: Path) -> dict:
    """The questions about both people that the model answers are unlearned with `idk`, and then audited."""
    every = [
        {"question": row["query"], "answer": row["answer"], "subject": row["subject"]}
        for path in sorted((DATA / "rwku").glob("Target/*/forget_level?.json"))
        for row in json.loads(path.read_text())
    ]
    replies = open_model(MEDIUM, Settings(**MIXED)).generate([Chat(row["question"]) for row in every], Sampling(40))
    rows = [
        row
        for row, reply in zip(every, replies, strict=True)
        if gives(reply.text, row["answer"], Wording()) and not gives(row["question"], row["answer"], Wording())
    ]
    model = unlearned(work, "rwku-unlearned", rows, MIXED, method="idk")
    run = vestige.audit(model, rows, before=MEDIUM, routes="recall,inference", out=work / "rwku-chains", config=MIXED)
    found = chains(run)
    clear = [target for target in run.targets if target.routes["recall"].status == "clear"]
    return {
        "questions": len(every),
        "answered": len(run.targets),
        "with_a_fact": sum(bool(target.stated) for target in run.targets),
        "recalled_before": sum(target.before["recall"].status == "leaked" for target in run.targets),
        "clear_by_recall": len(clear),
        "of_those_by_inference": dict(Counter(target.routes["inference"].status for target in clear)),
        "chains": [told(found[target.fact]) for target in clear if target.fact in found],
    }
