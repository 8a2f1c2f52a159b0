from torch import Tensor
from torch.nn.functional import one_hot

from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register


@register
class Undial(Method):
    """UNDIAL: distils the starting model, with the true token's logit lowered by `beta`."""

    name = "undial"
    beta = 10.0

    def loss(self, batch: Batch) -> Tensor:
        reference = batch.forget_reference.distributions
        goal = (reference - self.beta * one_hot(batch.forget.tokens, reference.shape[1])).softmax(-1)
        return -(goal * batch.forget.distributions).sum(-1).mean()
