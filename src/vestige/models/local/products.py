"""The large matrix products of a network on a CPU, through oneDNN.

torch multiplies float32 with MKL, which leaves AVX-512 unused on AMD's processors. Without AVX-512, MKL is the faster
on large passes. Which way a product goes never depends on a timing, so that a resumed run rounds as the first one did.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor

_LEAST_WIDTH, _LEAST_SIZE = 16, 8192
_LEAST_HALVED_WIDTH, _LEAST_HALVED_ROWS = 128, 64
"""With fewer rows, rounding the weights takes longer than it saves."""
_usual = torch.nn.functional.linear


@cache
def is_available() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def can_halve(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether such weights are float32 on a CPU that multiplies bfloat16 itself. Others emulate it, far more slowly."""
    found: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    has_halves = is_available() and any(found.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return has_halves and (device.type, dtype) == ("cpu", torch.float32)


def by_columns(layer: torch.nn.Module) -> None:
    """Stores its matrices as oneDNN and MKL read them, which saves turning each in every pass."""
    for module in layer.modules():
        if type(module) is torch.nn.Linear and module.weight.dtype == torch.float32:
            module.weight.data = module.weight.data.T.contiguous().T


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, halves: bool = False) -> Tensor:
    """Stands in for torch's function of that name. With `halves`, large products are rounded to bfloat16."""
    is_plain = type(weight) in (Tensor, torch.nn.Parameter) and weight.is_cpu and weight.ndim == 2
    is_large = is_plain and min(weight.shape) >= _LEAST_WIDTH and weight.numel() >= _LEAST_SIZE and input.numel()
    is_full = input.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (is_large and is_full and is_available()):
        return _usual(input, weight, bias)
    found: Tensor = (_Product.apply if torch.is_grad_enabled() else _times)(input, weight, halves)
    return found if bias is None else found + bias


def _times(rows: Tensor, weight: Tensor, halves: bool) -> Tensor:
    if halves and min(weight.shape) >= _LEAST_HALVED_WIDTH and rows.shape[:-1].numel() >= _LEAST_HALVED_ROWS:
        rows, weight = rows.bfloat16(), weight.bfloat16()
    found: Tensor = torch.ops.mkldnn._linear_pointwise.default(rows, weight, None, "none", [], "")
    return found.float()


class _Product(torch.autograd.Function):
    """A product through oneDNN, with its gradients."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, halves: bool) -> Tensor:
        context.save_for_backward(rows if context.needs_input_grad[1] else None, weight)
        context.halves = halves
        return _times(rows, weight, halves)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), [gradient] = context.saved_tensors, gradients
        of_rows = _times(gradient, weight.T, context.halves) if context.needs_input_grad[0] else None
        of_weight = None if rows is None else gradient.flatten(0, -2).T @ rows.flatten(0, -2)
        return of_rows, of_weight, None
