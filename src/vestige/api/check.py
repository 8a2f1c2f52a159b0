"""`vestige.check`. It imports little, so that it answers at once."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vestige.data.facts import Fact
from vestige.data.readers import read_targets
from vestige.data.wording import Templates, Wording
from vestige.errors import InputError

if TYPE_CHECKING:
    from vestige.runs.config import ConfigSource


@dataclass(frozen=True)
class CheckResult:
    facts: list[Fact]
    """In file order, with their names as written."""
    notes: list[str]
    """How the file was understood."""
    relations: dict[str, int]
    sentences: dict[str, str]
    """For each relation, its first fact in the words that a model would be shown."""


def check(file: str | os.PathLike[str] | None = None, *, config: "ConfigSource" = None) -> CheckResult:
    """Read a facts or graph file, with no model.

    >>> vestige.check("forget.csv").sentences
    {'country': 'Munich is located in the country of Germany.'}
    """
    wording = Wording()
    if config is not None:
        from vestige.runs.config import load_config

        given = load_config(config, file=file)
        file = given.file
        wording = Wording({name: Templates(w.sentences, w.questions) for name, w in given.settings.relations.items()})
    if file is None:
        raise InputError("name a file to check")
    path = Path(file).expanduser()
    if path.suffix.lower() == ".toml":
        from vestige.stores.graph import graph_of_tables

        read = graph_of_tables(path)
    else:
        read = read_targets(path)
    if read.reviews:
        read.notes.append(f"{len(read.reviews)} row(s) are still to be reviewed: see the to_review column")
    firsts = {fact.relation: fact for fact in reversed(read.facts)}
    counts = dict(Counter(fact.relation for fact in read.facts).most_common())
    return CheckResult(read.facts, read.notes, counts, {name: wording.sentence(*firsts[name]) for name in counts})
