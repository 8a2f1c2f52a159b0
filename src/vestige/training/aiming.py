"""Aims an adapter, so that it reacts to some texts and hardly to others.

A LoRA layer adds B A x. Its A is usually random, so a step for one person moves everybody. Here the rows of A are the
directions in which the layer's input is largest on the texts to be changed, relative to the texts to be spared: the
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

from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.models.local.networks import base_of
from vestige.runs.progress import bar

_A_PASS, _RIDGE = 32, 0.1
_WIDTH_A_DIRECTION = 12
"""With more directions than this allows, the last are ones in which the spared texts lie as well."""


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


@torch.no_grad()
def aimed(
    model: LocalModel, layers: Collection[str], at: Sequence[Query], spared: Sequence[Query], rank: int
) -> dict[str, Tensor]:
    """A for each of the named linear layers, but for those that these texts never pass through."""
    found: dict[str, Tensor] = {}
    by_input: dict[_Stored, Tensor] = {}
    # All the layers' inputs together are larger than the model.
    with TemporaryFile() as file, ExitStack() as stack:
        with bar(len(at) + len(spared), "texts") as advance:
            wanted, others = (_inputs(model, layers, queries, file, advance) for queries in (at, spared))
        names = [name for name in layers if wanted[name] and others[name]]
        advance = stack.enter_context(bar(len(names), "layers"))
        for name in names:
            if (shared := wanted[name][0]) not in by_input:
                both = (torch.cat([part.read(file) for part in side[name]]) for side in (wanted, others))
                ours, theirs = (rows.to(model.engine.network.device).float() for rows in both)
                rows = directions(ours, theirs, min(rank, max(1, ours.shape[1] // _WIDTH_A_DIRECTION))).cpu()
                by_input[shared] = torch.nn.functional.pad(rows, (0, 0, 0, rank - len(rows)))
            found[name] = by_input[shared]
            advance(1)
    return found


def directions(at: Tensor, spared: Tensor, rank: int) -> Tensor:
    """From inputs with a row a token. On `at`, each direction gives numbers of the size of the input's own."""
    width, unit = at.shape[1], partial(torch.nn.functional.normalize, dim=1)
    # Rows are made equally long, or a text's first token, whose input is huge, would outweigh the rest.
    spared = unit(spared)
    root = torch.linalg.cholesky(spared.T @ spared / len(spared) + _RIDGE / width * torch.eye(width, device=at.device))
    whitened = torch.linalg.solve_triangular(root, unit(at).T, upper=False)
    with torch.random.fork_rng([at.device] if at.is_cuda else []):
        torch.manual_seed(0)
        leading = torch.svd_lowrank(whitened, min(rank + 8, *whitened.shape), niter=3)[0][:, :rank]
    rows = torch.linalg.solve_triangular(root.T, leading, upper=True).T
    sizes = (at @ rows.T).square().mean(0).sqrt()[:, None]
    # With few texts, the last directions are ones in which they do not lie at all.
    rows = rows * (sizes > 1e-3 * sizes.max()) / sizes.clamp(min=1e-12) * at.norm(dim=1).median() / width**0.5
    return torch.nn.functional.pad(rows, (0, 0, 0, rank - len(rows)))


def _inputs(
    model: LocalModel,
    layers: Collection[str],
    queries: Sequence[Query],
    file: IO[bytes],
    advance: Callable[[int], None],
) -> dict[str, list[_Stored]]:
    """Layers that read the same input, such as an attention's three projections, get the same places."""
    found: dict[str, list[_Stored]] = defaultdict(list)
    last: list[Any] = [None, None]

    def keep(name: str, _: Any, given: tuple[Tensor, ...]) -> None:
        if given[0] is not last[0]:
            last[:] = given[0], _Stored.write(given[0].flatten(0, -2), file)
        found[name].append(last[1])

    network, ordered = model.engine.network, sorted(queries)
    base = base_of(network)
    with ExitStack() as stack, model.running():
        # A mixture's experts are one tensor and no layer of their own, so their adapter keeps its random A.
        for name, layer in base.named_modules():
            if name in layers and hasattr(layer, "weight"):
                stack.enter_context(layer.register_forward_pre_hook(partial(keep, name)))
        for start in range(0, len(ordered), _A_PASS):
            model.engine.distributions(part := ordered[start : start + _A_PASS])
            advance(len(part))
    return found
