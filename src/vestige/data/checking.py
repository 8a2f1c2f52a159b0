"""What `vestige check` says of a file of facts."""

from collections import Counter
from dataclasses import dataclass

from vestige.data.facts import Fact, FactFile
from vestige.data.wording import Wording


@dataclass(frozen=True)
class CheckResult:
    """What was understood from a facts or graph file."""

    facts: list[Fact]
    """In file order, with their names as written."""
    notes: list[str]
    """How the file was understood."""
    relations: dict[str, int]
    sentences: dict[str, str]
    """For each relation, its first fact in the words that a model would be shown."""


def check_file(file: FactFile, wording: Wording) -> CheckResult:
    notes = list(file.notes)
    if file.reviews:
        notes.append(f"{len(file.reviews)} row(s) are still to be reviewed: see the to_review column")
    firsts = {fact.relation: fact for fact in reversed(file.facts)}
    counts = dict(Counter(fact.relation for fact in file.facts).most_common())
    return CheckResult(file.facts, notes, counts, {name: wording.sentence(*firsts[name]) for name in counts})
