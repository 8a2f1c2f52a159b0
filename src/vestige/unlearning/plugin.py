"""Finds the method that a user names: a built-in one, FILE.py:FUNCTION, or a callable."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from vestige.data.hashing import digest
from vestige.errors import InputError, VestigeError
from vestige.runs.plugins import described, load_plugin
from vestige.unlearning.batch import Batch
from vestige.unlearning.methods import METHODS, Context, Method

_DEEPEST = 3


def find_method(given: str | Callable[[Batch], torch.Tensor]) -> tuple[Method, str]:
    """The method, and a text that changes with its code, so that a run is not resumed with another loss."""
    if callable(given):
        name = getattr(given.func if isinstance(given, partial) else given, "__name__", type(given).__name__)
        return _wrapped(name, given), f"{name} {digest(_identity(given))}"
    if given in METHODS:
        return METHODS[given], given
    file, _, name = str(given).rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"method: choose from {', '.join(METHODS)}, or give FILE.py:FUNCTION, not {given}")
    path = Path(file).expanduser()
    function = load_plugin(path, name, "method")
    return _wrapped(f"{path.name}:{name}", function), f"{name} {digest(path.read_bytes().hex())}"


def _identity(value: object, depth: int = 0) -> str:
    """Of a callable: its source, and the numbers, texts and functions that it was given or has captured."""
    if isinstance(value, int | float | str | None):
        return repr(value)
    if depth > _DEEPEST or not callable(value):
        return type(value).__name__
    if isinstance(value, partial):
        parts = [value.func, *value.args, *chain(*sorted(value.keywords.items()))]
    elif inspect.isfunction(value):
        parts = [*(value.__defaults__ or ()), *inspect.getclosurevars(value).nonlocals.values()]
    else:
        parts = list(getattr(value, "__dict__", {}).values())
    with suppress(OSError, TypeError):
        parts.append(inspect.getsource(value if inspect.isroutine(value) else type(value)))
    return " ".join(_identity(part, depth + 1) for part in parts)


def _wrapped(name: str, function: Callable[[Batch], Any]) -> Method:
    def loss(batch: Batch, _: Context) -> torch.Tensor:
        try:
            value = function(batch)
        except VestigeError:
            raise
        except Exception as error:  # It is the user's code.
            file = getattr(getattr(function, "__code__", None), "co_filename", "")
            raise InputError(f"the method {name} failed: {described(error, file)}") from error
        if not isinstance(value, torch.Tensor) or value.numel() != 1 or not value.requires_grad:
            raise InputError(f"the method {name} must return one number, as a tensor computed from batch.forget")
        return value.reshape(())

    return Method(name, loss, is_own=True)
