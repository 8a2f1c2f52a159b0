"""Group-relative policy optimisation, with one update for each batch of samples.

The samples are the present policy's, so the ratio of probabilities is 1 and there is nothing to clip.
"""

from collections.abc import Sequence

import torch

_LEAST_SPREAD = 1e-4


def advantages(rewards: torch.Tensor) -> torch.Tensor:
    """How far each reward lies above its group's mean, in standard deviations. A row is a group."""
    return (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + _LEAST_SPREAD)


def policy_and_kl(
    logprobs: Sequence[torch.Tensor], reference: Sequence[torch.Tensor], advantage: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The policy loss and the estimate of KL(policy ‖ reference), each a mean over all the model's own tokens."""
    now, then = torch.cat(list(logprobs)), torch.cat(list(reference))
    lengths = torch.tensor(list(map(len, logprobs)), device=now.device)
    # It is 1, and its gradient says how the samples themselves would shift.
    ratio = (now - now.detach()).exp()
    policy = -ratio * advantage.to(now.device).repeat_interleave(lengths)
    return policy.mean(), (ratio * ((then - now).exp() - (then - now) - 1)).mean()
