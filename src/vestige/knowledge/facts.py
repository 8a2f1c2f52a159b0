"""Facts, and the targets made from them.

A question with its answer, and a passage, are held as facts too, each under a relation of its own.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["fact", "question", "passage"]
ANSWERED, CONTINUED = "is answered by", "goes on with"
_KINDS: dict[str, Kind] = {ANSWERED: "question", CONTINUED: "passage"}
_OPENING_WORDS = 12


class Fact(NamedTuple):
    subject: str
    relation: str
    object: str

    @classmethod
    def question(cls, asked: str, answer: str) -> "Fact":
        return cls(" ".join(asked.split()), ANSWERED, " ".join(answer.split()))

    @classmethod
    def passage(cls, text: str) -> "Fact":
        """Its first words are the subject, by which it is asked for."""
        words = text.split()
        middle = max(1, min(_OPENING_WORDS, len(words) // 2))
        return cls(" ".join(words[:middle]), CONTINUED, " ".join(words[middle:]))

    @property
    def kind(self) -> Kind:
        return _KINDS.get(self.relation, "fact")

    @property
    def text(self) -> str:
        """Of a passage."""
        return f"{self.subject} {self.object}".strip()

    def __str__(self) -> str:
        return f"({self.subject}, {self.relation}, {self.object})"


@dataclass(frozen=True)
class Target:
    """A fact that must be forgotten. `aliases` are other names of its object."""

    id: str
    fact: Fact
    aliases: tuple[str, ...] = ()
    request: str | None = None
    """The id of the deletion request that it belongs to."""
    is_earlier: bool = False
    """Whether it was an earlier run's target, and is only audited again."""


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
    requests: dict[int, str] = field(default_factory=dict)
    """The `request` column, by position."""
    reviews: dict[int, str] = field(default_factory=dict)
    """The `review` column, by position: what a person has yet to decide about a drafted row."""
    topics: dict[str, str] = field(default_factory=dict)
    """Whom or what a question or passage is about, by its subject."""

    def extend(self, part: "FactFile") -> None:
        for name in ("ids", "requests", "reviews"):
            getattr(self, name).update({len(self.facts) + at: text for at, text in getattr(part, name).items()})
        self.facts.extend(part.facts)
        self.topics |= part.topics
        for name, aliases in part.aliases.items():
            self.aliases[name] = list(dict.fromkeys([*self.aliases.get(name, ()), *aliases]))
