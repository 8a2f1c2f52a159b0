from torch import Tensor

from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register


@register
class Wga(Method):
    """Weighted gradient ascent: each token is pushed down by as much as it is still likely."""

    name = "wga"

    def loss(self, batch: Batch) -> Tensor:
        logprobs = batch.forget.token_logprobs
        return (logprobs.detach().exp() ** self.beta * logprobs).mean()
