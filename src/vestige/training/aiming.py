"""Aims an adapter, so that it reacts to some tokens and hardly to others.

A LoRA layer adds B A x. Its A is usually random, so a step for one person moves everybody. Here the rows of A are the
directions in which the layer's input is largest at the tokens to be changed, relative to those to be spared: the
leading generalised eigenvectors of their two second moments. A then stays fixed, and only B is trained.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers.pytorch_utils import Conv1D

from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.models.local.networks import base_of, layers_of
from vestige.runs.progress import bar
from vestige.training.lora import linear_layers
from vestige.training.places import Place, Places

_A_PASS, _RIDGE, _DEPTH = 512, 0.03, 0.7
_PLACES_A_DIRECTION, _WIDTH_A_DIRECTION = 12, 12
"""With more directions than these allow, the last are ones in which the spared tokens lie as well."""
_GAINS = (105.0, 35.0)
"""For names and for the rest: the length of A x, over all the layers, in units of a layer's usual output."""


class _Stored(NamedTuple):
    """Where a layer's input lies in a file, with a row a token."""

    start: int
    shape: tuple[int, ...]

    @classmethod
    def write(cls, rows: Tensor, file: IO[bytes]) -> "_Stored":
        place = cls(file.tell(), rows.shape)
        file.write(rows.to("cpu", torch.bfloat16).contiguous().view(torch.uint8).numpy().tobytes())
        return place

    def read(self, file: IO[bytes]) -> Tensor:
        file.seek(self.start)
        numbers = np.frombuffer(file.read(2 * math.prod(self.shape)), np.int16)
        return torch.tensor(numbers).view(torch.bfloat16).reshape(self.shape)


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
def aimed(model: LocalModel, layers: Collection[str], places: Places, room: int) -> dict[str, Tensor]:
    """Up to `room` rows of A for each of the named layers, but for those that these tokens never pass through."""
    ranks = [math.ceil(len(group) / _PLACES_A_DIRECTION) for group in (places.names, places.rest)]
    ranks = [round(rank * min(1, room / max(1, sum(ranks)))) for rank in ranks]
    found, device = dict[str, Tensor](), model.engine.network.device
    # All the layers' inputs together are larger than the model.
    with TemporaryFile() as file:
        with bar(sum(map(len, places)), "tokens") as advance:
            *groups, others = (layer_inputs(model, layers, group, file, advance) for group in places)

        with bar(len(others), "layers") as advance:
            for name, spared in others.items():
                root, parts = whitening(spared.rows(file, device)), []
                for group, rank, gain in zip(groups, ranks, _GAINS, strict=True):
                    if rank := min(rank, math.ceil(len(root) / _WIDTH_A_DIRECTION)) * (name in group):
                        size = torch.cat(group[name].outputs).median() * gain / math.sqrt(len(others) * rank)
                        parts.append((directions(group[name].rows(file, device), root, rank) * size).cpu())
                found |= {name: torch.cat(parts)[:room]} if parts else {}
                advance(1)
    return found


def whitening(spared: Tensor) -> Tensor:
    """The Cholesky root of the second moment, from inputs with a row a token."""
    # Rows are made equally long, or a text's first token, whose input is huge, would outweigh the rest.
    spared, width = normalize(spared), spared.shape[1]
    ridge = _RIDGE / width * torch.eye(width, device=spared.device)
    root: Tensor = torch.linalg.cholesky(spared.T @ spared / len(spared) + ridge)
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


class Seen(NamedTuple):
    """One layer, at some places."""

    inputs: list[_Stored]
    outputs: list[Tensor]
    """The root mean square of each."""

    def rows(self, file: IO[bytes], device: torch.device) -> Tensor:
        return torch.cat([part.read(file) for part in self.inputs]).to(device).float()


def layer_inputs(
    model: LocalModel, layers: Collection[str], places: Sequence[Place], file: IO[bytes], advance: Callable[[int], None]
) -> dict[str, Seen]:
    found: dict[str, Seen] = defaultdict(lambda: Seen([], []))
    base = base_of(model.engine.network)

    def keep(name: str, rows: tuple[list[int], list[int]], _: Any, given: tuple[Tensor, ...], output: Tensor) -> None:
        # Some families hand their MLP the whole batch as one flat list.
        fed, put_out = (one.reshape(max(rows[0]) + 1, -1, one.shape[-1])[rows] for one in (given[0], output))
        found[name].inputs.append(_Stored.write(fed, file))
        found[name].outputs.append(put_out.float().square().mean(-1).sqrt())

    for start in range(0, len(places), _A_PASS):
        queries = _joined(places[start : start + _A_PASS])
        with ExitStack() as stack, model.running():
            rows = model.engine.places(queries)
            for name in layers:
                stack.enter_context(base.get_submodule(name).register_forward_hook(partial(keep, name, rows)))
            # Only the layers' inputs are wanted, so logits are asked for at as few places as can be.
            model.engine.distributions([Query(query.tokens, query.reads[:1]) for query in queries])
        advance(sum(len(query.reads) for query in queries))
    return dict(found)


def _joined(places: Sequence[Place]) -> list[Query]:
    """Sorted places, as few queries: one that starts another is read on the way."""
    reads: dict[Place, list[tuple[int, int]]] = {}
    whole: Place = ()
    for place in reversed(places):
        whole = whole if whole[: len(place)] == place else place
        reads.setdefault(whole, []).append((len(place) - 1, 0))
    return [Query(*one) for one in reads.items()]
