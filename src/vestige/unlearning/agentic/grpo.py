"""Group-relative policy optimisation, with one update for each batch of samples.

The samples are the present policy's, so the ratio of probabilities is 1 and there is nothing to clip.
"""

from collections.abc import Sequence

import torch

from vestige.models.local.engine import Query
from vestige.training.episodes import passes
from vestige.training.parallel import spent
from vestige.training.trainable import TrainableModel

_LEAST_SPREAD = 1e-4


def advantages(rewards: torch.Tensor) -> torch.Tensor:
    """How far each reward lies above its group's mean, in standard deviations. A row is a group."""
    return (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + _LEAST_SPREAD)


def step_loss(
    trainable: TrainableModel, episodes: Sequence[Query], advantage: torch.Tensor, kl_weight: float
) -> dict[str, torch.Tensor | float]:
    """The policy loss and the estimate of KL(policy ‖ reference), each a mean over all the model's own tokens.

    The gradient is taken a pass at a time.
    """
    tokens, policy, kl = sum(len(one.reads) for one in episodes), torch.zeros(()), torch.zeros(())
    for group in passes(episodes):
        some = [episodes[at] for at in group]
        then, now = (run(some).token_logprobs for run in (trainable.unchanged, trainable.answers))
        gains = advantage[group].repeat_interleave(torch.tensor([len(one.reads) for one in some])).to(now.device)
        # It is 1, and its gradient says how the samples themselves would shift.
        ratio = (now - now.detach()).exp() / tokens
        own, apart = -(ratio * gains).sum(), (ratio * ((then - now).exp() - (then - now) - 1)).sum()
        spent({"policy": own, "kl_term": kl_weight * apart})
        policy, kl = policy + own.detach(), kl + apart.detach()
    return {"policy": policy, "kl_term": kl_weight * kl, "kl": kl.item()}
