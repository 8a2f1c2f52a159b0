"""Attention over a packed tree on a CPU. Most of its mask is empty, so each run of nodes is given only the keys that
it sees."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

_RUN, _WORTH_IT = 32, 0.6


class Blocks(NamedTuple):
    keys: torch.Tensor
    """For each run of nodes in turn, the keys that any of them sees, padded to one width."""
    mask: torch.Tensor

    @classmethod
    def of(cls, sees: NDArray[np.bool_], dtype: torch.dtype) -> "Blocks | None":
        """None where the whole mask costs little more."""
        # The rows that fill up the last run repeat a real one, as a row that sees nothing would give no number.
        runs = np.pad(sees, ((0, -len(sees) % _RUN), (0, 0)), mode="edge").reshape(-1, _RUN, sees.shape[1])
        seen = runs.any(axis=1)
        width = int(seen.sum(axis=1).max())
        if width * len(runs) * _RUN > _WORTH_IT * sees.size:
            return None
        keys = np.argsort(~seen, axis=1, kind="stable")[:, :width]
        hidden = torch.as_tensor(~np.take_along_axis(runs, keys[:, None, :], axis=2))[:, None]
        mask = torch.zeros(hidden.shape, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)
        return cls(torch.as_tensor(keys.reshape(-1)), mask)

    def attend(
        self, usual: Callable[..., torch.Tensor], query: torch.Tensor, *keyed: torch.Tensor, **options: Any
    ) -> torch.Tensor:
        runs, length = len(self.mask), query.shape[2]
        query = query[0].transpose(0, 1)
        if spare := runs * _RUN - length:
            query = torch.nn.functional.pad(query, (0, 0, 0, 0, 0, spare))
        keyed = tuple(one[0].transpose(0, 1).index_select(0, self.keys) for one in keyed)
        parts = (one.unflatten(0, (runs, -1)).transpose(1, 2) for one in (query, *keyed))
        found = usual(*parts, **{**options, "attn_mask": self.mask})
        return found.transpose(1, 2).flatten(0, 1)[None, :length].transpose(1, 2)


_usual = torch.nn.functional.scaled_dot_product_attention


def with_blocks(mask: torch.Tensor, sees: NDArray[np.bool_]) -> torch.Tensor:
    """The mask, marked so that `attention` knows it. An architecture that makes its own from it loses the mark."""
    mask.blocks = Blocks.of(sees, mask.dtype)  # type: ignore[attr-defined]
    return mask


def attention(*tensors: Any, **options: Any) -> torch.Tensor:
    """Stands in for torch's `scaled_dot_product_attention`."""
    blocks: Blocks | None = getattr(options.get("attn_mask"), "blocks", None)
    if blocks is None or len(tensors) != 3 or options.get("is_causal"):
        return _usual(*tensors, **options)
    return blocks.attend(_usual, *tensors, **options)
