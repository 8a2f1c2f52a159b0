"""What the membership attacks read from a model's own distribution and gradients."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch

from vestige.models.local.engine import Query
from vestige.models.local.memory import is_plain
from vestige.models.local.model import LocalModel
from vestige.training.trainable import recomputed


class Inside(NamedTuple):
    """Of one text."""

    standardised: list[float]
    """Each token's log-probability, in standard deviations from what the model expects there."""
    gradient_norm: float | None
    """The mean over the weights' tensors of the norm of the gradient of the mean token loss."""


def look_inside(model: LocalModel, pairs: Sequence[tuple[str, str]], with_gradients: bool) -> list[Inside]:
    """Each tensor's gradient is let go once it is measured, so this takes no second copy of the weights."""
    copy, norms, found = model.extended(lambda network: network, "inside"), list[float](), []

    def measure(weight: torch.Tensor) -> None:
        norms.append(float(torch.linalg.vector_norm(weight.grad, dtype=torch.float32)))
        weight.grad = None

    engine = copy.engine
    for weight in filter(is_plain, engine.network.parameters()) if with_gradients else ():
        weight.requires_grad_(True).register_post_accumulate_grad_hook(measure)
    for layer in engine.layers():
        layer.forward = partial(recomputed, layer.forward, 0)
    for span in model.text.spans(pairs):
        with copy.running(), engine.tuned():
            rows = engine.padded([Query.of(span)]).log_softmax(-1)
            own = rows[range(len(rows)), span.tokens[span.start :]]
            if with_gradients:
                (-own.mean()).backward()
        found.append(Inside(_standardised(rows.detach(), own.detach()), sum(norms) / len(norms) if norms else None))
        norms.clear()
    return found


def _standardised(rows: torch.Tensor, own: torch.Tensor) -> list[float]:
    weighted = rows.exp() * rows
    mean = weighted.sum(-1)
    variance = ((weighted * rows).sum(-1) - mean.square()).clamp(min=1e-6)
    return ((own - mean) / variance.sqrt()).tolist()
