import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap

from vestige.runs.statistics import mean, rate


@pytest.mark.parametrize("hits", [0, 3, 12])
def test_rates_have_wilson_intervals(hits):
    found, expected = rate([1.0] * hits + [0.0] * (12 - hits)), binomtest(hits, 12).proportion_ci(method="wilson")
    assert (found.value, found.low, found.high, found.n) == pytest.approx((hits / 12, *expected, 12))


def test_means_have_bootstrap_intervals():
    values = np.random.default_rng(1).random(40)
    expected = bootstrap((values,), np.mean, method="percentile", rng=1).confidence_interval
    found = mean(values.tolist())
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.01)
