"""Finds a person's rows and documents, by name, alias, e-mail address or key. Namesakes are kept apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from vestige.data.facts import Fact
from vestige.data.names import plain
from vestige.data.readers.people import Person
from vestige.matching.base import Matcher, matcher_for
from vestige.matching.subjects import Subject
from vestige.matching.words import TITLES, Words, keys
from vestige.stores.triples import Row, is_email

_TELLING_KEY_CHARACTERS = 5


@dataclass
class Dossier:
    """What the tables hold on one person."""

    person: Person
    facts: dict[Fact, Row] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """By node, or by a row's source: why it may be somebody else."""
    namesakes: list[Row] = field(default_factory=list)
    """Rows of the same name that the e-mail address or key rules out."""
    rows: list[Row] = field(default_factory=list)
    """Those that name the person."""

    @cached_property
    def names(self) -> list[str]:
        own = (row.name for row in self.rows if not self.doubt(row))
        return list(dict.fromkeys(filter(None, [self.person.name, *self.person.aliases, *own])))

    def doubt(self, row: Row) -> str:
        return self.doubts.get(row.source) or self.doubts.get(row.node, "")

    @cached_property
    def identifiers(self) -> list[str]:
        """A key such as 17 would be found anywhere, and is left out."""
        sure = [row for row in self.rows if not self.doubt(row)]
        emails = [self.person.email, *(row.email for row in sure)]
        codes = [key for key in (self.person.key, *(row.key for row in sure)) if len(key) >= _TELLING_KEY_CHARACTERS]
        return list(dict.fromkeys(filter(None, [*emails, *codes])))

    @cached_property
    def words(self) -> set[str]:
        """A text that has none of these cannot name the person."""
        return set().union(*map(keys, [*self.names, *self.identifiers])) - TITLES

    def is_identified_in(self, words: Words) -> bool:
        return any(one.spans(words) for one in self._identifiers)

    def is_named_in(self, words: Words) -> bool:
        return bool(self._subject.spans(words))

    @cached_property
    def _identifiers(self) -> list[Matcher]:
        return list(map(matcher_for, self.identifiers))

    @cached_property
    def _subject(self) -> Subject:
        return Subject(self.names)


def dossiers(people: Iterable[Person], rows: Sequence[Row]) -> list[Dossier]:
    by_name: dict[frozenset[str], list[Row]] = {}
    by_mark: dict[str, list[Row]] = {}
    by_node: dict[str, list[tuple[Fact, Row]]] = {}
    for row in rows:
        by_name.setdefault(_parts(row.name), []).append(row)
        marks = [row.source, f"{row.table}:{row.key}", *([row.key] if row.name else [])]
        for mark in {*marks, *filter(is_email, row.cells.values())}:
            by_mark.setdefault(mark.casefold(), []).append(row)
        for fact in row.facts:
            for node in {fact.subject, fact.object}:
                by_node.setdefault(node, []).append((fact, row))
    found = []
    for person in people:
        names = {_parts(name) for name in (person.name, *person.aliases)} - {frozenset()}
        named = [row for name in sorted(names, key=sorted) for row in by_name.get(name, ())]
        marked = [row for mark in (person.email, person.key) if mark for row in by_mark.get(mark.casefold(), ())]
        dossier = _settled(person, named, marked)
        for node in dict.fromkeys(row.node for row in dossier.rows):
            dossier.facts |= dict(by_node.get(node, ()))
        _hand_down_doubts(dossier)
        found.append(dossier)
    return found


def _settled(person: Person, named: Sequence[Row], marked: Sequence[Row]) -> Dossier:
    both = [row for row in marked if row in named]
    # The same key may stand in several tables, for different things.
    marked = [
        row
        for row in marked
        if row in both or not both or person.email.casefold() in map(str.casefold, row.cells.values())
    ]
    sure, tables = {row.node for row in marked}, {row.table for row in marked}
    dossier = Dossier(person, rows=list(marked))
    is_one = len({_parts(row.name) for row in marked if row.name}) < 2
    for row in marked:
        if row.name and row not in named and (person.name or not is_one):
            dossier.doubts[row.node] = f"{row.source} has the given e-mail address or key, under the name {row.name}"
        elif not row.name and not row.linked and row.node.startswith(f"{row.table} "):
            dossier.doubts[row.node] = f"{row.source} has no name column, so write the person's name as its subject"
    # A row may share a node with the person's own, and yet not be theirs.
    for row in (row for row in named if row.node in sure and row not in marked):
        if (person.key and row.table in tables) or row.email not in {one.email for one in marked} - {""}:
            dossier.doubts[row.source] = f"{row.source} may be a namesake's: the address or key does not match"
    others = [row for row in named if row.node not in sure]
    dossier.namesakes = [row for row in others if row.table in tables and both]
    dossier.rows += [row for row in named if row not in marked and row not in dossier.namesakes]
    unsure = [row for row in dossier.rows if row.node not in sure]
    emails = {row.email for row in named} - {""}
    if (
        len({row.node for row in unsure} | sure) > 1
        or (unsure and (person.email or person.key))
        or (len(named) > 1 and len(emails) > 1)
    ):
        for row in unsure:
            dossier.doubts[row.node] = f"{row.source} may be a namesake's: only the name matches"
    spelled = {_in_order(name) for name in (person.name, *person.aliases)}
    for row in (row for row in unsure if _in_order(row.name) not in spelled):
        dossier.doubts.setdefault(row.node, f"{row.source} may be somebody else's: its name is {row.name}")
    return dossier


def _hand_down_doubts(dossier: Dossier) -> None:
    """A namesake in another table has the same node, and so have the rows that belong to them."""
    waiting = [row for row in dossier.rows if row.source in dossier.doubts]
    while waiting:
        owner = waiting.pop()
        for row in dossier.facts.values():
            if (row.node, row.owned_by) == (owner.node, owner.table) and row.source not in dossier.doubts:
                dossier.doubts[row.source] = dossier.doubts[owner.source]
                waiting.append(row)


def _in_order(name: str) -> str:
    """James Thomas is not Thomas James, but `Thomas, James` is."""
    return "".join(word for word in plain(" ".join(reversed(name.split(",")))).split() if word not in TITLES)


def _parts(name: str) -> frozenset[str]:
    """`Quill, Dr. Ada` is Ada Quill."""
    return frozenset(keys(name) - TITLES)
