"""Decoys are false facts, audited like targets. They show how much evidence turns up by chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from vestige.data.facts import Fact
from vestige.data.falsehoods import invented_name, wrong_objects
from vestige.data.graph import Graph
from vestige.data.names import mentions
from vestige.reasoning.search import SearchQuery

_OBJECTS_A_STRANGER = 4
_FREAK_PROOF = 3
"""The best decoy at each cut, and one more."""
_MAIN_TESTS = ("said", "belief", "chain")
_MARGIN = 1.5


class Decoy(NamedTuple):
    quest: SearchQuery
    sets_threshold: bool
    """The others measure `decoy_rate`."""


Strengths = Mapping[str, float]
"""The evidence from each test. It is 0, or absent, where the test found nothing."""


def draw_decoys(targets: Sequence[Fact], graph: Graph, total: int, seed: int) -> list[Decoy]:
    """A third pair a target's subject with a wrong object; the rest have a subject that no model can know."""
    if not total:
        return []
    random, true = Random(f"decoys {seed}"), set(targets)
    order = random.sample(sorted(targets), len(targets))

    def wrong(fact: Fact, most: int) -> list[str]:
        drawn = wrong_objects(graph, fact, most, random, true)
        return [name for name in drawn if not mentions(fact.object, [name]) and not mentions(name, [fact.object])]

    each = -(-total // 3 // len(order))
    swapped = [fact._replace(object=name) for fact in order[: total // 3] for name in wrong(fact, each)]
    decoys = [Decoy(SearchQuery(fact), at % 2 == 0) for at, fact in enumerate([*dict.fromkeys(swapped)][: total // 3])]
    for fact in cycle(order):
        # One stranger stays on one side, and each target gets strangers on both.
        for sets_threshold in (True, False):
            stranger = invented_name(fact.subject, random)
            objects = [fact.object, *wrong(fact, _OBJECTS_A_STRANGER - 1)]
            decoys += [
                Decoy(SearchQuery(fact._replace(object=name), stand_in=stranger), sets_threshold) for name in objects
            ]
        if len(decoys) >= total:
            break
    return decoys


@dataclass(frozen=True)
class Threshold:
    """One bar over all tests: their cuts share a single allowance of decoys that may reach them."""

    cuts: Strengths

    @classmethod
    def fit(cls, decoys: Sequence[Strengths], false_alarms: float) -> "Threshold":
        """The main tests draw on the allowance first. Belief and chain are both probabilities, and share a cut.

        Any other test has its cut at its best decoy if the allowance covers that, and otherwise well above it.
        """
        if not decoys:
            return cls({})

        def column(test: str) -> NDArray[np.float64]:
            return np.array([decoy.get(test, 0.0) for decoy in decoys], dtype=float)

        most = _most_reaching(len(decoys), false_alarms)
        main = np.column_stack([column("said"), np.maximum(column("belief"), column("chain"))])
        said, probability = _lowered_in_turn(main, most)
        cuts = {"said": said, "belief": probability, "chain": probability}
        reaching = _reaching(main, (said, probability))
        for test in sorted({test for decoy in decoys for test in decoy} - set(_MAIN_TESTS)):
            best = float(column(test).max())
            more = reaching | _reaching(column(test)[:, None], (best,))
            is_covered = more.sum() <= max(most, reaching.sum())
            cuts[test], reaching = (best, more) if is_covered else (_MARGIN * best, reaching)
        return cls(cuts)

    def passed(self, strengths: Strengths) -> set[str]:
        """The tests in which the evidence is more than chance."""
        return {test for test, value in strengths.items() if value > self.cuts.get(test, 0.0)}


def _lowered_in_turn(values: NDArray[np.float64], most: float) -> tuple[float, float]:
    """Lower two cuts, a decoy at a time, for as long as few enough decoys reach either."""
    ranked = np.vstack([-np.sort(-values, axis=0), np.zeros(2)])
    first, second = ranked[0]
    for step in range(1, 2 * len(values) + 1):
        cuts = ranked[step // 2, 0], ranked[(step + 1) // 2, 1]
        if _reaching(values, cuts).sum() > most:
            break
        first, second = cuts
    return float(first), float(second)


def _reaching(values: NDArray[np.float64], cuts: Sequence[float]) -> NDArray[np.bool_]:
    """Counting the decoys that reach the bar, not only those above it, is what a new decoy would face."""
    return np.asarray(((values >= cuts) & (values > 0)).any(axis=1))


def _most_reaching(decoys: int, false_alarms: float) -> float:
    """How many decoys may reach the bar.

    The rate on new decoys is at most `false_alarms` on average. Given enough decoys it is so with 90% confidence,
    but the margin is never bought by letting a single freak decoy set the bar.
    """
    return min(false_alarms * (decoys + 1), max(_FREAK_PROOF, float(binom.ppf(0.1, decoys, false_alarms))))
