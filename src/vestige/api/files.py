"""Reads the files that several commands share. It imports nothing that is slow to load."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from vestige.agent.tools.entries import ToolFile
from vestige.errors import InputError
from vestige.knowledge.facts import FactFile
from vestige.knowledge.readers import read_facts, read_passages, read_targets
from vestige.knowledge.readers.columns import PARTS
from vestige.knowledge.readers.texts import from_records
from vestige.knowledge.wording import Templates, Wording
from vestige.knowledge.world import WORLD, WORLD_ALIASES
from vestige.runs.cache import digest
from vestige.runs.settings import Settings

FactSource: TypeAlias = str | os.PathLike[str] | Iterable[Sequence[str] | Mapping[str, Any]] | FactFile
"""A file or folder, or a list of (subject, relation, object) triples and of records such as {"text": ...}."""


class Passages(NamedTuple):
    path: Path
    texts: list[str]


def load_facts(source: FactSource, role: str) -> FactFile:
    """A graph, or the facts to teach or probe, may be a tools file. All but a graph may hold questions and passages."""
    if isinstance(source, FactFile):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if role in ("graph", "facts") and path.suffix.lower() == ".toml":
            from vestige.api.tables import graph_of_tables

            return graph_of_tables(path)
        return read_facts(path) if role == "graph" else read_targets(path)
    records = []
    for position, given in enumerate(source):
        parts = list(given) if isinstance(given, tuple | list) else []
        if not isinstance(given, Mapping) and not (
            len(parts) == 3 and all(isinstance(p, str) and p.strip() for p in parts)
        ):
            raise InputError(f"{role}[{position}]: expected (subject, relation, object) as text, not {given!r}")
        records.append(
            (f"item {position + 1}", dict(given if isinstance(given, Mapping) else zip(PARTS, parts, strict=True)))
        )
    if not records:
        raise InputError(f"{role}: there are no facts")
    return from_records(Path(role), records)


def make_wording(settings: Settings, *files: FactFile) -> Wording:
    relations = {name: Templates(given.sentences, given.questions) for name, given in settings.relations.items()}
    unseen = {
        name: Templates(*((text,) if text else () for text in (given.unseen_sentence, given.unseen_question)))
        for name, given in settings.relations.items()
    }
    wording = Wording(relations, settings.aliases, unseen)
    for file in files:
        wording.add_aliases(file.aliases)
        wording.topics |= file.topics
    return wording


def load_passages(path: str | os.PathLike[str] | None) -> Passages | None:
    return None if path is None else Passages(Path(path), read_passages(Path(path).expanduser()))


def content_hash(file: FactFile | Passages | ToolFile) -> str:
    if isinstance(file, ToolFile):
        return file.content_hash()
    if isinstance(file, Passages):
        return digest(file.texts)
    return digest(file.facts, sorted(file.ids.items()), file.aliases, sorted(file.requests.items()), file.topics)


def load_world() -> FactFile:
    world = read_facts(WORLD)
    world.aliases.update({name: list(aliases) for name, aliases in WORLD_ALIASES.items()})
    return world
