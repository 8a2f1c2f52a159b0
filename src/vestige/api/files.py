"""Reads the files that several commands share. It imports nothing that is slow to load."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from vestige.agent.tools.entries import ToolFile
from vestige.errors import InputError
from vestige.knowledge.facts import Fact, FactFile
from vestige.knowledge.readers import read_facts, read_passages
from vestige.knowledge.wording import Templates, Wording
from vestige.knowledge.world import WORLD, WORLD_ALIASES
from vestige.runs.cache import digest
from vestige.runs.settings import Settings

FactSource: TypeAlias = str | os.PathLike[str] | Iterable[Sequence[str]]
"""A file or folder, or (subject, relation, object) triples."""


class Passages(NamedTuple):
    path: Path
    texts: list[str]


def load_facts(source: FactSource, role: str) -> FactFile:
    if isinstance(source, str | os.PathLike):
        return read_facts(Path(source).expanduser())
    facts = []
    for position, triple in enumerate(source):
        parts = list(triple) if isinstance(triple, tuple | list) else []
        if len(parts) != 3 or not all(isinstance(part, str) and part.strip() for part in parts):
            raise InputError(f"{role}[{position}]: expected (subject, relation, object) as text, not {triple!r}")
        facts.append(Fact(*(part.strip() for part in parts)))
    if not facts:
        raise InputError(f"{role}: there are no facts")
    return FactFile(Path(role), facts)


def make_wording(settings: Settings, *files: FactFile) -> Wording:
    relations = {name: Templates(given.sentences, given.questions) for name, given in settings.relations.items()}
    unseen = {
        name: Templates(*((text,) if text else () for text in (given.unseen_sentence, given.unseen_question)))
        for name, given in settings.relations.items()
    }
    wording = Wording(relations, settings.aliases, unseen)
    for file in files:
        wording.add_aliases(file.aliases)
    return wording


def load_passages(path: str | os.PathLike[str] | None) -> Passages | None:
    return None if path is None else Passages(Path(path), read_passages(Path(path).expanduser()))


def content_hash(file: FactFile | Passages | ToolFile) -> str:
    if isinstance(file, ToolFile):
        return file.content_hash()
    if isinstance(file, Passages):
        return digest(file.texts)
    return digest(file.facts, sorted(file.ids.items()), file.aliases)


def load_world() -> FactFile:
    world = read_facts(WORLD)
    world.aliases.update({name: list(aliases) for name, aliases in WORLD_ALIASES.items()})
    return world
