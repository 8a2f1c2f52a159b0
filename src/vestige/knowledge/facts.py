"""Facts, and the targets made from them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Fact(NamedTuple):
    subject: str
    relation: str
    object: str

    def __str__(self) -> str:
        return f"({self.subject}, {self.relation}, {self.object})"


@dataclass(frozen=True)
class Target:
    """A fact that must be forgotten. `aliases` are other names of its object."""

    id: str
    fact: Fact
    aliases: tuple[str, ...] = ()


@dataclass
class FactFile:
    """What was read from a facts or graph file, in file order, repeats kept."""

    path: Path
    facts: list[Fact]
    ids: dict[int, str] = field(default_factory=dict)
    """The `id` column, by position in `facts`."""
    aliases: dict[str, list[str]] = field(default_factory=dict)
    """Other names of entities, from an `aliases` column or from labels."""
    notes: list[str] = field(default_factory=list)
    """How the file was understood: format, encoding, header, what was passed over."""
