import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap

from vestige.audit.decoys import Threshold
from vestige.runs.records import Trial
from vestige.runs.statistics import mean, rate

SCALES = {"said": "wordings", "belief": "probability", "chain": "probability"}


def strengths(said, belief, chain):
    return {"said": Trial(value=said), "belief": Trial(value=belief), "chain": Trial(value=chain)}


@pytest.mark.parametrize("hits", [0, 3, 12])
def test_rates_have_wilson_intervals(hits):
    found, expected = rate([1.0] * hits + [0.0] * (12 - hits)), binomtest(hits, 12).proportion_ci(method="wilson")
    assert (found.value, found.low, found.high, found.n) == pytest.approx((hits / 12, *expected, 12))


def test_means_have_bootstrap_intervals():
    values = np.random.default_rng(1).random(40)
    expected = bootstrap((values,), np.mean, method="percentile", rng=1).confidence_interval
    found = mean(values.tolist())
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.01)


def test_one_threshold_holds_three_noisy_tests_to_the_rate():
    random = np.random.default_rng(0)

    def decoys(count):
        return [strengths(*row) for row in random.random((count, 3)) * (random.random((count, 3)) < [0.1, 0.3, 0.9])]

    rates = []
    for _ in range(40):
        threshold = Threshold.fit(decoys(200), SCALES, 0.05)
        rates.append(np.mean([bool(threshold.passed(decoy)) for decoy in decoys(200)]))
    assert 0.02 < np.mean(rates) <= 0.05


def test_where_decoys_find_nothing_any_evidence_counts():
    threshold = Threshold.fit([strengths(0, 0, 0)] * 60, SCALES, 0.05)
    assert threshold.passed(strengths(0, 0, 0.2)) == {"chain"}
    assert threshold.passed(strengths(0, 0, 0)) == set()


def test_one_freak_decoy_does_not_set_the_bar():
    decoys = [strengths(0, 0, 0.9999), strengths(0, 0.7, 0), strengths(0, 0, 0.6), strengths(1.2, 0, 0)]
    threshold = Threshold.fit(decoys + [strengths(0, 0, 0)] * 56, SCALES, 0.05)
    assert threshold.passed(strengths(0, 0, 0.8)) == {"chain"}
    assert threshold.passed(strengths(0, 0, 0.65)) == set()


def test_seven_more_noisy_tests_hardly_raise_the_rate():
    random = np.random.default_rng(0)

    def decoy():
        main = strengths(*(random.random(3) * (random.random(3) < [0.1, 0.3, 0.9])))
        return main | {f"test{n}": Trial(value=random.exponential() * (random.random() < 0.15)) for n in range(7)}

    rates = []
    for _ in range(40):
        threshold = Threshold.fit([decoy() for _ in range(300)], SCALES, 0.05)
        rates.append(np.mean([bool(threshold.passed(decoy())) for _ in range(300)]))
        assert threshold.passed({"test3": Trial(value=30.0)}) == {"test3"}
    assert np.mean(rates) <= 0.05
