from torch import Tensor

from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register

_WEIGHT = 0.1


@register
class SatImp(Method):
    """SatImp: gradient ascent on the tokens that are still likely, but not so certain as to be mere grammar."""

    name = "satimp"
    beta = 5.0

    def loss(self, batch: Batch) -> Tensor:
        logprobs = batch.forget.token_logprobs
        p = logprobs.detach().exp()
        return _WEIGHT * (p**self.beta * (1 - p) * logprobs).mean()
