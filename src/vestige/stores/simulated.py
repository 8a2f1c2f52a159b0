"""Stores made from a graph, and distractors for a graph or a corpus: look-alike names with other values."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Annotated

from pydantic import Field, NonNegativeInt

from vestige.data.facts import Fact
from vestige.data.hashing import digest
from vestige.data.names import entity_key, entity_words, relation_words
from vestige.data.wording import Wording
from vestige.errors import InputError
from vestige.stores.base import StoreEntry, Unread
from vestige.stores.documents import Corpus
from vestige.stores.formats.base import Document

TABLE, KEY = "records", "name"
_TRIES, _MOST_COLUMNS = 20, 2000
_NAME = re.compile(r"\b[A-Z][a-z]{2,}\b")


class SimulatedEntry(StoreEntry):
    """The settings of a store that can also be made from a graph."""

    graph: Path | None = None
    """Facts from which a store is simulated."""
    distractors: Annotated[NonNegativeInt, Field(le=20)] = 0
    """Look-alikes for each document or row of a simulated store."""


def by_subject(facts: Sequence[Fact]) -> dict[str, list[Fact]]:
    grouped = defaultdict(list)
    for fact in dict.fromkeys(facts):
        grouped[fact.subject].append(fact)
    return grouped


def with_distractors(facts: Sequence[Fact], count: int) -> list[Fact]:
    """For each subject, `count` invented ones with a like name and the same relations, and none of its objects."""
    pages, random = by_subject(facts), Random("distractors")
    objects = defaultdict(list)
    for fact in facts:
        objects[fact.relation].append(fact.object)
    subjects, taken = list(pages), {entity_key(name) for fact in facts for name in (fact.subject, fact.object)}
    made = list(facts)
    for subject in subjects * count:
        names = (_alike(entity_words(subject), entity_words(random.choice(subjects)), random) for _ in range(_TRIES))
        if (name := next((one for one in names if entity_key(one) not in taken), None)) is None:
            continue
        taken.add(entity_key(name))
        true = {fact.object for fact in pages[subject]}
        for fact in pages[subject]:
            others = [one for one in random.choices(objects[fact.relation], k=_TRIES) if one not in true]
            made += [Fact(name, fact.relation, other) for other in others[:1]]
    return made


def _alike(name: str, other: str, random: Random) -> str:
    words, others = name.split(), other.split()
    if len(words) == 1:
        return name[: max(2, len(name) - 2)] + others[-1][-3:].lower()
    at = random.choice((0, -1))
    words[at] = others[at]
    return " ".join(words)


class Pages:
    """A corpus made from facts, with a page for each subject."""

    def __init__(self, path: Path, facts: Sequence[Fact], wording: Wording, identity: str) -> None:
        self.identity = f"{path.resolve()} {identity}"
        self._documents = [
            Document(f"{path.resolve()}:{subject}", "", " ".join(wording.sentence(*fact) for fact in own))
            for subject, own in by_subject(facts).items()
        ]

    def parts(self) -> dict[str, str]:
        return {"pages": digest(self._documents)}

    def read(self, part: str) -> Iterator[Document | Unread]:
        return iter(self._documents)


class Distracting:
    """A corpus, and copies of its documents in which names are swapped for others and digits are changed."""

    def __init__(self, corpus: Corpus, count: int) -> None:
        self._corpus, self._count = corpus, count
        self.identity = f"{corpus.identity} with {count} distractors"
        self._names = ["Arden", "Bexley", "Corvin", "Dunmore", "Ellery", "Farrow", "Garnet", "Hallam"]

    def parts(self) -> dict[str, str]:
        return self._corpus.parts()

    def read(self, part: str) -> Iterator[Document | Unread]:
        for document in self._corpus.read(part):
            yield document
            for number in range(self._count if isinstance(document, Document) else 0):
                assert isinstance(document, Document)
                yield self._changed(document, number + 1)

    def _changed(self, document: Document, number: int) -> Document:
        text, random = document.text, Random(f"{number} {document.text}")
        # A word that has a capital only where a sentence starts is no name.
        names = sorted(set(re.findall(rf"(?<![.!?\n] )(?<!\n)(?<!^){_NAME.pattern}", text)))
        swaps = {name: name[:3] + random.choice(self._names)[1:] for name in names}
        shift = random.randrange(1, 10)
        text = re.sub(r"\d\b", lambda digit: str((int(digit[0]) + shift) % 10), text)
        return Document(
            f"{document.source} (distractor {number})", "", _NAME.sub(lambda w: swaps.get(w[0], w[0]), text)
        )


def write_table(facts: Sequence[Fact], path: Path) -> None:
    """A row for each subject, and a column for each relation."""
    columns = {fact.relation: relation_words(fact.relation).replace(" ", "_").replace('"', "") for fact in facts}
    columns = {relation: "has_name" if column == KEY else column for relation, column in columns.items()}
    names = [KEY, *sorted(set(columns.values()))]
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"a simulated table takes up to {_MOST_COLUMNS - 1} relations, not {len(names) - 1}")
    rows = []
    for subject, own in by_subject(facts).items():
        cells = defaultdict(list, {KEY: [entity_words(subject)]})
        for fact in own:
            cells[columns[fact.relation]].append(entity_words(fact.object))
        rows.append([", ".join(cells.get(name, ())) or None for name in names])
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"CREATE TABLE {TABLE} ({', '.join(chr(34) + name + chr(34) + ' TEXT' for name in names)})")
        db.execute(f"CREATE INDEX by_key ON {TABLE} ({KEY})")
        db.executemany(f"INSERT INTO {TABLE} VALUES ({', '.join('?' * len(names))})", rows)
