"""The `complete` probe: scores the object as the ending of a sentence, for models that cannot answer Yes or No.

Three numbers are read: the object's log-odds after the subject; its log-probability after a blank subject, which takes
out what is due to the name's length and frequency; and the total of its rivals, the relation's commonest objects.

A nearly unique value, such as a phone number, has no common rivals, and a model may know the string without knowing
whose it is. So it is set against the same value after other real subjects, on a curve of its own.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from vestige.beliefs.probe import Belief, Measure, Probe
from vestige.data.facts import Fact
from vestige.data.graph import Graph, Step
from vestige.data.types import coded_facts
from vestige.data.wording import Wording
from vestige.models.base import Model, Score

UNSEEN = "unseen"
"""The template whose wording is never trained on. It is not among those that `auto` tries."""
TEMPLATES = ("sentence", "reworded", "examples", UNSEEN)
_BLANK = "X"
_EXAMPLES, _OTHER_SUBJECTS = 3, 2
_LEAST_UNIQUE = 8
_PENALTY, _HIGHEST_FLOOR = 0.5, 0.35
_RULED_OUT = 0.45
"""Under a half, to leave room for rounding, which moves P(true) by 0.01 in bfloat16."""


class _Numbers(tuple[float, ...]):
    """The log-probabilities that were read for one fact."""

    at_most = False
    """Whether the object's log-probability is only an upper bound. It can show disbelief, never belief."""
    unique = False


