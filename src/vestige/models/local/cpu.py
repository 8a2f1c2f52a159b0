"""What makes a pass on a CPU faster, with the same results up to rounding."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 1 << 30
_GROUPED = "TRANSFORMERS_SDPA_FORCE_GQA"
_LEAST_WIDTH = 128
_usual_linear = torch.nn.functional.linear


@contextmanager
def tuned_for_cpu() -> Iterator[None]:
    """With a mask, transformers copies the keys for every head, for the sake of GPU kernels. A CPU needs no copy."""
    _keep_freed_memory()
    ours, linear = _GROUPED not in os.environ, torch.nn.functional.linear
    os.environ.setdefault(_GROUPED, "1")
    if linear is _usual_linear and _prefers_onednn():
        torch.nn.functional.linear = _linear  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.nn.functional.linear = linear
        if ours:
            os.environ.pop(_GROUPED, None)


@cache
def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system when it is freed, and every layer then faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, _KEPT_BYTES)


@cache
def _prefers_onednn() -> bool:
    """torch multiplies float32 with MKL, which runs at half the speed of oneDNN on AMD's processors.

    The choice goes by the maker and not by a timing, so that a resumed run rounds as the first one did.
    """
    maker = str(getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name", ""))
    return "AMD" in maker and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def _linear(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter) and weight.is_cpu and weight.ndim == 2
    suits = is_plain and input.dtype == weight.dtype == torch.float32 and min(weight.shape) >= _LEAST_WIDTH
    if not (suits and input.numel()) or torch.is_autocast_enabled("cpu"):
        return _usual_linear(input, weight, bias)
    if not torch.is_grad_enabled():
        return _times(input, weight, bias)
    product: torch.Tensor = _Product.apply(input, weight)  # type: ignore[no-untyped-call]
    return product if bias is None else product + bias


def _times(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    product: torch.Tensor = torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")
    return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(rows if context.needs_input_grad[1] else None, weight)
        return _times(rows, weight)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        (rows, weight), [gradient] = context.saved_tensors, gradients
        of_rows = _times(gradient, weight.T) if context.needs_input_grad[0] else None
        return of_rows, None if rows is None else _times(gradient.flatten(0, -2).T, rows.flatten(0, -2).T)
