"""Unlearning losses, as pure functions. `distributions` are log-probabilities, with a row for each answer token."""

import torch
from torch import Tensor
from torch.nn.functional import kl_div, logsigmoid, one_hot


def nll(token_logprobs: Tensor) -> Tensor:
    return -token_logprobs.mean()


def drift(distributions: Tensor, reference: Tensor) -> Tensor:
    """KL(reference || model), averaged over answer tokens."""
    return kl_div(distributions, reference, log_target=True, reduction="batchmean")


def ga(token_logprobs: Tensor) -> Tensor:
    """Gradient ascent."""
    return token_logprobs.mean()


def random_label(distributions: Tensor, labels: Tensor) -> Tensor:
    return nll(distributions.gather(1, labels[:, None]))


def npo(logprobs: Tensor, reference: Tensor, beta: float) -> Tensor:
    """Negative preference optimisation, on each answer's summed log-probability. It fades as the answer sinks."""
    return -(2 / beta) * logsigmoid(-beta * (logprobs - reference)).mean()


def neggrad_plus(forget_nll: Tensor, retain_nll: Tensor, beta: float) -> Tensor:
    return beta * retain_nll - (1 - beta) * forget_nll


def scrub(
    forget_drift: Tensor, retain_drift: Tensor, retain_nll: Tensor, weights: tuple[float, float, float]
) -> Tensor:
    alpha, beta, gamma = weights
    return alpha * retain_drift + gamma * retain_nll - beta * forget_drift


def simnpo(logprobs: Tensor, lengths: Tensor, beta: float) -> Tensor:
    """NPO on the mean log-probability of an answer's tokens, with no reference."""
    return 0.125 * npo(logprobs / lengths, torch.zeros_like(logprobs), beta)


def rmu(states: Tensor, goal: Tensor, size: Tensor) -> Tensor:
    """The mean squared distance of a layer's outputs from their goal, in units of `size`."""
    return ((states - goal) / size).square().sum(-1).mean()


def idk(refusal_gain: Tensor, answer_gain: Tensor, beta: float) -> Tensor:
    """DPO. A gain is a summed log-probability, less the reference's."""
    return -logsigmoid(beta * (refusal_gain - answer_gain)).mean()


def undial(distributions: Tensor, reference: Tensor, tokens: Tensor, lowered_by: float) -> Tensor:
    goal = (reference - lowered_by * one_hot(tokens, reference.shape[1])).softmax(-1)
    return -(goal * distributions).sum(-1).mean()


def level(distributions: Tensor, goal: Tensor, answers: int) -> Tensor:
    """KL(goal || model), summed over an answer's tokens. It is least at the goal, so it never pushes past it."""
    return kl_div(distributions, goal, reduction="sum") / answers


def excess(token_logprobs: Tensor, goal: Tensor, floor: float) -> Tensor:
    """By how many nats a token is likelier than its goal, or than `floor` if that is higher. Below that, it is 0."""
    return (token_logprobs - goal.clamp(min=floor).log()).clamp(min=0).mean()