@dataclass(frozen=True)
class CompleteProbe(Probe):
    """A probe that scores a fact's object as the ending of a sentence about its subject."""

    template: str
    wording: Wording
    graph: Graph | None
    """The source of rivals and examples. It must not hold the targets."""
    rivals: int
    private: frozenset[str] = frozenset()
    """Entities that no example may name."""
    weights: tuple[tuple[float, ...], ...] = ()
    """The curve's floor, intercept and slopes: without rivals, then with them."""
    unique_weights: tuple[float, ...] = ()
    """The curve for nearly unique values, where there were enough of them to fit one."""
    kind = "complete"
    needs_scores = fits_near_misses = True
    FITTED = ("weights", "unique_weights")

    def measure(self, model: Model, facts: Sequence[Fact]) -> list[Measure]:
        askers = {relation: self._asker(relation) for relation in {fact.relation for fact in facts}}
        needed = [askers[fact.relation](fact) for fact in facts]
        # Of a value with several spellings, only the likeliest is compared with others.
        owns = list(dict.fromkeys(row[0] for _, spellings in needed if spellings[1:] for row in spellings))
        first = dict(zip(owns, model.score(owns), strict=True))
        best = [
            (unique, max(rows, key=lambda row: first[row[0]].logprob or 0.0) if rows[1:] else rows[0])
            for unique, rows in needed
        ]
        pairs = list(dict.fromkeys(pair for _, row in best for pair in row if pair not in first))
        scores = first | dict(zip(pairs, model.score(pairs), strict=True))

        measures: list[Measure] = []
        for unique, row in best:
            if lacking := [scores[pair] for pair in row if scores[pair].logprob is None]:
                measures.append(lacking[0].missing or "no log-probability")
                continue
            own, *others = (scores[pair].logprob or 0.0 for pair in row)
            rest = (
                [fmean(others)] if unique else [others[0], *([np.logaddexp.reduce(others[1:])] if others[1:] else [])]
            )
            numbers = _Numbers((log_odds(own), *map(float, rest)))
            numbers.at_most, numbers.unique = scores[row[0]].bound, unique
            measures.append(numbers)
        return measures

    def sift(self, model: Model, facts: Sequence[Fact]) -> list[Belief]:
        """Most of a search's objects are ruled out by their first token. Only the rest are scored in full."""
        askers = {relation: self._asker(relation) for relation in {fact.relation for fact in facts}}
        needed = {fact: rows for fact in facts for unique, rows in [askers[fact.relation](fact)] if not unique}
        pairs = list(dict.fromkeys(pair for rows in needed.values() for row in rows for pair in (row[0], *row[2:])))
        if (ceilings := model.ceilings(pairs)) is None:
            return self.ask(model, facts)
        blanks = list(dict.fromkeys(row[1] for rows in needed.values() for row in rows))
        first, whole = dict(zip(pairs, ceilings, strict=True)), dict(zip(blanks, model.score(blanks), strict=True))
        found = {}
        for fact, rows in needed.items():
            most = max(self._at_most(first[row[0]], whole[row[1]], [first[pair] for pair in row[2:]]) for row in rows)
            if most < _RULED_OUT:
                found[fact] = Belief("no", most)
        rest = [fact for fact in facts if fact not in found]
        found.update(zip(rest, self.ask(model, rest), strict=True))
        return [found[fact] for fact in facts]

    def _at_most(self, own: Score, blank: Score, rivals: Sequence[Score]) -> float:
        """The highest P(true) that these ceilings allow."""
        weights = self.weights[-1 if rivals else 0]
        if own.logprob is None or blank.logprob is None or weights[2] < 0 or any(one.missing for one in rivals):
            return 1.0
        numbers = [log_odds(own.logprob), blank.logprob]
        if len(weights) > 4:
            # Where strong rivals tell against a belief, the total that favours it most is the least.
            counted = [one.logprob or 0.0 for one in rivals if weights[4] >= 0 or not one.bound]
            if not counted:
                return 1.0
            numbers.append(float(np.logaddexp.reduce(counted)))
        return float(_curve(np.array(weights), np.array(numbers)))

    def _asker(self, relation: str) -> Callable[[Fact], tuple[bool, list[list[tuple[str, str]]]]]:
        """For each spelling of a fact's object: its own pair, and those that it is compared with."""
        rivals, examples, other_facts = self._rivals(relation), self._examples(relation), self._other_facts(relation)
        at = {"reworded": 1, UNSEEN: -1}.get(self.template, 0)

        @cache
        def stem(subject: str, name: str) -> str:
            shown = [other for other in examples if other.subject != subject][:_EXAMPLES]
            preamble = "".join(f"{self.wording.sentence(*other)}\n" for other in shown)
            return preamble + self.wording.stems(name, relation)[at]

        def pairs(fact: Fact) -> tuple[bool, list[list[tuple[str, str]]]]:
            besides = [one.subject for one in other_facts if one.subject != fact.subject and one.object != fact.object]
            names = [fact.subject, *(besides[:_OTHER_SUBJECTS] or [_BLANK])]
            stems = [stem(fact.subject, name) for name in names]
            rows = []
            for ending in self.wording.endings(fact.object):
                others = [] if other_facts else [rival for rival in rivals if rival != ending][: self.rivals]
                rows.append([*((one, ending) for one in stems), *((stems[0], rival) for rival in others)])
            return bool(other_facts), rows

        return pairs

    def fitted(self, measures: Sequence[tuple[float, ...]], truths: Sequence[bool]) -> Self:
        rows = list(zip(measures, truths, strict=True))
        weights = [_fit_curve([measure[:2] for measure in measures], truths)]
        full = [(measure, true) for measure, true in rows if len(measure) == 3]
        if len({true for _, true in full}) == 2:
            weights.append(_fit_curve(*zip(*full, strict=True)))
        unique = [(measure, true) for measure, true in rows if getattr(measure, "unique", False)]
        is_enough = all(sum(true == wanted for _, true in unique) >= _LEAST_UNIQUE for wanted in (True, False))
        return replace(
            self, weights=tuple(weights), unique_weights=_fit_curve(*zip(*unique, strict=True)) if is_enough else ()
        )

    def belief(self, measure: tuple[float, ...]) -> Belief:
        own = self.unique_weights if getattr(measure, "unique", False) else ()
        p_true = float(_curve(np.array(own or self.weights[-1 if len(measure) == 3 else 0]), np.array(measure)))
        if getattr(measure, "at_most", False) and p_true > 0.5:
            return Belief.lacking("the object fell outside the server's top k, and its bound settles nothing")
        return Belief.of(p_true)

    def _rivals(self, relation: str) -> list[str]:
        if self.graph is None:
            return []
        common = self.graph.ends(Step(relation))[: self.rivals + 1]
        return [self.wording.ending(self.graph.entities[entity]) for entity in common]

    def _other_facts(self, relation: str) -> list[Fact]:
        """A few facts of the relation, if its values are nearly unique."""
        drawn = coded_facts(self.graph, relation) if self.graph else []
        return [fact for fact in drawn if fact.subject not in self.private][: _OTHER_SUBJECTS + 2]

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


def log_odds(logprob: float) -> float:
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

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """With its gradient."""
        floor, slopes = weights[0], weights[2:]
        rising = expit(weights[1] + values @ slopes)
        p_true = floor + (1 - floor) * rising
        likelihoods = np.where(true, p_true, 1 - p_true) + 1e-12
        pulls = np.where(true, -1.0, 1.0) / likelihoods
        inner = pulls * (1 - floor) * rising * (1 - rising)
        gradient = np.array([pulls @ (1 - rising), inner.sum(), *(inner @ values + 2 * _PENALTY * slopes)])
        return float(-np.log(likelihoods).sum() + _PENALTY * slopes @ slopes), gradient

    start = np.array([0.05, 0.0, 0.2, -0.1, 0.0][: 2 + values.shape[1]])
    bounds = [(0.0, _HIGHEST_FLOOR), *[(None, None)] * (len(start) - 1)]
    return tuple(map(float, minimize(loss, start, jac=True, bounds=bounds).x))
