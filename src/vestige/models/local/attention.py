"""Attention over a packed tree on a CPU. Most of its mask is empty, so each run of nodes is given only the keys that
it sees."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

_RUN, _WORTH_IT, _LONG_STEM = 32, 0.6, 48
_SHORT_RUN, _KEYS_A_NODE = 8, 8
"""In generation, a pass has few nodes for its keys, and those of a run have next to none in common."""
# Unlike the public function, it gives the logarithm of each softmax's divisor, though with no gradient.
# Older releases read past the keys where heads share them.
_flash = getattr(torch, "_scaled_dot_product_flash_attention_for_cpu", None) if torch.__version__ >= "2.11" else None


class Blocks(NamedTuple):
    """An attention mask in runs of nodes, each with only the keys that it sees."""

    stem: int
    """How many keys at the start every node sees. They need no mask, and are not copied for each run."""
    keys: torch.Tensor
    """For each run of nodes in turn, the other keys that any of them sees, padded to one width."""
    mask: torch.Tensor

    @classmethod
    def of(cls, sees: NDArray[np.bool_], dtype: torch.dtype) -> "Blocks | None":
        """None where the whole mask costs little more."""
        stem = int(np.argmin(np.append(sees[:, :-1].all(axis=0), False)))
        if (
            stem < _LONG_STEM
            or len(sees) < _RUN
            or _flash is None
            or torch.is_grad_enabled()
            or torch.is_autocast_enabled("cpu")
        ):
            stem = 0
        run = _SHORT_RUN if sees.shape[1] - stem > _KEYS_A_NODE * len(sees) else _RUN
        # The rows that fill up the last run repeat a real one, as a row that sees nothing would give no number.
        runs = np.pad(sees[:, stem:], ((0, -len(sees) % run), (0, 0)), mode="edge")
        runs = runs.reshape(-1, run, runs.shape[1])
        seen = runs.any(axis=1)
        width = int(seen.sum(axis=1).max())
        if width * len(runs) * run > _WORTH_IT * sees.size:
            return None
        keys = np.argsort(~seen, axis=1, kind="stable")[:, :width]
        hidden = torch.as_tensor(~np.take_along_axis(runs, keys[:, None, :], axis=2))[:, None]
        mask = torch.zeros(hidden.shape, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)
        return cls(stem, torch.as_tensor(stem + keys.reshape(-1)), mask)

    def attend(self, query: torch.Tensor, *keyed: torch.Tensor, **options: Any) -> torch.Tensor:
        runs, length = len(self.mask), query.shape[2]
        rows = query[0].transpose(0, 1)
        if spare := runs * self.mask.shape[2] - length:
            rows = torch.nn.functional.pad(rows, (0, 0, 0, 0, 0, spare))
        seen = (one[0].transpose(0, 1).index_select(0, self.keys) for one in keyed)
        parts = (one.unflatten(0, (runs, -1)).transpose(1, 2) for one in (rows, *seen))

        def joined(found: torch.Tensor) -> torch.Tensor:
            return found.transpose(1, 2).flatten(0, 1)[None, :length].transpose(1, 2)

        if not self.stem:
            return joined(_usual(*parts, **{**options, "attn_mask": self.mask}))
        assert _flash is not None
        own, own_total = map(joined, _flash(*parts, attn_mask=self.mask, scale=options.get("scale")))
        shared, total = _flash(query, *(one[:, :, : self.stem] for one in keyed), scale=options.get("scale"))
        return own.lerp_(shared, (total - own_total).sigmoid_()[..., None].to(own.dtype))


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
    if blocks.stem and len({one.shape[-1] for one in tensors}) > 1:
        return _usual(*tensors, **options)
    return blocks.attend(*tensors, **options)
