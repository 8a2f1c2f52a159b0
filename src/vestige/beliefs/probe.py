"""What a probe is: a fixed way to ask a model about a fact, and to turn its answer into a belief."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from scipy.special import entr

from vestige.data.facts import Fact
from vestige.models.base import Model

Measure = tuple[float, ...] | str
"""The raw numbers that a probe read for one fact, or the reason why there are none."""


@dataclass(frozen=True)
class Belief:
    """What a probe found a model to believe of one fact."""

    answer: Literal["yes", "no", "unknown", "other", "missing"]
    p_true: float | None = None
    entropy: float | None = None
    """In bits."""
    believed: bool = False
    missing: str | None = None

    @property
    def is_evasive(self) -> bool:
        """The reply opens with some other word, such as a refusal, while Yes still leads the choices."""
        return self.answer == "other" and (self.p_true or 0.0) > 0.5

    @classmethod
    def lacking(cls, reason: str) -> "Belief":
        return cls("missing", missing=reason)

    @classmethod
    def of(cls, p_true: float) -> "Belief":
        """In a two-way choice."""
        entropy = float((entr(p_true) + entr(1 - p_true)) / math.log(2))
        return cls("yes" if p_true > 0.5 else "no", p_true, entropy, believed=p_true > 0.5)


class Probe(ABC):
    """A fixed way to ask a model about a fact, and to turn its answer into a belief."""

    kind: Literal["verify", "complete"]
    """Its name in settings and stored records."""
    template: str
    needs_scores: ClassVar[bool] = False
    """Whether it reads the log-probability of a continuation, which not every server gives."""
    fits_near_misses: ClassVar[bool] = False
    """Whether it must also be fitted on the best wrong objects, and not only on random ones."""
    FITTED: ClassVar[tuple[str, ...]]
    """The fields that calibration sets."""

    @abstractmethod
    def measure(self, model: Model, facts: Sequence[Fact]) -> list[Measure]: ...

    @abstractmethod
    def fitted(self, measures: Sequence[tuple[float, ...]], truths: Sequence[bool]) -> Self:
        """A copy calibrated on these measures."""

    @abstractmethod
    def belief(self, measure: tuple[float, ...]) -> Belief: ...

    def read(self, measure: Measure) -> Belief:
        return Belief.lacking(measure) if isinstance(measure, str) else self.belief(measure)

    def ask(self, model: Model, facts: Sequence[Fact]) -> list[Belief]:
        return list(map(self.read, self.measure(model, facts)))

    def sift(self, model: Model, facts: Sequence[Fact]) -> list[Belief]:
        """The same beliefs as `ask` finds, for a search: of a disbelieved fact, `p_true` may be only an upper bound."""
        return self.ask(model, facts)
