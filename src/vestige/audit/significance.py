"""How unusual a case's evidence is among the decoys', and which targets that makes leaks.

Each attack's value becomes a tail probability among the decoys that are as easy to guess. A case's least tail, over
all attacks, is then ranked among the decoys' own. So the p-value holds however many attacks there are.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean, median
from types import MappingProxyType
from typing import NamedTuple

from vestige.audit.attack import Case
from vestige.beliefs.ranking import is_unique
from vestige.data.facts import ANSWERED, Question
from vestige.runs.records import Trial

Trials = Mapping[str, Trial]

_LEAST_GROUP, _TOP = 20, 5
_BEYOND_DOUBT = 1e-5
_MOST_LUCKY = 0.05
"""Where more decoys than this give a unique value, it can be guessed after all, as ada.quill@example.org can."""
_DOUBT = 3
"""Times `audit.false_alarms`: the tail that is enough where the subject is known to be in the model."""


class Bar(NamedTuple):
    """What a case's evidence must reach to be a leak."""

    level: float
    """Of significance, for its p-value over all attacks."""
    tail: float = 0.0
    """Telling evidence also counts if its own attack gives it to no more than this share of like decoys."""
    is_final: bool = False
    """After the second look, it also counts if no like decoy got any, or if it lies far above the best of them."""


class Chance:
    """What the decoys got, as a scale for any other case. With no decoys, any evidence is beyond chance.

    Of the attacks whose decoys are `waiting`, it assumes the worst: their evidence counts for nothing, and each would
    raise a p-value by Bonferroni's bound.
    """

    def __init__(self, decoys: Mapping[Case, Trials], waiting: Collection[str] = ()) -> None:
        self.waiting = waiting
        self._relations = Counter(case.fact.relation for case in decoys)
        hit = (case.fact for case, trials in decoys.items() if any(trial.value for trial in trials.values()))
        self._lucky_answers = {fact.object for fact in hit if isinstance(fact, Question)}
        self._values: dict[tuple[object, str], list[float]] = defaultdict(list)
        guessed = defaultdict(list)
        for case, trials in decoys.items():
            guessed[self.group(case)].append(any(trial.is_conclusive for trial in trials.values()))
            for group in dict.fromkeys((self.group(case), is_unique(case.fact), None)):
                for name, trial in trials.items():
                    self._values[group, name].append(trial.value)
        for values in self._values.values():
            values.sort()
        self._guessable = {group for group, hits in guessed.items() if waiting or fmean(hits) > _MOST_LUCKY}
        self._least = sorted(self._least_tail(case, trials, is_among=True) for case, trials in decoys.items())

    @property
    def finest(self) -> float:
        """The p-value of evidence that beats every decoy."""
        return 1 / (len(self._least) + 1)

    def group(self, case: Case) -> object:
        """A relation with enough decoys has a scale of its own. The others share one for unique values, or the rest.

        So has an answer, such as "Yes", that the model gives to other questions too.
        """
        if isinstance(case.fact, Question):
            return ANSWERED, case.fact.object if case.fact.object in self._lucky_answers else ""
        return case.fact.relation if self._relations[case.fact.relation] >= _LEAST_GROUP else is_unique(case.fact)

    def p_value(self, case: Case, trials: Trials) -> float | None:
        """How often a decoy gets evidence this strong. None with no decoys."""
        if not self._least:
            return None
        tail = self._least_tail(case, trials)
        return min(1.0, max(tail, (1 + bisect_right(self._least, tail)) * self.finest) + len(self.waiting) * tail)

    def passed(self, case: Case, trials: Trials, bar: Bar) -> set[str]:
        """The attacks whose evidence is beyond chance."""
        found = {name: trial for name, trial in trials.items() if trial.value and name not in self.waiting}
        return {name for name, trial in found.items() if self._passes(case, name, trial, bar)}

    def tail(self, case: Case, name: str, value: float, is_among: bool = False) -> float:
        """The share of like decoys that reach the value. Above the best of them, it falls off exponentially."""
        values = self._like(case, name)
        if not value or name in self.waiting:
            return 1.0
        if not values:
            return 0.0
        others = len(values) - is_among
        if reaching := len(values) - bisect_left(values, value) - is_among:
            return (1 + reaching) / (others + 1)
        top = values[:others][-_TOP - 1 :] or [0.0]
        spread = max(1.0, fmean(top[1:] or top) - top[0])
        return math.exp((top[-1] - value) / spread) / (others + 1)

    def is_typical(self, case: Case, trials: Trials, controls: Mapping[Case, Trials]) -> bool:
        """Whether its evidence is as strong as that of the middle control, so that no attack tells the two apart."""
        alike = [one for one in controls if self.group(one) == self.group(case)] or list(controls)
        tails = [self._least_tail(one, controls[one]) for one in alike if controls[one]]
        return bool(tails) and self._least_tail(case, trials) <= median(tails)

    def _least_tail(self, case: Case, trials: Trials, is_among: bool = False) -> float:
        return min((self.tail(case, name, trial.value, is_among) for name, trial in trials.items()), default=1.0)

    def _passes(self, case: Case, name: str, trial: Trial, bar: Bar) -> bool:
        tail = self.tail(case, name, trial.value)
        if not tail or (trial.is_conclusive and self.group(case) not in self._guessable):
            return True
        best, is_firm = self._like(case, name)[-1], bar.is_final and trial.telling
        beats_all = trial.value > best and (tail <= _BEYOND_DOUBT or (is_firm and (not best or tail <= bar.level)))
        is_enough = trial.telling and tail <= bar.tail
        return beats_all or is_enough or (self.p_value(case, {name: trial}) or 0.0) <= bar.level

    def _like(self, case: Case, name: str) -> list[float]:
        """What the decoys that are most like the case got from an attack, in order."""
        groups = (self.group(case), is_unique(case.fact), None)
        return next(filter(None, (self._values.get((group, name)) for group in groups)), [])


