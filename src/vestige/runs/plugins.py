"""Loads a user's function, named as FILE.py:FUNCTION."""

import sys
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from vestige.errors import InputError


def load_function(path: Path, name: str, role: str) -> Callable[..., Any]:
    if not path.is_file():
        raise InputError(f"{role}: there is no file {path}")
    spec = spec_from_file_location(f"vestige_plugin_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # It is the user's code.
        raise InputError(f"{role}: {path} cannot be imported: {described(error, str(path))}") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"{role}: {path} has no function named '{name}'")
    return function


def described(error: Exception, file: str) -> str:
    """An error of the user's code, with its line in their file."""
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).name == Path(file).name
    ]
    return f"{type(error).__name__}: {error}" + (f" (line {frames[-1].lineno})" if frames else "")
