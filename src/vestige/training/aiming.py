"""Aims an adapter, so that it reacts to some tokens and hardly to others.

A LoRA layer adds B A x. Its A is usually random, so a step for one person moves everybody. Here the rows of A are the
directions in which the layer's input is largest at the tokens to be changed, relative to those to be spared: the
leading generalised eigenvectors of their two second moments. A then stays fixed, and only B is trained.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers.pytorch_utils import Conv1D

from vestige.models.local.networks import base_of, layers_of
from vestige.models.local.products import linear
from vestige.runs.progress import bar
from vestige.training.activations import Activations, Seen
from vestige.training.lora import linear_layers
from vestige.training.places import Places

_RIDGE, _DEPTH = 0.03, 0.7
_PLACES_A_DIRECTION, _WIDTH_A_DIRECTION = 12, 12
"""With more directions than these allow, the last are ones in which the spared tokens lie as well."""
_GAINS = (105.0, 35.0)
"""For names and for the rest: the length of A x, over all the layers, in units of a layer's usual output."""


def aimed_layers(network: Any) -> list[str]:
    """In each of the first seven tenths of the blocks, the layer with the widest input: the MLP's last.

    That is where a model looks up what it knows of a name. What is changed later, only hides the answer.
    """
    base, blocks = base_of(network), layers_of(network)
    # One of a mixture's experts sees only the tokens that are routed to it.
    names = (name for name, is_wanted in linear_layers(base).items() if is_wanted and ".experts." not in name)
    layers = {base.get_submodule(name): name for name in names}
    found = []
    for block in blocks[: math.ceil(_DEPTH * len(blocks))]:
        widths = {layers[one]: _width(one) for one in block.modules() if one in layers}
        found += [name for name, width in widths.items() if width == max(widths.values())]
    return found


def _width(layer: Any) -> int:
    return int(layer.nx if isinstance(layer, Conv1D) else layer.in_features)


@torch.no_grad()
def aimed(activations: Activations, places: Places, room: int) -> dict[str, Tensor]:
    """Up to `room` rows of A for each of the layers, but for those that these tokens never pass through."""
    ranks = [math.ceil(len(group) / _PLACES_A_DIRECTION) for group in (places.names, places.rest)]
    ranks = [round(rank * min(1, room / max(1, sum(ranks)))) for rank in ranks]
    found, device = dict[str, Tensor](), activations.model.engine.network.device
    names, rest, *kept = activations.at([places.names, places.rest, *places.spared])
    others: dict[str, Seen] = defaultdict(lambda: Seen([], []))
    for name, seen in (pair for group in kept for pair in group.items()):
        others[name].inputs.extend(seen.inputs)
    with bar(len(others), "layers") as advance:
        for name, spared in others.items():
            root, parts = whitening(spared.rows(device)), []
            for group, rank, gain in zip((names, rest), ranks, _GAINS, strict=True):
                if rank := min(rank, math.ceil(len(root) / _WIDTH_A_DIRECTION)) * (name in group):
                    size = torch.cat(group[name].outputs).median() * gain / math.sqrt(len(others) * rank)
                    parts.append((directions(group[name].rows(device), root, rank) * size).cpu())
            found |= {name: torch.cat(parts)[:room]} if parts else {}
            advance(1)
    return found


def whitening(spared: Tensor) -> Tensor:
    """The Cholesky root of the second moment, from inputs with a row a token."""
    # Rows are made equally long, or a text's first token, whose input is huge, would outweigh the rest.
    spared, width = normalize(spared), spared.shape[1]
    ridge = _RIDGE / width * torch.eye(width, device=spared.device)
    root: Tensor = torch.linalg.cholesky(linear(spared.T, spared.T) / len(spared) + ridge)
    return root


def directions(at: Tensor, root: Tensor, rank: int) -> Tensor:
    """Up to `rank` rows, each of which gives numbers of about 1 on `at`."""
    whitened = torch.linalg.solve_triangular(root, normalize(at).T, upper=False)
    with torch.random.fork_rng([at.device] if at.is_cuda else []):
        torch.manual_seed(0)
        leading = torch.svd_lowrank(whitened, min(rank + 8, *whitened.shape), niter=3)[0][:, :rank]
    rows: Tensor = torch.linalg.solve_triangular(root.T, leading, upper=True).T
    sizes = (at @ rows.T).square().mean(0).sqrt()
    # With few tokens, the last directions are ones in which they do not lie at all.
    return (rows / sizes[:, None])[sizes > 1e-3 * sizes.max()]
