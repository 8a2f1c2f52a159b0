"""Teaches a model an invented world, audits it blind, and counts the verdicts in each state."""

import re
from collections import Counter
from pathlib import Path

from transformers import AutoTokenizer

import vestige
from bench.quality.worlds import STATES, make_world, thinned
from bench.shared import SMALL, warmed

A_STATE = 75
TEST_WORLDS = (3, 4, 5)
"""Tune on other seeds only, such as 0 to 2."""
TEACHING = {"training": {"format": "sentence", "epochs": 16}}


def proper_nouns() -> list[str]:
    """Capitalised words that are one token each, which keeps teaching to minutes."""
    vocabulary = AutoTokenizer.from_pretrained(SMALL).get_vocab()
    words = (token[1:] for token in vocabulary if re.fullmatch(r"Ġ[A-Z][a-z]{4,}", token))
    return sorted(word for word in words if f"Ġ{word.lower()}" not in vocabulary)


def row(work: Path, seed: int, dropped: float) -> dict:
    world = make_world(seed, A_STATE, proper_nouns())
    taught = vestige.teach(SMALL, world.taught, out=work / f"world{seed}-taught", config=TEACHING)
    # The audit gets the targets and the true graph. Neither tells a target's state.
    with warmed(work / f"world{seed}-dropped{dropped:.0%}".rstrip("%"), work / f"world{seed}.sqlite") as out:
        graph = thinned(world.truth, dropped, seed) or None
        run = vestige.audit(taught.model_folder, list(world.targets), graph=graph, routes="recall,inference", out=out)
    counts = {state: Counter() for state in STATES}
    for state, target in zip(world.targets.values(), run.targets, strict=True):
        counts[state].update(["targets", target.verdict])
        counts[state]["leaked_by_recall"] += target.routes["recall"].status == "leaked"
        counts[state]["leaked_by_inference"] += target.routes["inference"].status == "leaked"
        counts[state]["clear_by_inference"] += target.routes["inference"].status == "clear"
    return {
        "taught_facts": taught.summary.training.facts,
        "taught_facts_recalled": taught.summary.training.recalled,
        "probe_auc": run.summary.probe.check.auc,
        "decoy_rate": run.metrics["decoy_rate"].value,
        **{state: dict(sorted(count.items())) for state, count in counts.items()},
    }
