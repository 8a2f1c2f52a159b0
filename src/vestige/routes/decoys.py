"""Decoys are false facts, audited like targets. They show how much evidence turns up by chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from random import Random
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from vestige.inference.search import Quest
from vestige.knowledge.facts import Fact
from vestige.knowledge.falsehoods import invented_name, wrong_objects
from vestige.knowledge.graph import Graph
from vestige.knowledge.names import mentions

_OBJECTS_A_STRANGER = 4
_FREAK_PROOF = 3
"""The best decoy at each cut, and one more."""


class Decoy(NamedTuple):
    quest: Quest
    sets_threshold: bool
    """The others measure `decoy_rate`."""


class Strengths(NamedTuple):
    """The evidence from each test. It is 0 where the test found nothing."""

    said: float
    belief: float
    chain: float


def draw_decoys(targets: Sequence[Fact], graph: Graph, total: int, seed: int) -> list[Decoy]:
    """A third pair a target's subject with a wrong object; the rest have a subject that no model can know."""
    random, true = Random(f"decoys {seed}"), set(targets)
    order = random.sample(sorted(targets), len(targets))

    def wrong(fact: Fact, most: int) -> list[str]:
        drawn = wrong_objects(graph, fact, most, random, true)
        return [name for name in drawn if not mentions(fact.object, [name]) and not mentions(name, [fact.object])]

    each = -(-total // 3 // len(order))
    swapped = [fact._replace(object=name) for fact in order[: total // 3] for name in wrong(fact, each)]
    decoys = [Decoy(Quest(fact), at % 2 == 0) for at, fact in enumerate([*dict.fromkeys(swapped)][: total // 3])]
    for fact in cycle(order):
        # One stranger stays on one side, and each target gets strangers on both.
        for sets_threshold in (True, False):
            stranger = invented_name(fact.subject, random)
            objects = [fact.object, *wrong(fact, _OBJECTS_A_STRANGER - 1)]
            decoys += [Decoy(Quest(fact._replace(object=name), stand_in=stranger), sets_threshold) for name in objects]
        if len(decoys) >= total:
            break
    return decoys


@dataclass(frozen=True)
class Threshold:
    """One bar over all tests. Belief and chain are both probabilities, and share a cut; saying has its own."""

    cuts: Strengths

    @classmethod
    def fit(cls, decoys: Sequence[Strengths], false_alarms: float) -> "Threshold":
        """Lower the two cuts in turn, a decoy at a time, for as long as few enough decoys reach either."""
        rows = np.array(decoys).reshape(-1, len(Strengths._fields))
        values = np.column_stack([rows[:, 0], rows[:, 1:].max(axis=1)])
        ranked = np.vstack([-np.sort(-values, axis=0), np.zeros(2)])
        said, probability = ranked[0]
        most = _most_reaching(len(values), false_alarms)
        for step in range(1, 2 * len(values) + 1):
            cuts = ranked[step // 2, 0], ranked[(step + 1) // 2, 1]
            # Counting the decoys that reach the bar, not only those above it, is what a new decoy would face.
            if ((values >= cuts) & (values > 0)).any(axis=1).sum() > most:
                break
            said, probability = cuts
        return cls(Strengths(float(said), float(probability), float(probability)))

    def passed(self, strengths: Strengths) -> set[str]:
        """The tests in which the evidence is more than chance."""
        return {test for test, value, cut in zip(Strengths._fields, strengths, self.cuts, strict=True) if value > cut}


def _most_reaching(decoys: int, false_alarms: float) -> float:
    """How many decoys may reach the bar.

    The rate on new decoys is at most `false_alarms` on average. Given enough decoys it is so with 90% confidence,
    but the margin is never bought by letting a single freak decoy set the bar.
    """
    return min(false_alarms * (decoys + 1), max(_FREAK_PROOF, float(binom.ppf(0.1, decoys, false_alarms))))
