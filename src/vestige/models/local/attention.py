"""Attention over a packed tree on a CPU. Most of its mask is empty, so each run of nodes is given only the keys that
it sees."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_RUNS, _LONG_STEM = (1, 4, 16, 32), 48
_A_RUN, _A_GATHERED_KEY, _A_KEY = 100, 8, 3
"""What each costs, in products of one node with one key."""
# Unlike the public function, it gives the logarithm of each softmax's divisor, though with no gradient.
_flash: Any = getattr(torch, "_scaled_dot_product_flash_attention_for_cpu", None)
_usual = torch.nn.functional.scaled_dot_product_attention


class Blocks:
    """An attention mask in runs of nodes, each with only the keys that it sees."""

    def __init__(self, sees: NDArray[np.bool_], dtype: torch.dtype) -> None:
        stem = int(np.argmin(np.append(sees[:, :-1].all(axis=0), False)))
        can_join = _flash is not None and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        self.stem = stem if can_join and stem >= _LONG_STEM else 0
        """How many keys at the start every node sees. They need no mask, and are not copied for each run."""
        rest = sees[:, self.stem :]
        cost, runs = min((_in_runs(rest, length) for length in _RUNS), key=lambda one: one[0])
        self.keys: torch.Tensor | None = None
        """For each run in turn, the other keys that any of its nodes sees, padded to one width. None for all."""
        if cost < rest.shape[1] * (len(rest) + _A_KEY):
            seen = runs.any(axis=1)
            keys = np.argsort(~seen, axis=1, kind="stable")[:, : seen.sum(axis=1).max(initial=1)]
            runs, self.keys = np.take_along_axis(runs, keys[:, None, :], axis=2), torch.as_tensor(keys.reshape(-1))
        else:
            self.stem, runs = 0, sees[None]
        hidden = torch.as_tensor(~runs)[:, None]
        self._masks = {1: torch.zeros(hidden.shape, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)}

    def attend(self, query: torch.Tensor, *keyed: torch.Tensor, **options: Any) -> torch.Tensor:
        """Heads that share their keys go as more rows of one head, which makes fewer and larger products."""
        (runs, _, run, _), heads, length = self._masks[1].shape, keyed[0].shape[1], query.shape[2]
        group = query.shape[1] // heads
        if group not in self._masks:
            self._masks[group] = self._masks[1].repeat_interleave(group, 2)
        rows = query[0].unflatten(0, (heads, group)).transpose(1, 2)
        rows = torch.nn.functional.pad(rows, (0, 0, 0, 0, 0, runs * run - length)).flatten(1, 2)
        keys, values = (self._seen(one, runs) for one in keyed)
        parts = rows.unflatten(1, (runs, -1)).transpose(0, 1), keys, values
        if self.stem:
            scale = options.get("scale")
            found, own_total = _flash(*parts, attn_mask=self._masks[group], scale=scale)
            whole = _flash(rows[None], *(one[:, :, : self.stem] for one in keyed), scale=scale)
            shared, total = (one[0].unflatten(1, (runs, -1)).transpose(0, 1) for one in whole)
            found.lerp_(shared, (total - own_total).sigmoid_()[..., None].to(found.dtype))
        else:
            found = _usual(*parts, **{**options, "attn_mask": self._masks[group]})
        by_node: torch.Tensor = found.unflatten(2, (run, group)).transpose(1, 2).reshape(runs * run, heads * group, -1)
        return by_node[None, :length].transpose(1, 2)

    def _seen(self, states: torch.Tensor, runs: int) -> torch.Tensor:
        if self.keys is None:
            return states
        gathered = states[0].transpose(0, 1)[self.stem :].index_select(0, self.keys)
        return gathered.view(runs, -1, *gathered.shape[1:]).transpose(1, 2)


def _in_runs(sees: NDArray[np.bool_], length: int) -> tuple[int, NDArray[np.bool_]]:
    """What runs of that length would cost, and the mask of each."""
    # The rows that fill up the last run repeat a real one, as a row that sees nothing would give no number.
    runs = np.pad(sees, ((0, -len(sees) % length), (0, 0)), mode="edge").reshape(-1, length, sees.shape[1])
    width = int(np.count_nonzero(runs.any(axis=1), axis=1).max())
    return len(runs) * (width * (length + _A_GATHERED_KEY) + _A_RUN), runs


def with_blocks(mask: torch.Tensor, sees: NDArray[np.bool_]) -> torch.Tensor:
    """The mask, marked so that `attention` knows it. An architecture that makes its own from it loses the mark."""
    mask.blocks = Blocks(sees, mask.dtype)  # type: ignore[attr-defined]
    return mask


def attention(*tensors: Any, **options: Any) -> torch.Tensor:
    """Stands in for torch's `scaled_dot_product_attention`."""
    blocks: Blocks | None = getattr(options.get("attn_mask"), "blocks", None)
    if blocks is None or len(tensors) != 3 or options.get("is_causal"):
        return _usual(*tensors, **options)
    if blocks.stem and len({one.shape[-1] for one in tensors}) > 1:
        return _usual(*tensors, **options)
    return blocks.attend(*tensors, **options)
