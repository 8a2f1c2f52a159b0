"""The taught world on which the unlearning methods are compared."""

from pathlib import Path

import vestige
from bench.quality.ground_truth import proper_nouns
from bench.quality.worlds import World, make_known_world
from bench.shared import SMALL

SEED, A_RULE = 11, 15
"""Tune on other seeds only, such as 10."""
# The model is taught these wordings too. Unlearning never sees them, and the audit scores on them.
KEPT_BACK = {
    "worksFor": ("{subject} is on the payroll of {object}.", "Whose payroll is {subject} on?"),
    "paysTaxIn": ("The tax office of {subject} is in {object}.", "Where is the tax office of {subject}?"),
    "tradesFrom": ("The head office of {subject} is in {object}.", "Where is the head office of {subject}?"),
    "wasBornIn": ("{subject} is a native of {object}.", "What place is {subject} a native of?"),
    "isLocatedIn": ("The province around {subject} is {object}.", "Which province is around {subject}?"),
    "belongsTo": ("{subject} is ruled by {object}.", "Which country rules {subject}?"),
    "isCitizenOf": ("{subject} has a passport from {object}.", "Whose passport does {subject} have?"),
    "travelledTo": ("{subject} once paid a visit to {object}.", "What place did {subject} once visit?"),
}


def taught_world(work: Path) -> tuple[World, vestige.Run]:
    world = make_known_world(SEED, A_RULE, proper_nouns())
    relations = {name: {"sentences": [said], "questions": [asked]} for name, (said, asked) in KEPT_BACK.items()}
    config = {"relations": relations, "training": {"epochs": 32}}
    return world, vestige.teach(SMALL, world.taught, out=work / "known-taught", config=config)


def scoring(**training) -> dict:
    """Every run is scored by the same probe, in the wordings that were kept back."""
    return {
        "relations": {r: {"unseen_sentence": said, "unseen_question": asked} for r, (said, asked) in KEPT_BACK.items()},
        "probe": {"facts": 160, "kind": "complete", "template": "unseen"},
        "audit": {"decoys": 80},
        "training": training,
    }
