"""Terms that several losses share."""

from torch import Tensor
from torch.nn.functional import kl_div, logsigmoid

from vestige.training.answers import Answers
from vestige.unlearning.batch import Batch


def nll(answers: Answers) -> Tensor:
    """The negative log-likelihood, averaged over answer tokens."""
    return -answers.token_logprobs.mean()


def dpo(batch: Batch, beta: float) -> Tensor:
    """Prefers the answers of `batch.extra` to the true ones, each against the starting model."""
    preferred_gain = batch.extra.logprobs - batch.reference(batch.examples.extra).logprobs
    answer_gain = batch.forget.logprobs - batch.forget_reference.logprobs
    return -logsigmoid(beta * (preferred_gain - answer_gain)).mean()


def kl(answers: Answers, reference: Answers) -> Tensor:
    """KL(reference || model), averaged over answer tokens."""
    return kl_div(answers.distributions, reference.distributions, log_target=True, reduction="batchmean")
