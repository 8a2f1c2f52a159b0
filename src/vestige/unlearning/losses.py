"""Terms that several losses share."""

from torch import Tensor
from torch.nn.functional import kl_div

from vestige.training.answers import Answers


def nll(answers: Answers) -> Tensor:
    """The negative log-likelihood, averaged over answer tokens."""
    return -answers.token_logprobs.mean()


def kl(answers: Answers, reference: Answers) -> Tensor:
    """KL(reference || model), averaged over answer tokens."""
    return kl_div(answers.distributions, reference.distributions, log_target=True, reduction="batchmean")
