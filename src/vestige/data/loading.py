"""Loads facts from a file or from a Python list."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from vestige.data.facts import FactFile
from vestige.data.hashing import digest
from vestige.data.readers import read_facts, read_passages, read_targets
from vestige.data.readers.columns import PARTS, plain
from vestige.data.readers.texts import from_records
from vestige.data.world import WORLD, WORLD_ALIASES
from vestige.errors import InputError

FactSource: TypeAlias = str | os.PathLike[str] | Iterable[Sequence[str] | Mapping[str, Any]] | FactFile
"""A file or folder, or a list of (subject, relation, object) triples and of records such as {"text": ...}."""


class RunningText(NamedTuple):
    """The passages of a file or folder, to be trained on whole."""

    path: Path
    texts: list[str]

    def content_hash(self) -> str:
        return digest(self.texts)


def load_facts(source: FactSource, role: str) -> FactFile:
    """`role` is the option's name, for messages. All but a graph may hold questions and passages."""
    if isinstance(source, FactFile):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        return read_facts(path) if role == "graph" else read_targets(path)
    records = []
    for position, given in enumerate(source):
        parts = list(given) if isinstance(given, tuple | list) else []
        if not isinstance(given, Mapping) and not (
            len(parts) == 3 and all(isinstance(p, str) and p.strip() for p in parts)
        ):
            raise InputError(f"{role}[{position}]: expected (subject, relation, object) as text, not {given!r}")
        fields = given.items() if isinstance(given, Mapping) else zip(PARTS, parts, strict=True)
        records.append((f"item {position + 1}", {plain(str(name)): value for name, value in fields}))
    if not records:
        raise InputError(f"{role}: there are no facts")
    return from_records(Path(role), records)


def load_passages(path: str | os.PathLike[str] | None) -> RunningText | None:
    return None if path is None else RunningText(Path(path), read_passages(Path(path).expanduser()))


def load_world() -> FactFile:
    world = read_facts(WORLD)
    world.aliases.update({name: list(aliases) for name, aliases in WORLD_ALIASES.items()})
    return world
