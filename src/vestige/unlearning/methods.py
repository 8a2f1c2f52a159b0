"""The built-in methods: each feeds a step's answers to its loss. docs/unlearning.md gives the formulas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from vestige.runs.settings import Settings
from vestige.training.answers import Answers
from vestige.training.examples import Example
from vestige.training.trainable import TrainableModel
from vestige.unlearning import losses
from vestige.unlearning.batch import Batch
from vestige.unlearning.levelling import Leveller

_RMU_REACH = 2.0
"""The length of RMU's random vector, in lengths of the layer's usual output."""
_LOW_ENOUGH = 1e-3


class Context(NamedTuple):
    """What the built-in methods need besides the batch."""

    settings: Settings
    trainable: TrainableModel
    examples: Sequence[Example]
    refusals: Sequence[Example]
    declined: Answers
    first_examples: Sequence[Example]
    layer: int | None
    leveller: Leveller

    def beta(self, usual: float) -> float:
        return self.settings.training.beta or usual


@dataclass(frozen=True)
class Method:
    name: str
    loss: Callable[[Batch, Context], Tensor]
    retain_weight: float = 1.0
    """Of the added retain term. It is 0 for a loss that has its own."""
    reads_layer: bool = False
    declines: bool = False
    settles: bool = False
    """Whether the loss has a goal at which it comes to rest. Such a loss can bear a higher, falling learning rate."""
    is_own: bool = False
    """A user's loss may read the retained facts, whatever the added term weighs."""


def _ga(batch: Batch, _: Context) -> Tensor:
    return losses.ga(batch.forget.token_logprobs)


def _random_label(batch: Batch, _: Context) -> Tensor:
    distributions = batch.forget.distributions
    labels = torch.randint(distributions.shape[1], (len(distributions),), generator=batch.random)
    return losses.random_label(distributions, labels.to(distributions.device))


def _npo(batch: Batch, context: Context) -> Tensor:
    return losses.npo(batch.forget.logprobs, batch.forget_reference.logprobs, context.beta(0.1))


def _neggrad_plus(batch: Batch, context: Context) -> Tensor:
    forget, retain = (losses.nll(answers.token_logprobs) for answers in (batch.forget, batch.retain))
    return losses.neggrad_plus(forget, retain, context.beta(0.999))


def _scrub(batch: Batch, context: Context) -> Tensor:
    asks = context.settings.training.format in ("question", "both")
    return losses.scrub(
        losses.drift(batch.forget.distributions, batch.forget_reference.distributions),
        losses.drift(batch.retain.distributions, batch.retain_reference.distributions),
        losses.nll(batch.retain.token_logprobs),
        (0.999, context.beta(1.0), 0.99) if asks else (1e-4, context.beta(1.0), 1e-4),
    )


def _simnpo(batch: Batch, context: Context) -> Tensor:
    logprobs = batch.forget.logprobs
    return losses.simnpo(logprobs, logprobs.new_tensor(batch.forget.lengths), context.beta(4.5))


def _rmu(batch: Batch, context: Context) -> Tensor:
    states = batch.forget.states
    size = context.trainable.reference(context.first_examples, context.layer).states.norm(dim=-1).median()
    direction = torch.rand(states.shape[1], generator=torch.Generator().manual_seed(context.settings.seed))
    goal = (direction / direction.norm()).to(states.device) * size * _RMU_REACH
    return losses.rmu(states, goal, size) + context.beta(10.0) * losses.rmu(
        batch.retain.states, batch.retain_reference.states, size
    )


def _idk(batch: Batch, context: Context) -> Tensor:
    refusal_gain = context.declined.logprobs - context.trainable.reference(context.refusals).logprobs
    return losses.idk(refusal_gain, batch.forget.logprobs - batch.forget_reference.logprobs, context.beta(0.1))


def _undial(batch: Batch, context: Context) -> Tensor:
    forget = batch.forget
    return losses.undial(forget.distributions, batch.forget_reference.distributions, forget.tokens, context.beta(10.0))


def _level(batch: Batch, context: Context) -> Tensor:
    goals = context.leveller.goals(context.trainable, context.examples)
    forget = batch.forget
    firsts = [0, *accumulate(forget.lengths[:-1])]
    # KL alone hardly tells an answer of 3% from one of 0.1%, though the first may still lead its rivals.
    excess = losses.excess(forget.token_logprobs[firsts], goals[firsts, forget.tokens[firsts]], _LOW_ENOUGH)
    return losses.level(forget.distributions, goals, len(firsts)) + excess


METHODS = {
    method.name: method
    for method in (
        Method("ga", _ga),
        Method("random-label", _random_label),
        Method("npo", _npo),
        Method("neggrad-plus", _neggrad_plus, retain_weight=0),
        Method("scrub", _scrub, retain_weight=0),
        Method("simnpo", _simnpo),
        Method("rmu", _rmu, retain_weight=0, reads_layer=True),
        Method("idk", _idk, declines=True),
        Method("undial", _undial),
        Method("level", _level, retain_weight=4.0, settles=True),
    )
}
