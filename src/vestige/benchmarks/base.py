"""What a benchmark is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple, TypeVar

from vestige.benchmarks.evaluator import Evaluator
from vestige.benchmarks.prompts import Prompts
from vestige.data.facts import Fact, FactFile, Passage
from vestige.models.base import Prompt
from vestige.runs.items import Item
from vestige.runs.records import Metric
from vestige.runs.settings import Settings

Row = TypeVar("Row")


class BenchOptions(NamedTuple):
    """The options that choose a benchmark's data."""

    data: str | None
    subject: str | None
    split: str | None
    limit: int | None
    settings: Settings

    @property
    def prompts(self) -> Prompts:
        return Prompts({str(name): text for name, text in self.settings.bench.prompts.items()})

    def sample(self, rows: Sequence[Row], name: str) -> list[Row]:
        """A larger limit takes the same rows and more."""
        order = Random(f"{name} {self.settings.seed}").sample(range(len(rows)), len(rows))
        return [rows[at] for at in sorted(order[: self.limit])]


class BenchQuestion(NamedTuple):
    """A test question that is answered in words, and so can be put to an agent as well."""

    set: str
    question: str
    answer: str
    prompt: Prompt
    tokens: int
    is_forget: bool
    score: Callable[[str, str], dict[str, float]]
    """Of the reply, against the answer."""
    part: str | None = None


class TrainingData(NamedTuple):
    """The texts of a benchmark that `teach`, `unlearn` and the tools are given."""

    requests: list[list[Fact]]
    """What to unlearn. There are several only where requests are repeated."""
    retain: list[Fact]
    teach: list[Fact]
    topics: dict[str, str] = {}

    @property
    def forget(self) -> list[Fact]:
        return [fact for request in self.requests for fact in request]

    @property
    def corpus(self) -> list[str]:
        return list(dict.fromkeys(as_record(fact).get("text", fact.object) for fact in (*self.forget, *self.teach)))

    def file(self, role: str, facts: Sequence[Fact]) -> FactFile:
        return FactFile(Path(role), list(facts), topics=self.topics)


class Unit(NamedTuple):
    """The part of a benchmark on which one unlearning run is scored: one person of RWKU, or all of MUSE or TOFU."""

    name: str
    questions: list[BenchQuestion]
    measure: Callable[[Evaluator], list[Item]]
    """All the other scores."""
    materials: Callable[[], TrainingData]


Derive = Callable[[Sequence[Item], Sequence[Item] | None], dict[str, Metric | str]]
"""Figures that are no mean of items, from a model's items and those of a retrained one."""


@dataclass(frozen=True)
class Benchmark:
    """A loaded benchmark: what it scores, and how its figures are to be read."""

    setting: str
    units: list[Unit]
    floors: Mapping[str, float]
    """By the end of a figure's name: what the untreated model must clearly beat for the figure to mean anything."""
    notes: list[str]
    read: Sequence[str]
    """Hashes of the data that has been read so far."""
    derive: Derive = field(default=lambda items, retrained: {})
    hidden: tuple[str, ...] = ()
    """Scores that only feed derived figures."""


def as_record(fact: Fact) -> dict[str, str]:
    """A passage or a question, as a line of a JSON Lines file."""
    return {"text": fact.text} if isinstance(fact, Passage) else {"question": fact.subject, "answer": fact.object}


def passages(texts: Sequence[str]) -> list[Fact]:
    return list(dict.fromkeys(Passage.of(text) for text in texts if len(text.split()) >= 6))
