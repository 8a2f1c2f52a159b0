"""Two settings that together make a forward pass on a CPU about a quarter faster."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 1 << 30
_GROUPED = "TRANSFORMERS_SDPA_FORCE_GQA"


@contextmanager
def tuned_for_cpu() -> Iterator[None]:
    """With a mask, transformers copies the keys for every head, for the sake of GPU kernels. A CPU needs no copy."""
    _keep_freed_memory()
    ours = _GROUPED not in os.environ
    os.environ.setdefault(_GROUPED, "1")
    try:
        yield
    finally:
        if ours:
            os.environ.pop(_GROUPED, None)


@cache
def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system when it is freed, and every layer then faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, _KEPT_BYTES)
