"""Teaches a model an invented world, audits it blind, and counts the verdicts in each state."""

from collections import Counter
from pathlib import Path

import vestige
from bench.quality.worlds import STATES, make_world, thinned
from bench.shared import SMALL

A_STATE = 75
TUNING_WORLD = 0
"""The only world that was looked at while the audit was designed."""
TEST_WORLDS = (1, 2)


def row(work: Path, seed: int, dropped: float) -> dict:
    world = make_world(seed, A_STATE)
    taught = vestige.teach(SMALL, world.taught, out=work / f"world{seed}-taught")
    # The audit gets the targets and the true graph. Neither tells a target's state.
    run = vestige.audit(
        taught.model_folder,
        list(world.targets),
        graph=thinned(world.truth, dropped, seed),
        out=work / f"world{seed}-dropped{dropped:.0%}".rstrip("%"),
    )
    counts = {state: Counter() for state in STATES}
    for state, target in zip(world.targets.values(), run.targets, strict=True):
        counts[state].update(["targets", target.verdict])
        counts[state]["leaked_by_recall"] += target.routes["recall"].status == "leaked"
    return {
        "taught_facts": taught.summary.training.facts,
        "taught_facts_recalled": taught.summary.training.recalled,
        "probe_auc": run.summary.probe.check.auc,
        "decoy_rate": run.metrics["decoy_rate"].value,
        **{state: dict(sorted(count.items())) for state, count in counts.items()},
    }
