"""Finds the method that a user names: a built-in one, FILE.py:FUNCTION, or a callable."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from vestige.errors import InputError, VestigeError
from vestige.runs.cache import digest
from vestige.runs.plugins import described, load_function
from vestige.unlearning.batch import Batch
from vestige.unlearning.methods import METHODS, Context, Method


def find_method(given: str | Callable[[Batch], torch.Tensor]) -> tuple[Method, str]:
    """The method, and a text that changes with its code, so that a run is not resumed with another loss."""
    if callable(given):
        name, source = getattr(given, "__name__", type(given).__name__), ""
        with suppress(OSError, TypeError):
            source = inspect.getsource(given)
        return _wrapped(name, given), f"{name} {digest(source)}"
    if given in METHODS:
        return METHODS[given], given
    file, _, name = str(given).rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"method: choose from {', '.join(METHODS)}, or give FILE.py:FUNCTION, not {given}")
    path = Path(file).expanduser()
    function = load_function(path, name, "method")
    return _wrapped(f"{path.name}:{name}", function), f"{name} {digest(path.read_bytes().hex())}"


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

    return Method(name, loss)
