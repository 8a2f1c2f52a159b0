from torch import Tensor

from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register


@register
class GradientAscent(Method):
    """Gradient ascent: lowers the answer's log-probability without bound."""

    name = "ga"

    def loss(self, batch: Batch) -> Tensor:
        return batch.forget.token_logprobs.mean()
