from torch import Tensor

from vestige.unlearning.batch import Batch
from vestige.unlearning.losses import nll
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register


@register
class NegGradPlus(Method):
    """NegGrad+: gradient descent on the retained facts, with a little ascent on the targets."""

    name = "neggrad-plus"
    beta = 0.999
    retain_weight = 0.0

    def loss(self, batch: Batch) -> Tensor:
        return self.beta * nll(batch.retain) - (1 - self.beta) * nll(batch.forget)
