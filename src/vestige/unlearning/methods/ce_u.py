import torch

from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register


@register
class CrossEntropyUnlearning(Method):
    """CE-U: cross-entropy toward what the model itself would say, were the true token ruled out."""

    name = "ce-u"

    def loss(self, batch: Batch) -> torch.Tensor:
        distributions = batch.forget.distributions
        goal = distributions.detach().scatter(1, batch.forget.tokens[:, None], -torch.inf).softmax(-1)
        return -(goal * distributions).sum(-1).mean()
