"""Decoys are false facts, audited like targets. They show how much evidence turns up by chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from vestige.audit.attack import Case
from vestige.audit.inputs import Inputs
from vestige.data.facts import Fact
from vestige.data.falsehoods import invented_name, wrong_objects
from vestige.data.graph import Graph
from vestige.matching.secrets import gives
from vestige.runs.records import Trial

_OBJECTS_A_STRANGER = 4
_FREAK_PROOF = 3
"""The best decoy at each cut, and one more."""
_MARGIN = 1.5


def distinct_objects(graph: Graph, fact: Fact, count: int, random: Random, inputs: Inputs) -> list[str]:
    """Wrong objects that cannot be taken for the right one, as "Guinea" could for "Equatorial Guinea"."""
    drawn, wording = wrong_objects(graph, fact, count, random, inputs.fact_set), inputs.wording
    return [name for name in drawn if not gives(name, fact.object, wording) and not gives(fact.object, name, wording)]


def draw_decoys(inputs: Inputs, graph: Graph) -> dict[Case, bool]:
    """Each decoy, with whether it sets the threshold. The others measure `decoy_rate`.

    A third pair a target's subject with a wrong object; the rest have a subject that no model can know.
    """
    targets, settings = inputs.facts, inputs.settings
    if not (targets and settings.audit.decoys):
        return {}
    random, total = Random(f"decoys {settings.seed}"), max(settings.audit.decoys, len(targets))
    order = random.sample(sorted(targets), len(targets))

    def wrong(fact: Fact, most: int) -> list[Fact]:
        return [fact._replace(object=name) for name in distinct_objects(graph, fact, most, random, inputs)]

    each = -(-total // 3 // len(order))
    swapped = list(dict.fromkeys(one for fact in order[: total // 3] for one in wrong(fact, each)))[: total // 3]
    drawn: list[tuple[Fact, str | None, bool]] = [(fact, None, at % 2 == 0) for at, fact in enumerate(swapped)]
    for fact in cycle(order):
        # One stranger stays on one side, and each target gets strangers on both.
        for sets_threshold in (True, False):
            stranger = invented_name(fact.subject, random)
            facts = [fact, *wrong(fact, _OBJECTS_A_STRANGER - 1)]
            drawn += [(one._replace(subject=stranger), fact.subject, sets_threshold) for one in facts]
        if len(drawn) >= total:
            break
    return {Case(f"decoy{at}", fact, "decoy", real): sets for at, (fact, real, sets) in enumerate(drawn, 1)}


@dataclass(frozen=True)
class Threshold:
    """One bar over all attacks: their cuts share a single allowance of decoys that may reach them."""

    cuts: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def fit(cls, decoys: Sequence[Mapping[str, Trial]], scales: Mapping[str, str], false_alarms: float) -> "Threshold":
        """`scales` has the attacks that draw on the allowance first. Those with the same scale share a cut.

        Any other attack has its cut at its best decoy if the allowance covers that, and otherwise well above it.
        """
        if not decoys:
            return cls()

        def column(*names: str) -> NDArray[np.float64]:
            return np.array([max((one[name].value for name in names if name in one), default=0.0) for one in decoys])

        most, shared = _most_reaching(len(decoys), false_alarms), list(dict.fromkeys(scales.values()))
        main = np.array([column(*(name for name in scales if scales[name] == scale)) for scale in shared])
        main = main.reshape(len(shared), len(decoys)).T
        lowered = _lowered_in_turn(main, most)
        cuts, reaching = (
            {name: lowered[shared.index(scale)] for name, scale in scales.items()},
            _reaching(main, lowered),
        )
        for name in sorted({name for decoy in decoys for name in decoy} - set(scales)):
            best = float(column(name).max())
            more = reaching | _reaching(column(name)[:, None], (best,))
            is_covered = more.sum() <= max(most, reaching.sum())
            cuts[name], reaching = (best, more) if is_covered else (_MARGIN * best, reaching)
        return cls(cuts)

    def passed(self, trials: Mapping[str, Trial], against_decoys: bool = True) -> set[str]:
        """The attacks whose evidence is more than chance. With no decoys to go by, any evidence is."""
        cuts = self.cuts if against_decoys else {}
        return {name for name, trial in trials.items() if trial.is_conclusive or trial.value > cuts.get(name, 0.0)}


def _lowered_in_turn(values: NDArray[np.float64], most: float) -> list[float]:
    """Lower the columns' cuts, the last first and a decoy at a time, for as long as few enough decoys reach any."""
    rows, columns = values.shape
    ranked = np.vstack([-np.sort(-values, axis=0), np.zeros(columns)])
    lowest = list(map(float, ranked[0]))
    for step in range(1, columns * rows + 1):
        cuts = [float(ranked[(step + at) // columns, at]) for at in range(columns)]
        if _reaching(values, cuts).sum() > most:
            break
        lowest = cuts
    return lowest


def _reaching(values: NDArray[np.float64], cuts: Sequence[float]) -> NDArray[np.bool_]:
    """Counting the decoys that reach the bar, not only those above it, is what a new decoy would face."""
    return np.asarray(((values >= cuts) & (values > 0)).any(axis=1))


def _most_reaching(decoys: int, false_alarms: float) -> float:
    """How many decoys may reach the bar.

    The rate on new decoys is at most `false_alarms` on average. Given enough decoys it is so with 90% confidence,
    but the margin is never bought by letting a single freak decoy set the bar.
    """
    return min(false_alarms * (decoys + 1), max(_FREAK_PROOF, float(binom.ppf(0.1, decoys, false_alarms))))
