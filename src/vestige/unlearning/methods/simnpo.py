from torch import Tensor
from torch.nn.functional import logsigmoid

from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register

_WEIGHT = 0.125


@register
class SimNpo(Method):
    """SimNPO: NPO on the mean log-probability of an answer's tokens, with no reference model."""

    name = "simnpo"
    beta = 4.5

    def loss(self, batch: Batch) -> Tensor:
        logprobs = batch.forget.logprobs
        per_token = logprobs / logprobs.new_tensor(batch.forget.lengths)
        return _WEIGHT * (-(2 / self.beta) * logsigmoid(-self.beta * per_token).mean())
