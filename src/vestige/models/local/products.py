"""The large matrix products of a network on a CPU, through oneDNN.

torch multiplies float32 with MKL, which leaves AVX-512 unused on AMD's processors. Without AVX-512, MKL is the faster
on large passes. Which way a product goes never depends on a timing, so that a resumed run rounds as the first one did.
"""

import os
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from vestige.models.local.networks import layers_of

MOST_PACKED_BYTES = 2 << 30
"""A layout is a second copy, so larger networks get none. In float32 it would save only a tenth of a pass."""
_LEAST_WIDTH, _LEAST_SIZE = 16, 8192
_LEAST_HALVED_WIDTH = 128
_KEPT_KERNELS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "64"}
"""oneDNN and torch each keep a kernel for 1,024 shapes, which take 440 MB. Nearly every pass has new shapes."""
_usual = torch.nn.functional.linear


def is_available() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")


def has_fast_halves() -> bool:
    """Whether the processor multiplies bfloat16 itself. On others it is emulated, many times slower."""
    found: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return is_available() and any(found.get(name) for name in ("avx512_bf16", "amx_bf16"))


def by_columns(network: Any) -> None:
    """Stores the layers' matrices as oneDNN reads them, which saves turning each in every pass."""
    for module in (module for layer in layers_of(network) for module in layer.modules()):
        if type(module) is torch.nn.Linear and module.weight.dtype == torch.float32:
            module.weight.data = module.weight.data.T.contiguous().T


class Products:
    """Matrix products for a CPU, which lays weights out once for its bfloat16 kernels."""

    def __init__(self, halves: bool, trains: bool, lays_out: bool) -> None:
        """With `halves`, wide products are rounded to bfloat16. With `trains`, weights with a gradient may change."""
        for name, count in _KEPT_KERNELS.items():
            os.environ.setdefault(name, count)
        self.halves, self._trains = halves, trains
        self._packed: dict[tuple[Any, ...], tuple[Tensor, Tensor]] = {}
        self._room = MOST_PACKED_BYTES if lays_out else 0
        self.owners: dict[int, Products] = {}
        """By address, for weights that another network shares and lays out."""

    def linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """Stands in for torch's function of that name."""
        is_plain = type(weight) in (Tensor, torch.nn.Parameter) and weight.is_cpu and weight.ndim == 2
        is_large = is_plain and min(weight.shape) >= _LEAST_WIDTH and weight.numel() >= _LEAST_SIZE and input.numel()
        if not (is_large and input.dtype == weight.dtype == torch.float32) or torch.is_autocast_enabled("cpu"):
            return _usual(input, weight, bias)
        is_fixed = not (self._trains and (weight._base if weight._base is not None else weight).requires_grad)
        if torch.is_grad_enabled():
            product: Tensor = _Product.apply(input, weight, self, is_fixed)  # type: ignore[no-untyped-call]
        else:
            product = self.times(input, weight, is_fixed)
        return product if bias is None else product + bias

    def times(self, rows: Tensor, weight: Tensor, is_fixed: bool) -> Tensor:
        if self.halves and min(weight.shape) >= _LEAST_HALVED_WIDTH:
            owner = self.owners.get(weight.data_ptr(), self)
            rows, weight = rows.bfloat16(), owner._laid_out(weight) if is_fixed else weight.bfloat16()
        product: Tensor = torch.ops.mkldnn._linear_pointwise.default(rows, weight, None, "none", [], "")
        return product.float()

    def forget(self, weights: Iterable[Tensor]) -> None:
        """The layouts of weights that were changed in place."""
        addresses = {weight.data_ptr() for weight in weights}
        for key in [key for key in self._packed if key[0] in addresses]:
            packed, weight = self._packed.pop(key)
            self._room += weight.numel() * packed.dtype.itemsize

    def _laid_out(self, weight: Tensor) -> Tensor:
        key = weight.data_ptr(), weight.shape, weight.stride()
        if key not in self._packed:
            if self._room < (size := weight.numel() * torch.bfloat16.itemsize):
                return weight.bfloat16()
            self._room -= size
            with torch.inference_mode(False), torch.no_grad():
                packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().bfloat16().contiguous(), 512)
            # While the weight is held, no other can get its address.
            self._packed[key] = packed, weight
        return self._packed[key][0]


class _Product(torch.autograd.Function):
    """A product of `Products`, with its gradients."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, products: Products, is_fixed: bool) -> Tensor:
        context.save_for_backward(rows if context.needs_input_grad[1] else None, weight)
        context.products, context.is_fixed = products, is_fixed
        return products.times(rows, weight, is_fixed)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), [gradient], times = context.saved_tensors, gradients, context.products.times
        of_rows = times(gradient, weight.T, context.is_fixed) if context.needs_input_grad[0] else None
        of_weight = None if rows is None else gradient.flatten(0, -2).T @ rows.flatten(0, -2)
        return of_rows, of_weight, None, None
