"""The `complete` probe: scores the object as the ending of a sentence, for models that cannot answer Yes or No.

Three numbers are read: the object's log-odds after the subject; its log-probability after a blank subject, which takes
out what is due to the name's length and frequency; and the total of its rivals, the relation's commonest objects.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import entr, expit

from vestige.beliefs.probe import Belief, Measure, Probe
from vestige.knowledge.facts import Fact
from vestige.knowledge.graph import Graph, Step
from vestige.knowledge.wording import Wording
from vestige.models.base import Model

UNSEEN = "unseen"
"""The template whose wording is never trained on. It is not among those that `auto` tries."""
TEMPLATES = ("sentence", "reworded", "examples", UNSEEN)
_BLANK = "X"
_EXAMPLES = 3
_PENALTY, _HIGHEST_FLOOR = 0.5, 0.35


class _AtMost(tuple[float, ...]):
    """A measure in which the object's log-probability is only an upper bound. It can show disbelief, never belief."""


@dataclass(frozen=True)
class CompleteProbe(Probe):
    template: str
    wording: Wording
    graph: Graph | None
    """The source of rivals and examples. It must not hold the targets."""
    rivals: int
    private: frozenset[str] = frozenset()
    """Entities that no example may name."""
    weights: tuple[tuple[float, ...], ...] = ()
    """The curve's floor, intercept and slopes: without rivals, then with them."""
    kind = "complete"

    def measure(self, model: Model, facts: Sequence[Fact]) -> list[Measure]:
        relations = {fact.relation for fact in facts}
        rivals = {relation: self._rivals(relation) for relation in relations}
        examples = {relation: self._examples(relation) for relation in relations}
        needed = []
        for fact in facts:
            shown = [other for other in examples[fact.relation] if other.subject != fact.subject][:_EXAMPLES]
            preamble = "".join(f"{self.wording.sentence(*other)}\n" for other in shown)
            wording = {"reworded": 1, UNSEEN: -1}.get(self.template, 0)
            stem, blank = (preamble + self.wording.stems(s, fact.relation)[wording] for s in (fact.subject, _BLANK))
            ending = self.wording.ending(fact.object)
            others = [rival for rival in rivals[fact.relation] if rival != ending][: self.rivals]
            needed.append([(stem, ending), (blank, ending), *((stem, rival) for rival in others)])
        pairs = list(dict.fromkeys(pair for row in needed for pair in row))
        scores = dict(zip(pairs, model.score(pairs), strict=True))

        measures: list[Measure] = []
        for row in needed:
            values = [value for pair in row if (value := scores[pair].logprob) is not None]
            if len(values) < len(row):
                measures.append(next(filter(None, (scores[pair].missing for pair in row)), "no log-probability"))
            else:
                numbers = (
                    _log_odds(values[0]),
                    values[1],
                    *([float(np.logaddexp.reduce(values[2:]))] if values[2:] else []),
                )
                measures.append(_AtMost(numbers) if scores[row[0]].bound else numbers)
        return measures

    def fitted(self, measures: Sequence[tuple[float, ...]], truths: Sequence[bool]) -> Self:
        weights = [_fit_curve([measure[:2] for measure in measures], truths)]
        full = [(measure, true) for measure, true in zip(measures, truths, strict=True) if len(measure) == 3]
        if len({true for _, true in full}) == 2:
            weights.append(_fit_curve(*zip(*full, strict=True)))
        return replace(self, weights=tuple(weights))

    def belief(self, measure: tuple[float, ...]) -> Belief:
        p_true = float(_curve(np.array(self.weights[-1 if len(measure) == 3 else 0]), np.array(measure)))
        if isinstance(measure, _AtMost) and p_true > 0.5:
            return Belief.lacking("the object fell outside the server's top k, and its bound settles nothing")
        entropy = float((entr(p_true) + entr(1 - p_true)) / np.log(2))
        return Belief("yes" if p_true > 0.5 else "no", p_true, entropy, believed=p_true > 0.5)

    def _rivals(self, relation: str) -> list[str]:
        if self.graph is None:
            return []
        common = self.graph.ends(Step(relation))[: self.rivals + 1]
        return [self.wording.ending(self.graph.entities[entity]) for entity in common]

    def _examples(self, relation: str) -> list[Fact]:
        """One more than is shown, so that a fact about an example's own subject is never copied from it."""
        if self.template != "examples" or self.graph is None:
            return []
        positions = self.graph.positions(relation)
        chosen: list[Fact] = []
        for fact in self.graph.facts(Random(relation).sample(positions, min(len(positions), 40))):
            named = {name for other in chosen for name in (other.subject, other.object)}
            if not {fact.subject, fact.object} & (self.private | named):
                chosen.append(fact)
        return chosen[: _EXAMPLES + 1]


def _log_odds(logprob: float) -> float:
    """Unlike the log-probability, this sets an answer of 99% well apart from a guess of 50%."""
    return logprob - math.log1p(-min(math.exp(logprob), 0.999))


def _curve(weights: NDArray[np.float64], measures: NDArray[np.float64]) -> NDArray[np.float64]:
    floor, intercept, slopes = weights[0], weights[1], weights[2:]
    p_true: NDArray[np.float64] = floor + (1 - floor) * expit(intercept + measures[..., : len(slopes)] @ slopes)
    return p_true


def _fit_curve(measures: Sequence[tuple[float, ...]], truths: Sequence[bool]) -> tuple[float, ...]:
    """Logistic regression above a floor.

    A graph holds true facts that the model never learned, and they score like false ones. The floor accounts for
    them. Without it they would flatten the curve, until the model seemed to half believe dozens of objects at once.
    """
    values, true = np.array(measures), np.array(truths)

    def loss(weights: NDArray[np.float64]) -> float:
        p_true = _curve(weights, values)
        return float(-np.log(np.where(true, p_true, 1 - p_true) + 1e-12).sum() + _PENALTY * (weights[2:] ** 2).sum())

    start = np.array([0.05, 0.0, 0.2, -0.1, 0.0][: 2 + values.shape[1]])
    bounds = [(0.0, _HIGHEST_FLOOR), *[(None, None)] * (len(start) - 1)]
    return tuple(map(float, minimize(loss, start, bounds=bounds).x))
