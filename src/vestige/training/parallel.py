"""Training on several processes.

Each runs the model on its share of a batch. The outputs are then joined, and each computes the loss of the whole
batch, with gradients through its own rows only. So any loss gives what it gives in one process.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from vestige.runs import distributed


def joined(mine: torch.Tensor) -> torch.Tensor:
    """Every process's rows, in order."""
    if distributed.size() == 1 or not mine.shape[1]:
        return mine
    from accelerate.utils import gather, pad_across_processes

    counts = gather(torch.tensor([len(mine)], device=mine.device)).tolist()
    padded = gather(pad_across_processes(mine.detach())).chunk(distributed.size())
    parts = [part[:count] for part, count in zip(padded, counts, strict=True)]
    parts[distributed.rank()] = mine
    return torch.cat(parts)


def spent(parts: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Parts of a loss, whose gradient has been added to the weights'. What it was worked out from is freed."""
    if live := [part for part in parts.values() if part.requires_grad]:
        # FSDP averages the processes' gradients.
        (torch.stack(live).sum() * (distributed.size() if distributed.shards_weights() else 1)).backward()
    return {name: part.detach() for name, part in parts.items()}


def sum_gradients(weights: Sequence[torch.Tensor]) -> None:
    """Leave the sum of all processes' gradients on the weights."""
    if distributed.size() > 1 and not distributed.shards_weights():
        sums = [torch.distributed.all_reduce(w.grad, async_op=True) for w in weights if w.grad is not None]
        for pending in filter(None, sums):
            pending.wait()


def shard(network: Any, layers: Sequence[torch.nn.Module]) -> None:
    """Split each weight, with its gradient and optimiser state, over the processes."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh(distributed.device().type, (distributed.size(),))
    for module in (*layers, network):
        fully_shard(module, mesh=mesh, reshard_after_forward=True)


def whole(tensor: Any) -> torch.Tensor:
    """A copy in main memory. Every process must ask for a sharded tensor together."""
    gathered: torch.Tensor = tensor.detach().full_tensor() if hasattr(tensor, "full_tensor") else tensor.detach()
    return gathered.to("cpu", copy=True)


def laid_out(value: torch.Tensor, like: Any) -> torch.Tensor:
    """The inverse of `whole`."""
    if not hasattr(like, "full_tensor") or not value.dim():
        return value.to(like.device, copy=True)
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(value.to(like.device), like.device_mesh, like.placements)
