"""bitsandbytes, which runs 4-bit weights."""

import logging
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

from vestige.models.local.cpu import replaced


@cache
def has_bitsandbytes() -> bool:
    """Call this before peft or transformers imports it: on some CPUs it would run a kernel from the hub."""
    if not find_spec("bitsandbytes"):
        return False

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise PermissionError

    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    with replaced(import_module("kernels"), "get_kernel", refuse):
        import_module("bitsandbytes")
    return True


def keep_layout(network: Any) -> None:
    """On some CPUs a layer would rearrange its weights at its first pass, which breaks a network that shares them."""
    for module in network.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
