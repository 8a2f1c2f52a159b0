"""Finds the method that a user names: a built-in one, FILE.py:NAME, or the function or class itself."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import torch

from vestige.data.hashing import digest
from vestige.errors import InputError, VestigeError
from vestige.runs.plugins import described, split_plugin
from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method
from vestige.unlearning.methods import METHODS

_DEEPEST = 3


def find_method(given: str | Callable[..., Any]) -> tuple[type[Method], str]:
    """The method, and a text that changes with its code, so that a run is not resumed with another loss."""
    if callable(given):
        name = getattr(given.func if isinstance(given, partial) else given, "__name__", type(given).__name__)
        return _users_method(name, given), f"{name} {digest(_identity(given))}"
    found = METHODS.find(str(given))
    if (place := split_plugin(str(given))) is None:
        return found, given
    path, name = place
    return _users_method(f"{path.name}:{name}", found), f"{name} {digest(path.read_bytes().hex())}"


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
        parts.append(inspect.getsource(value if inspect.isroutine(value) or inspect.isclass(value) else type(value)))
    return " ".join(_identity(part, depth + 1) for part in parts)


def _users_method(label: str, given: Callable[..., Any]) -> type[Method]:
    """A user's function or subclass of `Method`, as a method whose faults are reported as theirs."""
    is_class = isinstance(given, type) and issubclass(given, Method)
    base: Any = given if is_class else Method
    function = base.loss if is_class else given

    class UsersMethod(base):  # type: ignore[misc]
        """The user's loss, checked at each step."""

        name = label

        def reads_retain(self) -> bool:
            return True

        def loss(self, batch: Batch) -> torch.Tensor:
            try:
                value = function(self, batch) if is_class else function(batch)
            except VestigeError:
                raise
            except Exception as error:  # It is the user's code.
                file = getattr(getattr(function, "__code__", None), "co_filename", "")
                raise InputError(f"the method {label} failed: {described(error, file)}") from error
            if not isinstance(value, torch.Tensor) or value.numel() != 1 or not value.requires_grad:
                raise InputError(f"the method {label} must return one number, as a tensor computed from batch.forget")
            return value.reshape(())

    return UsersMethod
