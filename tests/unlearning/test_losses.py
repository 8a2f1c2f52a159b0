"""Each loss against a value worked out with a calculator."""

import pytest
import torch
from torch import tensor

from vestige.unlearning import losses
from vestige.unlearning.levelling import levelled

NOW = tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).log()
WAS = tensor([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]).log()


@pytest.mark.parametrize(
    ("loss", "arguments", "worked"),
    [
        # (ln 0.5 + ln 0.8) / 2
        (losses.ga, (tensor([0.5, 0.8]).log(),), -0.458145),
        # -(ln 0.25 + ln 0.1) / 2
        (losses.random_label, (NOW, tensor([1, 0])), 1.844440),
        # 20 (ln(1 + e^-1) + ln 2) / 2
        (losses.npo, (tensor([-11.0, -2.0]), tensor([-1.0, -2.0]), 0.1), 10.064089),
        # 0.999 x 0.5 - 0.001 x 3
        (losses.neggrad_plus, (tensor(3.0), tensor(0.5), 0.999), 0.4965),
        # 0.999 x 0.1 + 0.99 x 0.5 - 2
        (losses.scrub, (tensor(2.0), tensor(0.1), tensor(0.5), (0.999, 1, 0.99)), -1.4051),
        # 0.125 (2 / 4.5) ln(1 + e^(-4.5 x 1 / 2))
        (losses.simnpo, (tensor([-1.0]), tensor([2.0]), 4.5), 0.005567),
        # ((3^2 + 4^2) + 0) / 2 / 2^2
        (losses.rmu, (tensor([[4.0, 5.0], [1.0, 1.0]]), tensor([1.0, 1.0]), tensor(2.0)), 3.125),
        # ln(1 + e^(-0.1 x (4 + 6)))
        (losses.idk, (tensor([4.0]), tensor([-6.0]), 0.1), 0.313262),
        # Lowering 0.8 by ln 8 makes the goal uniform: -(ln 0.5 + 2 ln 0.25) / 3
        (losses.undial, (NOW[:1], WAS[:1], tensor([0]), 2.0794415), 1.155245),
        # (0.8 ln 1.6 + 0.2 ln 0.4 + 0) / 2
        (losses.drift, (NOW, WAS), 0.096372),
        (losses.level, (NOW, WAS.exp(), 1), 0.192745),
    ],
)
def test_worked_values(loss, arguments, worked):
    assert float(loss(*arguments)) == pytest.approx(worked, abs=1e-5)


def test_npo_fades_as_the_answer_sinks():
    logprobs = tensor([-1.0, -100.0], requires_grad=True)
    losses.npo(logprobs, tensor([-1.0, -1.0]), 0.1).backward()
    assert logprobs.grad.tolist() == pytest.approx([0.5, 0], abs=1e-3)


@pytest.mark.parametrize(("logit", "sign"), [(5.0, 1), (0.0, 0), (-5.0, -1)])
def test_level_pulls_a_sunken_answer_back_up(logit, sign):
    logits = tensor([[logit, 0, 0, 0]], requires_grad=True)
    losses.level(logits.log_softmax(-1), torch.full((1, 4), 0.25), 1).backward()
    assert logits.grad[0, 0].round(decimals=5).sign() == sign


def test_excess_ends_at_the_goal_or_the_floor():
    found = losses.excess(tensor([0.6, 0.05, 0.02]).log(), tensor([0.15, 0.1, 1e-9]), floor=0.01)
    assert float(found) == pytest.approx(float(tensor(4.0 * 1 * 2).log()) / 3)


def test_the_goal_never_favours_the_answer_even_if_strangers_get_it():
    strangers = tensor([[[0.6, 0.15, 0.1, 0.07, 0.05, 0.03]]]).log()
    assert levelled(strangers, None, [0])[0].tolist() == pytest.approx([p / 45 for p in (5, 15, 10, 7, 5, 3)])


def test_other_true_answers_keep_their_share():
    goal = levelled(torch.zeros(1, 1, 10), tensor([[0.5, 0.5, *[0.0] * 8]]).log(), [0])
    assert goal[0].tolist() == pytest.approx([0.05, 0.55, *[0.05] * 8])
