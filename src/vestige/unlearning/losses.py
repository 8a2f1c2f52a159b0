"""Unlearning losses, as pure functions of log-probabilities."""

import torch
from torch.nn.functional import kl_div, logsigmoid


def npo(logprobs: torch.Tensor, reference: torch.Tensor, beta: float) -> torch.Tensor:
    """Negative preference optimisation, on each answer's summed log-probability. It fades as the answer sinks."""
    return -(2 / beta) * logsigmoid(-beta * (logprobs - reference)).mean()


def drift(distributions: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """KL(reference || model), averaged over answer tokens."""
    return kl_div(distributions, reference, log_target=True, reduction="batchmean")
