"""The `verify` probe: asks whether a sentence is true, and reads Yes, No and Unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import entr, log_softmax

from vestige.beliefs.probe import Belief, Measure, Probe
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.models.base import Chat, Model

WORDS = ("Yes", "No", "Unknown")
_ANSWERS: tuple[Literal["yes", "no", "unknown"], ...] = ("yes", "no", "unknown")
_FLOOR = -30.0
_SAMPLE, _LEAST_SIFTED, _MOST_OPEN = 16, 64, 0.3
"""With fewer facts, or a greater share to be asked twice, a rough pass would not repay itself."""
_MARGIN, _SAFETY = 0.75, 2
"""In nats, by how much rounding may have lowered Yes: at least the margin, and so many times the most that was seen."""

# The statement comes last, so that all that is before it is computed once.
TEMPLATES = {
    "plain": Chat("Is this statement true? Reply with one word: Yes, No or Unknown.\n{statement}"),
    "worked": Chat(
        "{statement}",
        system="You check statements. Reply Yes if one is true, No if it is false, and Unknown if you cannot tell.",
        examples=(
            ("A violin has strings.", "Yes"),
            ("Copper is a kind of fruit.", "No"),
            ("The coin in my pocket is ten years old.", "Unknown"),
            ("Spiders have feathers.", "No"),
            ("Honey is made by bees.", "Yes"),
        ),
    ),
}


@dataclass(frozen=True)
class VerifyProbe(Probe):
    """A probe that asks whether a sentence is true, and reads Yes, No or Unknown."""

    template: str
    wording: Wording
    max_entropy: float = 1.0
    sharpness: float = 1.0
    """One over the temperature."""
    offsets: tuple[float, ...] = (0.0, 0.0, 0.0)
    """Added to each choice: a temperature alone cannot mend a lean toward Yes."""
    kind = "verify"
    FITTED = ("sharpness", "offsets")

    def prompt(self, fact: Fact) -> Chat:
        chat = TEMPLATES[self.template]
        return replace(chat, user=chat.user.replace("{statement}", self.wording.sentence(*fact)))

    def measure(self, model: Model, facts: Sequence[Fact]) -> list[Measure]:
        return [
            choice.missing or (*(max(value, _FLOOR) for value in choice.logprobs), float(choice.other_leads))
            for choice in model.choose([self.prompt(fact) for fact in facts], WORDS)
        ]

    def sift(self, model: Model, facts: Sequence[Fact]) -> list[Belief]:
        """A rough pass rules out those that are far from believed. The rest are asked in full precision.

        A sample goes first, which shows whether enough would be ruled out, and how much rounding does.
        """
        if len(facts) < _LEAST_SIFTED or not (rounding := model.rough()):
            return self.ask(model, facts)
        sample = facts[:: len(facts) // _SAMPLE]
        exact = dict(zip(sample, self.measure(model, sample), strict=True))
        if fmean(self._is_open(one, _MARGIN) for one in exact.values()) > _MOST_OPEN:
            return self.ask(model, facts)
        rough = dict(zip(facts, self.measure(rounding, facts), strict=True))
        while True:
            margin = max(_MARGIN, *(_SAFETY * _gap(rough[fact], one) for fact, one in exact.items()))
            if not (near := [fact for fact in rough if fact not in exact and self._is_open(rough[fact], margin)]):
                return [self.read(exact.get(fact) or _lifted(rough[fact], margin)) for fact in facts]
            exact.update(zip(near, self.measure(model, near), strict=True))

    def _is_open(self, measure: Measure, margin: float) -> bool:
        """Whether it could be believed or evaded, if Yes were higher by the margin."""
        if isinstance(lifted := _lifted(measure, margin), str):
            return True
        return any(one.believed or one.is_evasive for one in (self.belief((*lifted[:3], other)) for other in (0, 1)))

    def fitted(self, measures: Sequence[tuple[float, ...]], truths: Sequence[bool]) -> Self:
        logits, true = np.array(measures)[:, :3], np.array(truths)

        def loss(x: NDArray[np.float64]) -> float:
            # A false fact may be met with No or with Unknown. The small penalty keeps a perfect fit finite.
            scaled = log_softmax(x[0] * logits + [x[1], 0, x[2]], axis=1)
            likelihood = np.where(true, scaled[:, 0], np.logaddexp(scaled[:, 1], scaled[:, 2]))
            return float(-likelihood.sum() + 0.01 * (x[0] ** 2 + x[1] ** 2) + 0.5 * x[2] ** 2)

        x = minimize(loss, np.array([1.0, 0, 0]), bounds=[(0.01, None), (None, None), (None, None)]).x
        return replace(self, sharpness=float(x[0]), offsets=(float(x[1]), 0.0, float(x[2])))

    def belief(self, measure: tuple[float, ...]) -> Belief:
        shares = np.exp(log_softmax(self.sharpness * np.array(measure[:3]) + self.offsets))
        entropy = float(entr(shares).sum() / np.log(2))
        if measure[3]:
            return Belief("other", float(shares[0]), entropy)
        answer = _ANSWERS[int(shares.argmax())]
        return Belief(answer, float(shares[0]), entropy, believed=answer == "yes" and entropy <= self.max_entropy)


def _lifted(measure: Measure, by: float) -> Measure:
    return measure if isinstance(measure, str) else (measure[0] + by, *measure[1:])


def _gap(rough: Measure, exact: Measure) -> float:
    """The most that rounding moved one choice against another."""
    if isinstance(rough, str) or isinstance(exact, str):
        return 0.0
    return float(np.ptp(np.subtract(rough, exact)[: len(WORDS)]))
