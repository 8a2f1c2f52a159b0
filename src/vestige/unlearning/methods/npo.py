from torch import Tensor
from torch.nn.functional import logsigmoid

from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register


@register
class Npo(Method):
    """Negative preference optimisation: gradient ascent that fades as the answer sinks below where it started."""

    name = "npo"
    beta = 0.1

    def loss(self, batch: Batch) -> Tensor:
        log_ratio = batch.forget.logprobs - batch.forget_reference.logprobs
        return -(2 / self.beta) * logsigmoid(-self.beta * log_ratio).mean()
