"""Reads a tools file. docs/tools.md describes it."""

import os
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from vestige.data.hashing import digest
from vestige.data.readers import read_text
from vestige.errors import InputError
from vestige.runs.plugins import split_plugin
from vestige.stores.base import STORES, Store, StoreEntry

ToolSource: TypeAlias = str | os.PathLike[str] | Sequence[Mapping[str, Any] | Callable[..., Any]]
"""A tools file, or a list of its entries and of functions."""


class ToolFile(NamedTuple):
    """The checked entries of a tools file."""

    path: Path
    folder: Path
    """What the entries' paths are relative to."""
    entries: list[StoreEntry]
    kinds: dict[str, type[Store]]
    """By the name of the entry."""

    def content_hash(self) -> str:
        """Of the entries. Files may move, and what the stores hold is read anew on each run."""

        def shown(value: Any) -> str:
            return value.name if isinstance(value, Path) else getattr(value, "__qualname__", str(value))

        return digest([{name: shown(value) for name, value in entry} for entry in self.entries])


def load_tools(source: ToolSource) -> ToolFile:
    if not isinstance(source, str | os.PathLike):
        given = [source] if callable(source) or isinstance(source, Mapping) else source
        return _checked(Path("tools"), Path(), list(map(_as_entry, given)))
    path = Path(source).expanduser()
    try:
        content = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    if strays := sorted(set(content) - {"tool"}):
        raise InputError(f"{path}: '{strays[0]}' is not expected here. Each tool is a [[tool]] table.")
    tables = content.get("tool", [])
    return _checked(path, path.parent, tables if isinstance(tables, list) else [tables])


def _as_entry(given: Any) -> Any:
    if not callable(given):
        return given
    return {"name": getattr(given, "__name__", "").strip("<>") or "tool", "kind": "python", "function": given}


def _checked(path: Path, folder: Path, tables: Sequence[Any]) -> ToolFile:
    if not tables:
        raise InputError(f"{path}: there are no tools in it. Each is a [[tool]] table with a name and a kind.")
    entries, kinds = [], {}
    for number, table in enumerate(tables, 1):
        if not isinstance(table, Mapping):
            raise InputError(f"{path}, tool {number}: expected a table with a name and a kind")
        where = f"{path}, tool {table.get('name', number)}"
        if "kind" not in table:
            raise InputError(f"{where}: 'kind' is missing. Choose from {', '.join(STORES.all())}.")
        try:
            kind = _kind(str(table["kind"]), folder)
            entries.append(kind.Entry.model_validate(table))
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        except ValidationError as error:  # Its own text quotes the values, which may hold a password.
            raise InputError(f"{where}: " + "; ".join(_explain(one, kind.Entry) for one in error.errors())) from None
        kinds[entries[-1].name] = kind
    name, count = Counter(entry.name for entry in entries).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} tools are named '{name}'")
    return ToolFile(path, folder, entries, kinds)


def _kind(name: str, folder: Path) -> type[Store]:
    place = split_plugin(name)
    kind = STORES.find(name if place is None else f"{folder / place[0]}:{place[1]}")
    if not (isinstance(kind, type) and issubclass(kind, Store)):
        raise InputError(f"kind: {name} is not a subclass of vestige.Store")
    if not (isinstance(kind.Entry, type) and issubclass(kind.Entry, StoreEntry)):
        raise InputError(f"kind: the Entry of {name} is not a subclass of vestige.StoreEntry")
    return kind


def _explain(problem: Mapping[str, Any], kind: type[StoreEntry]) -> str:
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden":
        nearest = get_close_matches(name, kind.model_fields, n=1)
        return f"there is no setting '{name}'" + (f" (did you mean '{nearest[0]}'?)" if nearest else "")
    if problem["type"] == "missing":
        return f"'{name}' is missing"
    return f"{name}: {problem['msg'].lower()}" if name else str(problem["msg"]).removeprefix("Value error, ")