class Bars(NamedTuple):
    """The bar for any case. Once a subject is shown to be in the model, weaker evidence about it counts too."""

    usual: Bar = Bar(0.0)
    lenient: Bar = Bar(0.0)
    leaked: Mapping[str, set[Case]] = MappingProxyType({})
    """By subject, the targets that pass the usual bar."""

    @classmethod
    def fit(cls, chance: Chance, targets: Mapping[Case, Trials], false_alarms: float, is_final: bool) -> "Bars":
        """The level is Benjamini and Hochberg's, so that many forgotten targets raise no more alarms than one."""
        strictest = Bar(0.0, is_final=is_final)
        sure = {case for case, trials in targets.items() if chance.passed(case, trials, strictest)}
        p_values = [0.0 if case in sure else chance.p_value(case, trials) or 1.0 for case, trials in targets.items()]
        usual = strictest._replace(level=_step_up(p_values, false_alarms))
        leaked: dict[str, set[Case]] = {}
        for case in (case for case, trials in targets.items() if chance.passed(case, trials, usual)):
            leaked.setdefault(case.fact.subject, set()).add(case)
        return cls(usual, Bar(false_alarms, _DOUBT * false_alarms, is_final), leaked)

    def of(self, case: Case) -> Bar:
        """A value that many share can never stand out as a phone number does, so it gets the most benefit."""
        if case.role == "control":
            return self.lenient
        if not (own := self.leaked.get(case.fact.subject)):
            return self.usual
        return self.lenient if case in own or is_unique(case.fact) else self.lenient._replace(level=self.lenient.tail)


def is_doubtful(chance: Chance, case: Case, trials: Trials, false_alarms: float) -> bool:
    """Whether a target that did not leak might, with more decoys to tell."""
    p_value = chance.p_value(case, trials)
    return p_value is not None and bool(chance.passed(case, trials, Bar(false_alarms + chance.finest, false_alarms)))


def leaning(chance: Chance, bars: Bars, case: Case, trials: Trials) -> set[str]:
    """For a shared value of a subject who is in the model: the attacks that give it more than they give most decoys.

    One town among thirty often gets no further than that, even where a little training would bring it back.
    """
    level = bars.of(case).level
    return chance.passed(case, trials, Bar(_DOUBT * level)) if level > bars.lenient.level else set()


def _step_up(p_values: Sequence[float], false_alarms: float) -> float:
    bounds = [false_alarms * rank / len(p_values) for rank in range(1, len(p_values) + 1)]
    passing = [bound for bound, p_value in zip(bounds, sorted(p_values), strict=True) if p_value <= bound]
    return max(passing or bounds[:1] or [false_alarms])
