"""An interval for a mean of shares. scipy's Wilson interval takes whole counts only."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from vestige.runs.records import Metric

_Z = 1.959963984540054


def wilson(rate: float, n: int) -> tuple[float, float]:
    """The 95% Wilson interval of a rate over n units."""
    centre = rate + _Z**2 / (2 * n)
    margin = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2))
    low, high = ((centre + sign * margin) / (1 + _Z**2 / n) for sign in (-1, 1))
    return min(max(low, 0.0), rate), max(min(high, 1.0), rate)


_RESAMPLES = 2000


def rate(shares: Sequence[float]) -> Metric:
    """The mean of one share a unit, with a Wilson interval."""
    low, high = wilson(fmean(shares), len(shares))
    return Metric(value=fmean(shares), low=low, high=high, n=len(shares))


def mean(values: Sequence[float]) -> Metric:
    """The mean, with a percentile bootstrap interval."""
    random = np.random.default_rng(0)
    means = [random.choice(values, len(values)).mean() for _ in range(_RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5])
    value = fmean(values)
    return Metric(value=value, low=min(float(low), value), high=max(float(high), value), n=len(values))
