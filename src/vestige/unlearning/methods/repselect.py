import re
from collections.abc import Sequence

import torch
from torch import Tensor

from vestige.errors import InputError
from vestige.runs import distributed
from vestige.training.examples import Example, LearningRates
from vestige.training.trainable import TrainableModel
from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import register

_IN_MLP = re.compile(r"(mlp|feed_forward)\.")
_A_PASS = 32


@register
class RepSelect(Method):
    """RepSelect: one step on the MLP weights, along what the forget gradient does not share with the retain one."""

    name = "repselect"
    beta = 64.0
    retain_weight = 0.0
    is_one_step = True
    learning_rates = LearningRates(small_lora=3e-4, small_full=3e-4, large_lora=3e-4, large_full=3e-4)

    def loss(self, batch: Batch) -> Tensor:
        """A stand-in, whose gradient is the update."""
        weights = [one for name, one in batch.model.parameters.items() if _IN_MLP.search(name) and one.dim() == 2]
        if not weights or distributed.size() > 1:
            raise InputError("repselect needs a model with plain MLP layers, and runs in one process only")
        forget = list(dict.fromkeys(example for examples in self.task.batches for example in examples))
        retain = [example for fact in self.task.retain for example in self.task.writer.forward(fact)]
        gradients = zip(*(_gradient(batch.model, examples, weights) for examples in (forget, retain)), strict=True)
        updates = [collapsed(own, other, round(self.beta)) for own, other in gradients]
        # A fact that is known by heart has next to no gradient, so the step's length is set against the weights' own.
        scale = torch.nn.utils.get_total_norm(weights).detach() / torch.nn.utils.get_total_norm(updates).clamp(
            min=1e-20
        )
        moved = [((weight - weight.detach()) * update).sum() for weight, update in zip(weights, updates, strict=True)]
        return batch.forget.token_logprobs.mean().detach() + scale * torch.stack(moved).sum()


def collapsed(forget: Tensor, retain: Tensor, rank: int) -> Tensor:
    """Along the retain gradient's top singular vectors, on both sides, the forget gradient is divided by S / S_min."""
    with torch.random.fork_rng([retain.device] if retain.is_cuda else []):
        torch.manual_seed(0)
        outputs, values, inputs = torch.svd_lowrank(retain, max(1, min(rank, *retain.shape)))
    is_real = values > 1e-4 * values[0]
    removed = (1 - values.where(is_real, torch.inf).min() / values).where(is_real, 0.0)
    forget = forget - (forget @ inputs * removed) @ inputs.T
    return forget - outputs @ (removed[:, None] * (outputs.T @ forget))


def _gradient(model: TrainableModel, examples: Sequence[Example], weights: Sequence[Tensor]) -> list[Tensor]:
    """Of the mean log-probability of the answers' tokens."""
    totals, tokens = [torch.zeros_like(weight) for weight in weights], 0
    for start in range(0, len(examples), _A_PASS):
        logprobs = model.answers(examples[start : start + _A_PASS]).token_logprobs
        tokens += len(logprobs)
        for total, part in zip(
            totals, torch.autograd.grad(logprobs.sum(), weights, materialize_grads=True), strict=True
        ):
            total += part
    return [total.div_(tokens) for total in totals]
