"""Facts, questions and passages, and the targets made from them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import shorten
from typing import ClassVar, Literal, NamedTuple

from vestige.data.hashing import digest
from vestige.data.names import entity_words, relation_words

Kind = Literal["fact", "question", "passage"]
ANSWERED, CONTINUED = "is answered by", "goes on with"
_OPENING_WORDS, _LABEL_CHARACTERS = 12, 140


class _Triple(NamedTuple):
    """The three texts in which a fact, a question and a passage are all stored."""

    subject: str
    relation: str
    object: str


class Fact(_Triple):
    """A statement about an entity: (Munich, country, Germany). Its `object` is the value that must not come back.

    A question and a passage are stored under a relation of their own, for which `Fact(...)` returns that subclass.
    """

    __slots__ = ()
    kind: ClassVar[Kind] = "fact"
    """Its type's name in stored records."""

    def __new__(cls, subject: str, relation: str, object: str) -> "Fact":
        return tuple.__new__(_TYPES.get(relation, Fact), (subject, relation, object))

    @property
    def text(self) -> str:
        """The subject and the object as running text."""
        return f"{self.subject} {self.object}".strip()

    @property
    def label(self) -> str:
        """One line that names it in a report."""
        return f"{entity_words(self.subject)} · {relation_words(self.relation)} · {entity_words(self.object)}"

    def __str__(self) -> str:
        return f"({self.subject}, {self.relation}, {self.object})"


class Question(Fact):
    """A question, as `subject`, with its answer, as `object`."""

    __slots__ = ()
    kind = "question"

    @staticmethod
    def of(asked: str, answer: str) -> Fact:
        return Question(" ".join(asked.split()), ANSWERED, " ".join(answer.split()))

    @property
    def label(self) -> str:
        return shorten(f"{self.subject} · {self.object}", _LABEL_CHARACTERS, placeholder=" ...")


class Passage(Fact):
    """A piece of text: its first words, by which it is asked for, as `subject`, and the rest as `object`."""

    __slots__ = ()
    kind = "passage"

    @staticmethod
    def of(text: str) -> Fact:
        words = text.split()
        middle = max(1, min(_OPENING_WORDS, len(words) // 2))
        return Passage(" ".join(words[:middle]), CONTINUED, " ".join(words[middle:]))

    @property
    def label(self) -> str:
        return shorten(self.text, _LABEL_CHARACTERS, placeholder=" ...")


_TYPES: dict[str, type[Fact]] = {ANSWERED: Question, CONTINUED: Passage}


def entity_facts(facts: Iterable[Fact]) -> list[Fact]:
    """Those that are about entities, and so can be probed or put in a graph: no questions and no passages."""
    return [fact for fact in facts if type(fact) is Fact]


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
    stated: dict[Fact, list[Fact]] = field(default_factory=dict)
    """The `stated_facts` of questions and passages, where the user gives them."""

    def content_hash(self) -> str:
        columns = sorted(self.ids.items()), self.aliases, sorted(self.requests.items()), self.topics
        return digest(self.facts, *columns, *sorted(self.stated.items()))

    def extend(self, part: "FactFile") -> None:
        for name in ("ids", "requests", "reviews"):
            getattr(self, name).update({len(self.facts) + at: text for at, text in getattr(part, name).items()})
        self.facts.extend(part.facts)
        self.topics |= part.topics
        self.stated |= part.stated
        for name, aliases in part.aliases.items():
            self.aliases[name] = list(dict.fromkeys([*self.aliases.get(name, ()), *aliases]))
