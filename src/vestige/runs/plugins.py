"""Registries of attacks, matchers, stores, models and methods, and the loading of users' own from FILE.py:NAME."""

import sys
import traceback
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, Generic, TypeVar

from vestige.errors import InputError

Member = TypeVar("Member")


class Registry(Generic[Member]):
    """The members of one interface, by name. Each module of `package` registers its own, so a new one is one file."""

    def __init__(self, role: str, package: str) -> None:
        """`role` is the option that names a member, for messages."""
        self._role, self._package = role, package
        self._members: dict[str, Member] = {}

    def register(self, name: str, member: Member) -> None:
        self._members[name] = member

    def all(self) -> dict[str, Member]:
        for module in iter_modules(import_module(self._package).__path__):
            import_module(f"{self._package}.{module.name}")
        return dict(sorted(self._members.items()))

    def find(self, name: str) -> Member | Any:
        """A registered member, or whatever FILE.py:NAME is, which the caller must check."""
        if (place := split_plugin(name)) is not None:
            return load_plugin(*place, self._role)
        if name not in (members := self.all()):
            names = ", ".join(sorted(members))
            raise InputError(f"{self._role}: choose from {names}, or give FILE.py:NAME, not {name}")
        return members[name]


def split_plugin(text: str) -> tuple[Path, str] | None:
    """The file and the name in FILE.py:NAME. None for any other text."""
    file, _, name = text.rpartition(":")
    return (Path(file).expanduser(), name) if file.endswith(".py") else None


def load_plugin(path: Path, name: str, role: str, *kinds: type) -> Any:
    """A function, a class, or an instance of one of `kinds`."""
    if not path.is_file():
        raise InputError(f"{role}: there is no file {path}")
    spec = spec_from_file_location(f"vestige_plugin_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # It is the user's code.
        raise InputError(f"{role}: {path} cannot be imported: {described(error, str(path))}") from error
    function = getattr(module, name, None)
    if not callable(function) and not isinstance(function, kinds):
        raise InputError(f"{role}: {path} has no function or class named '{name}'")
    return function


def described(error: Exception, file: str) -> str:
    """An error of the user's code, with its line in their file."""
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).name == Path(file).name
    ]
    return f"{type(error).__name__}: {error}" + (f" (line {frames[-1].lineno})" if frames else "")
