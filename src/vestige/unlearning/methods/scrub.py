from torch import Tensor

from vestige.unlearning.batch import Batch
from vestige.unlearning.losses import kl, nll
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register


@register
class Scrub(Method):
    """SCRUB: moves away from the starting model on the targets, and stays near it on the retained facts."""

    name = "scrub"
    beta = 1.0
    retain_weight = 0.0

    def loss(self, batch: Batch) -> Tensor:
        has_questions = self.task.settings.training.format in ("question", "both")
        alpha, gamma = (0.999, 0.99) if has_questions else (1e-4, 1e-4)
        forget_kl, retain_kl = kl(batch.forget, batch.forget_reference), kl(batch.retain, batch.retain_reference)
        return alpha * retain_kl + gamma * nll(batch.retain) - self.beta * forget_kl
