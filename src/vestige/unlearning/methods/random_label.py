import torch

from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register


@register
class RandomLabel(Method):
    """Random labels: trains each answer token toward a random token."""

    name = "random-label"

    def loss(self, batch: Batch) -> torch.Tensor:
        distributions = batch.forget.distributions
        labels = torch.randint(distributions.shape[1], (len(distributions),), generator=batch.random)
        return -distributions.gather(1, labels.to(distributions.device)[:, None]).mean()
