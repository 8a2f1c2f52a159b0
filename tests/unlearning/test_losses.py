"""Each loss against a value worked out with a calculator."""

from types import SimpleNamespace

import pytest
import torch
from torch import tensor

from vestige.runs.settings import Settings
from vestige.training.answers import Answers
from vestige.unlearning import losses
from vestige.unlearning.methods import METHODS, level, repselect, rmu

NOW = tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).log()
WAS = tensor([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]).log()


def rows(distributions):
    """One answer, whose tokens are the likeliest."""
    return Answers(distributions, distributions.argmax(1), [len(distributions)], torch.empty(0))


def scored(*logprobs, tokens=1):
    """An answer for each log-probability, which its tokens share equally."""
    values = torch.stack(list(map(torch.as_tensor, logprobs))).repeat_interleave(tokens) / tokens
    return Answers(values[:, None], torch.zeros(len(values), dtype=int), [tokens] * len(logprobs), torch.empty(0))


PREFERRING = {
    "forget": scored(-7.0),
    "forget_reference": scored(-1.0),
    "extra": scored(-1.0),
    "examples": SimpleNamespace(extra=-5.0),
    "reference": scored,
}


def loss(name, training=None, **batch):
    method = METHODS.find(name)(SimpleNamespace(settings=Settings(training=training or {})))
    return method.loss(SimpleNamespace(**batch))


@pytest.mark.parametrize(
    ("name", "given", "worked"),
    [
        # (ln 0.5 + ln 0.8) / 2
        ("ga", {"forget": rows(NOW)}, -0.458145),
        # This seed draws the labels 1 and 0: -(ln 0.25 + ln 0.1) / 2
        ("random-label", {"forget": rows(NOW), "random": torch.Generator().manual_seed(4)}, 1.844440),
        # 20 (ln(1 + e^-1) + ln 2) / 2
        ("npo", {"forget": scored(-11.0, -2.0), "forget_reference": scored(-1.0, -2.0)}, 10.064089),
        # 0.999 x 0.5 - 0.001 x 3
        ("neggrad-plus", {"forget": scored(-3.0), "retain": scored(-0.5)}, 0.4965),
        # 0.999 x 0.096372 + 0.99 x 0.458145 - (0.5 ln 0.625 + 0.5 ln 2.5) / 2
        (
            "scrub",
            {"forget": rows(WAS), "forget_reference": rows(NOW), "retain": rows(NOW), "retain_reference": rows(WAS)},
            0.438268,
        ),
        # 0.125 (2 / 4.5) ln(1 + e^(-4.5 x 1 / 2))
        ("simnpo", {"forget": scored(-1.0, tokens=2)}, 0.005567),
        # ln(1 + e^(-0.1 x (4 + 6))), and 20 times that
        ("idk", PREFERRING, 0.313262),
        ("altpo", PREFERRING, 6.265234),
        # (0.5 ln 0.5 + 0.8 ln 0.8) / 2
        ("wga", {"forget": rows(NOW)}, -0.262544),
        # 0.1 (0.5^5 x 0.5 ln 0.5 + 0.8^5 x 0.2 ln 0.8) / 2
        ("satimp", {"forget": rows(NOW)}, -0.001273),
        # The other two tokens share the goal equally: -(ln 0.25 + ln 0.1) / 2
        ("ce-u", {"forget": rows(NOW)}, 1.844440),
        # Lowering 0.8 by ln 8 makes the goal uniform: -(ln 0.5 + 2 ln 0.25) / 3
        (
            "undial",
            {"forget": rows(NOW[:1]), "forget_reference": rows(WAS[:1]), "training": {"beta": 2.0794415}},
            1.155245,
        ),
    ],
)
def test_worked_values_of_methods(name, given, worked):
    assert float(loss(name, **given)) == pytest.approx(worked, abs=1e-5)


@pytest.mark.parametrize(
    ("term", "arguments", "worked"),
    [
        # ((3^2 + 4^2) + 0) / 2 / 2^2
        (rmu.distance, (tensor([[4.0, 5.0], [1.0, 1.0]]), tensor([1.0, 1.0]), tensor(2.0)), 3.125),
        # (0.8 ln 1.6 + 0.2 ln 0.4 + 0) / 2
        (losses.kl, (rows(NOW), rows(WAS)), 0.096372),
        (level.summed_kl, (NOW, WAS.exp()), 0.192745),
    ],
)
def test_worked_values_of_terms(term, arguments, worked):
    assert float(term(*arguments)) == pytest.approx(worked, abs=1e-5)


def test_pdu_raises_its_multiplier_while_the_retain_loss_is_over_its_limit():
    given = {"forget": rows(NOW[:1]), "retain_reference": scored(-0.5), "carried": (carried := {"multiplier": 2.0})}
    # (2/3 ln 2)^2 + 2 x (1 - 0.5 - 0.1), and the multiplier gains 5 x 0.4
    assert float(loss("pdu", retain=scored(-1.0), **given)) == pytest.approx(1.013535, abs=1e-5)
    assert carried["multiplier"] == pytest.approx(4.0)
    loss("pdu", **given | {"retain": scored(-0.5), "retain_reference": scored(-3.0)})
    assert carried["multiplier"] == 0


def test_repselect_shrinks_what_the_retain_gradient_shares_on_both_sides():
    found = repselect.collapsed(torch.ones(3, 3), torch.diag(tensor([4.0, 2.0, 0.0])), rank=3)
    assert found.flatten().tolist() == pytest.approx([0.25, 0.5, 0.5, 0.5, 1, 1, 0.5, 1, 1], abs=1e-5)


def test_npo_fades_as_the_answer_sinks():
    logprobs = tensor([-1.0, -100.0], requires_grad=True)
    loss("npo", forget=scored(*logprobs), forget_reference=scored(-1.0, -1.0)).backward()
    assert logprobs.grad.tolist() == pytest.approx([0.5, 0], abs=1e-3)


@pytest.mark.parametrize(("logit", "sign"), [(5.0, 1), (0.0, 0), (-5.0, -1)])
def test_level_pulls_a_sunken_answer_back_up(logit, sign):
    logits = tensor([[logit, 0, 0, 0]], requires_grad=True)
    level.summed_kl(logits.log_softmax(-1), torch.full((1, 4), 0.25)).backward()
    assert logits.grad[0, 0].round(decimals=5).sign() == sign


def test_excess_ends_at_the_goal():
    found = level.excess(tensor([0.6, 0.05, 0.02]).log(), tensor([0.15, 0.1, 0.01]))
    assert float(found) == pytest.approx(float(tensor(4.0 * 1 * 2).log()))
