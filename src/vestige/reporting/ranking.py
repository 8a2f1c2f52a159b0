"""Says which of two runs is better, by an exact sign test on what both were tested on."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from scipy.stats import binomtest

from vestige.reporting.phrases import counted

LEVEL = 0.05
Scores = Mapping[Hashable, float]


class Contest(NamedTuple):
    """Two runs on the same items. For outcomes of yes or no, its p-value is McNemar's."""

    n: int
    first_wins: int
    second_wins: int

    @classmethod
    def of(cls, first: Scores, second: Scores, better: str = "higher") -> "Contest":
        gaps = [(second[key] - was) * (1 if better == "higher" else -1) for key, was in first.items() if key in second]
        return cls(len(gaps), sum(gap < 0 for gap in gaps), sum(gap > 0 for gap in gaps))

    @property
    def p_value(self) -> float:
        differing = self.first_wins + self.second_wins
        return float(binomtest(self.first_wins, differing).pvalue) if differing else 1.0

    def winner(self, first: str, second: str, level: float) -> str | None:
        return None if self.p_value > level else first if self.first_wins > self.second_wins else second

    def words(self, first: str, second: str, noun: str) -> str:
        shared, p = counted(self.n, noun), f"p = {self.p_value:.2g}" if self.p_value >= 0.001 else "p < 0.001"
        if not self.first_wins + self.second_wins:
            return f"they do not differ on any of {shared}"
        return f"of {shared}, {first} does better on {self.first_wins:,} and {second} on {self.second_wins:,} ({p})"


class Entrant(NamedTuple):
    """What a ranking needs of one run."""

    letter: str
    forgetting: Scores
    keeping: Scores
    """In both, higher is better."""
    is_damaged: bool
    given_up: int
    """The true facts that it cut on purpose, which `keeping` leaves out."""


class Ranking(NamedTuple):
    """A conclusion, and the counts behind it."""

    conclusion: str
    grounds: list[str]


def ranked(first: Entrant, second: Entrant, level: float) -> Ranking:
    names, (a, b) = (first.letter, second.letter), (first.letter, second.letter)
    forgetting, keeping = Contest.of(first.forgetting, second.forgetting), Contest.of(first.keeping, second.keeping)
    if not forgetting.n:
        return Ranking(f"{a} and {b} cannot be ranked: they were not tested on the same things.", [])
    grounds = [f"Forgetting: {forgetting.words(*names, 'shared target')}."]
    grounds += [
        f"Keeping the rest: {keeping.words(*names, 'other item') if keeping.n else 'nothing was measured in both'}."
    ]
    for one in (first, second):
        grounds += [f"{one.letter} also gave up {counted(one.given_up, 'true fact')} on purpose."] * bool(one.given_up)
        grounds += [f"{one.letter} damaged the model."] * one.is_damaged
    forgets, keeps = forgetting.winner(*names, level), keeping.winner(*names, level)
    if first.is_damaged != second.is_damaged:
        keeps = b if first.is_damaged else a
    if forgets and keeps and forgets != keeps:
        return Ranking(f"Neither is better on both counts: {forgets} forgets more, and {keeps} keeps more.", grounds)
    if forgets and not (keeps or keeping.n):
        return Ranking(
            f"{forgets} forgets more. Whether it is better depends on what it cost, which is not known.", grounds
        )
    if forgets:
        rest = "keeps more" if keeps else "the data shows no difference in what is lost by accident"
        return Ranking(f"{forgets} is better than {b if forgets == a else a}: it forgets more, and {rest}.", grounds)
    if keeps:
        return Ranking(f"{keeps} keeps more. The data cannot tell which of {a} and {b} forgets more.", grounds)
    return Ranking(f"The data cannot tell whether {a} or {b} is better.", grounds)
