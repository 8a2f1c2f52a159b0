from torch import Tensor

from vestige.unlearning.batch import Batch
from vestige.unlearning.losses import nll
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register

_FIRST_MULTIPLIER, _DUAL_RATE = 100.0, 5.0


@register
class Pdu(Method):
    """Primal-dual unlearning: flattens the logits, under a limit on how much the retained facts' loss may rise."""

    name = "pdu"
    beta = 0.1
    retain_weight = 0.0

    def loss(self, batch: Batch) -> Tensor:
        distributions = batch.forget.distributions
        margin = distributions.amax(-1) - distributions.mean(-1)
        excess = nll(batch.retain) - nll(batch.retain_reference) - self.beta
        multiplier = batch.carried.get("multiplier", _FIRST_MULTIPLIER)
        batch.carried["multiplier"] = max(0.0, multiplier + _DUAL_RATE * excess.item())
        return margin.square().mean() + multiplier * excess
