"""What makes generation on a GPU faster, with the same results up to rounding."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from vestige.models.local.cpu import replaced

_FEW_QUERIES, _MANY_KEYS = 256, 1024

_usual = torch.nn.functional.scaled_dot_product_attention


def tuned_for_gpu() -> AbstractContextManager[None]:
    return replaced(torch.nn.functional, "scaled_dot_product_attention", attention)


def attention(*tensors: Any, **options: Any) -> torch.Tensor:
    """The fused kernels share their work out by query, so a few queries on a long cache leave most of a GPU idle."""
    mask = options.get("attn_mask")
    is_plain = len(tensors) == 3 and not any(map(options.get, ("is_causal", "enable_gqa", "dropout_p")))
    if not is_plain or mask is None or not mask.is_floating_point():
        return _usual(*tensors, **options)
    query, key, value = tensors
    if query.shape[-2] > _FEW_QUERIES or key.shape[-2] < _MANY_KEYS or query.dtype != torch.float32:
        return _usual(*tensors, **options)
    scale = options.get("scale") or query.shape[-1] ** -0.5
    found: torch.Tensor = torch.add(mask, query @ key.mT, alpha=scale).softmax(-1) @ value
    return found
