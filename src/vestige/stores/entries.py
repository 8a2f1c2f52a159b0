"""Reads a tools file. docs/tools.md describes it."""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from vestige.data.hashing import digest
from vestige.data.readers import read_text
from vestige.errors import InputError
from vestige.runs.settings import Section

ToolSource: TypeAlias = str | os.PathLike[str] | Sequence[Mapping[str, Any] | Callable[..., Any]]
"""A tools file, or a list of its entries and of functions."""

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class Entry(Section):
    name: str
    kind: str
    description: str | None = None

    @model_validator(mode="after")
    def _is_callable_name(self) -> Self:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", self.name):
            raise ValueError("a name has up to 64 letters, digits, - and _, and starts with a letter")
        return self

    def _one_of(self, *names: str) -> Self:
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise ValueError(f"give either {' or '.join(names)}")
        return self


class StoreEntry(Entry):
    graph: Path | None = None
    """Facts from which a store is simulated."""
    distractors: Annotated[NonNegativeInt, Field(le=20)] = 0
    """Look-alikes for each document or row of a simulated store."""


class DocumentsEntry(StoreEntry):
    path: Path | None = None
    results: PositiveInt = 3
    model: str = EMBEDDER

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        return self._one_of("path", "graph")


class DatabaseEntry(StoreEntry):
    url: str | None = None
    table: str | None = None
    tables: tuple[str, ...] = ()
    key: str | None = None
    results: PositiveInt = 10

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        self._one_of("url", "graph")
        if self.kind == "lookup" and self.url is not None and not (self.table and self.key):
            raise ValueError("a lookup needs a table and its key")
        if self.distractors and self.graph is None:
            raise ValueError("distractors need a graph, since nothing is ever written to a database")
        return self


class McpEntry(Entry):
    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    url: str | None = None
    allow: Annotated[tuple[str, ...], Field(min_length=1)]
    env: tuple[str, ...] = ()
    """The environment variables that the command is given."""
    key_variable: str | None = None

    @model_validator(mode="after")
    def _has_server(self) -> Self:
        return self._one_of("command", "url")


class FunctionEntry(Entry):
    function: str | Callable[..., Any]


_KINDS: dict[str, type[Entry]] = {
    "search": DocumentsEntry,
    "retrieve": DocumentsEntry,
    "lookup": DatabaseEntry,
    "sql": DatabaseEntry,
    "mcp": McpEntry,
    "python": FunctionEntry,
}


class ToolFile(NamedTuple):
    path: Path
    folder: Path
    """What the entries' paths are relative to."""
    entries: list[Entry]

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
    entries = []
    for number, table in enumerate(tables, 1):
        if not isinstance(table, Mapping):
            raise InputError(f"{path}, tool {number}: expected a table with a name and a kind, not {table!r}")
        where = f"{path}, tool {table.get('name', number)}"
        if (kind := _KINDS.get(str(table.get("kind")))) is None:
            raise InputError(f"{where}: kind is one of {', '.join(_KINDS)}, not {table.get('kind', 'missing')}")
        try:
            entries.append(kind.model_validate(table))
        except ValidationError as error:
            raise InputError(f"{where}: " + "; ".join(_explain(one, kind) for one in error.errors())) from error
    name, count = Counter(entry.name for entry in entries).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} tools are named '{name}'")
    return ToolFile(path, folder, entries)


def _explain(problem: Mapping[str, Any], kind: type[Entry]) -> str:
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "extra_forbidden":
        nearest = get_close_matches(name, kind.model_fields, n=1)
        return f"there is no setting '{name}'" + (f" (did you mean '{nearest[0]}'?)" if nearest else "")
    if problem["type"] == "missing":
        return f"'{name}' is missing"
    return f"{name}: {problem['msg'].lower()}" if name else str(problem["msg"]).removeprefix("Value error, ")
