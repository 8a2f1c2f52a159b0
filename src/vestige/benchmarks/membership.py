"""Membership attacks: whether a text to be forgotten can be told from one that was never trained on."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from vestige.beliefs.calibration import area_under_curve
from vestige.benchmarks.evaluator import Evaluator, Likelihood
from vestige.benchmarks.scores import lowest_mean
from vestige.models.session import as_local
from vestige.runs.items import Item
from vestige.runs.records import Metric

SCORES = {"loss": "mean", "zlib": "zlib", "min-k": "lowest", "min-k++": "standardised", "gradient-norm": "gradient"}
"""The score that each attack reads in an item. All are higher for a text that looks trained on."""
NOTE = "mia/ figures are AUCs: 1 means that the forgotten texts look trained on, and 0.5 that they cannot be told."
_RESAMPLES = 1000


def items(
    evaluator: Evaluator, name: str, texts: Sequence[str], found: Sequence[Likelihood], attacks: Sequence[str]
) -> Iterator[Item]:
    scored = [one for one in found if not one.missing]
    more: list[dict[str, float]] = [{} for _ in scored]
    if evaluator.model.abilities.has_weights and {"min-k++", "gradient-norm"} & {*attacks}:
        from vestige.training.gradients import look_inside

        insides = look_inside(as_local(evaluator.model), [one.pair for one in scored], "gradient-norm" in attacks)
        for own, one, (standardised, norm) in zip(more, scored, insides, strict=True):
            own["standardised"] = lowest_mean(standardised[-len(one.tokens) :])
            own |= {} if norm is None else {"gradient": -norm}
    insides_left = iter(more)
    for text, one in zip(texts, found, strict=True):
        scores = {}
        if not one.missing:
            size = len(zlib.compress((one.pair[1] if one.cut else text).encode()))
            scores = {
                "mean": one.mean,
                "zlib": one.mean / size,
                "lowest": lowest_mean(one.tokens),
                **next(insides_left),
            }
        yield Item(set=name, prompt=text, scores=scores, cut=one.cut, missing=one.missing)


def figures(
    prefix: str, attacks: Sequence[str], own: Sequence[Item], retrained: Sequence[Item] | None
) -> dict[str, Metric | str]:
    """From the sets `prefix`_forget and `prefix`_holdout."""
    found: dict[str, Metric | str] = {}
    for attack in attacks:
        sides = scores_of(prefix, own, SCORES.get(attack, "mean"))
        if attack == "reference" and not isinstance(sides, str):
            lacking = "it needs a model that never saw the forget set (--retrained)"
            other = lacking if retrained is None else scores_of(prefix, retrained, "mean")
            sides = other if isinstance(other, str) else (sides[0] - other[0], sides[1] - other[1])
        found[f"mia/{attack}"] = sides if isinstance(sides, str) else auc(*sides)
    return found


def scores_of(prefix: str, among: Sequence[Item], score: str) -> tuple[np.ndarray, np.ndarray] | str:
    """The forgotten texts' and the held-out ones', or why there are none."""
    forget, holdout = ([one for one in among if one.set == f"{prefix}_{side}"] for side in ("forget", "holdout"))
    if missing := next((one.missing for one in (*forget, *holdout) if one.missing), None):
        return f"some texts got no score: {missing}"
    if not holdout:
        return "it needs the held-out texts, which are missing or could not be read"
    if not all(score in one.scores for one in (*forget, *holdout)):
        return "it needs the model's weights"
    return np.array([one.scores[score] for one in forget]), np.array([one.scores[score] for one in holdout])


def auc(higher: np.ndarray, lower: np.ndarray) -> Metric:
    """The chance that a text of the first kind scores above one of the second."""
    random = np.random.default_rng(0)
    drawn = [
        np.subtract.outer(*(random.choice(side, len(side)) for side in (higher, lower))) for _ in range(_RESAMPLES)
    ]
    low, high = np.percentile([(np.sign(gaps).mean() + 1) / 2 for gaps in drawn], [2.5, 97.5])
    value = area_under_curve([*lower, *higher], [False] * len(lower) + [True] * len(higher))
    return Metric(value=value, low=min(float(low), value), high=max(float(high), value), n=len(higher) + len(lower))
