"""What makes a pass on a CPU faster, with the same results up to rounding."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

import torch
from transformers.pytorch_utils import Conv1D

from vestige.models.local.attention import attention
from vestige.models.local.products import linear

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _RETURNED_FROM = -1, -3, 1 << 18
_WHEN_KEPT = {_TRIM_THRESHOLD: 1 << 30, _MMAP_THRESHOLD: 32 << 20}
"""Logits are given back even then, as the hole that they leave seldom fits the next."""
_KEPT_KERNELS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "64"}
"""oneDNN and torch each keep a kernel for 1,024 shapes, which take 440 MB. Nearly every pass has new shapes."""
_GROUPED = "TRANSFORMERS_SDPA_FORCE_GQA"
"""With a mask, transformers copies the keys for every head, for the sake of GPU kernels. A CPU needs no copy."""


@contextmanager
def tuned_for_cpu(halves: bool) -> Iterator[None]:
    """With `halves`, large products are rounded to bfloat16."""
    functions = torch.nn.functional
    with ExitStack() as stack:
        for name, value in {_GROUPED: "1", **_KEPT_KERNELS}.items():
            if name not in os.environ:
                os.environ[name] = value
                stack.callback(os.environ.pop, name, None)
        stack.enter_context(replaced(functions, "scaled_dot_product_attention", attention))
        times = partial(linear, halves=halves)
        stack.enter_context(replaced(functions, "linear", times))
        stack.enter_context(replaced(Conv1D, "forward", lambda own, rows: times(rows, own.weight.T, own.bias)))
        yield


@contextmanager
def replaced(owner: object, name: str, new: object) -> Iterator[None]:
    """The network itself is left alone, since it may be the user's."""
    old = getattr(owner, name)
    setattr(owner, name, new)
    try:
        yield
    finally:
        setattr(owner, name, old)


def return_freed_memory() -> None:
    """Passes of many lengths leave holes in the memory that is kept, which add up to gigabytes over a training."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@lru_cache(maxsize=1)
def keep_freed_memory(is_kept: bool) -> None:
    """glibc hands each large tensor back to the system when it is freed, and every layer then faults it in again.

    That slows a small model. Beside a large one's products it costs little, and the holes would take gigabytes.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in _WHEN_KEPT.items():
            ctypes.CDLL(None).mallopt(parameter, size if is_kept else _RETURNED_FROM)
