"""Finds a person's rows and documents, by name, alias, e-mail address or key. Namesakes are kept apart."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

from vestige.data.facts import Fact
from vestige.data.names import plain
from vestige.data.readers.headings import heads_a_person
from vestige.data.readers.people import Person
from vestige.matching.base import matcher_for
from vestige.matching.subjects import Subject
from vestige.matching.words import TITLES, Words, keys
from vestige.stores.base import Table
from vestige.stores.triples import Row, Rows, is_email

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
    strangers: list[Row] = field(default_factory=list)
    """Rows that have the given key, and are plainly somebody else's."""
    belonging: list[Row] = field(default_factory=list)
    """Those that are about the person, or point at them."""
    of_namesakes: list[Row] = field(default_factory=list)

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
    def subject(self) -> Subject:
        return Subject([*self.names, *self.identifiers])

    def is_identified_in(self, words: Words) -> bool:
        return any(matcher_for(one).spans(words) for one in self.identifiers)


def dossiers(people: Sequence[Person], tables: Sequence[Table]) -> list[Dossier]:
    """The tables are read a few times, however many people there are, and only their rows are kept."""
    names = [{_parts(name) for name in (person.name, *person.aliases)} - {frozenset()} for person in people]
    marks = [[mark.casefold() for mark in (person.email, person.key) if mark] for person in people]
    by_name: dict[frozenset[str], list[Row]] = {name: [] for own in names for name in own}
    by_mark: dict[str, list[Row]] = {mark: [] for own in marks for mark in own}
    naming = _naming_by_example(Rows(tables), [name for one in people for name in (one.name, *one.aliases)])
    rows = Rows(tables, naming)
    for row in rows:
        name = row.name
        by_name.get(_parts(name), []).append(row)
        if by_mark:
            own = {
                row.source,
                f"{row.table}:{row.key}",
                *([row.key] if name else []),
                *filter(is_email, row.cells.values()),
            }
            for mark in set(map(str.casefold, own)):
                by_mark.get(mark, []).append(row)
    found, by_node, by_namesake = [], defaultdict(list), defaultdict(list)
    for person, own_names, own_marks in zip(people, names, marks, strict=True):
        named = [row for name in sorted(own_names, key=sorted) for row in by_name[name]]
        found.append(dossier := _settled(person, named, [row for mark in own_marks for row in by_mark[mark]]))
        for node in dict.fromkeys(row.node for row in dossier.rows):
            by_node[node].append(dossier)
        for node in {row.node for row in dossier.namesakes}.difference(row.node for row in dossier.rows):
            by_namesake[node].append(dossier)
        for row in dossier.rows:
            guessed = naming.get((row.shape.table.database, row.table), [])
            if len(guessed) == 1 and not heads_a_person(guessed[0]):
                dossier.doubts[row.source] = f"{row.source} has the name under '{guessed[0]}', and may be about another"
    for row in rows if by_node else ():
        for dossier in by_namesake.get(own_node := row.node, ()):
            dossier.of_namesakes.append(row)
        for node in by_node.keys() & {own_node, *row.linked, *row.cells.values()}:
            for dossier in by_node[node]:
                dossier.belonging.append(row)
                dossier.facts |= {fact: row for fact in row.facts if node in (fact.subject, fact.object)}
    for dossier in found:
        _hand_down_doubts(dossier)
    return found


def _naming_by_example(rows: Rows, names: Iterable[str]) -> dict[tuple[str, str], list[str]]:
    """Where a table's headings do not tell, its name columns are the two, or the one, that make up a wanted name."""
    wanted = {tuple(name.casefold().split()) for name in names if " " in name}
    splits = {(" ".join(words[:at]), " ".join(words[at:])) for words in wanted for at in range(1, len(words) + 1)}
    starts, found = {given for given, _ in splits}, {}
    for place, shape in rows.shapes.items():
        for row in () if shape.naming else shape.rows():
            columns = {cell.strip().casefold(): column for column, cell in reversed(row.cells.items())} | {"": ""}
            pairs = product(starts.intersection(columns), columns)
            if pair := min((pair for pair in pairs if pair in splits), default=None):
                found[place] = [columns[part] for part in pair if part]
                break
    return found


def _is_a_strangers(row: Row, person: Person, named: Sequence[Row], marked: Sequence[Row]) -> bool:
    """Whether only the key leads to it, and the name or the address says otherwise."""
    by_email = [one for one in marked if person.email.casefold() in map(str.casefold, one.cells.values())]
    if row in named or row in by_email or not row.name:
        return False
    has_another_address = bool(person.email and row.email and not person.name)
    return bool(
        named or by_email or has_another_address or (person.name and _parts(person.name).isdisjoint(_parts(row.name)))
    )


def _has_anothers_address(row: Row, person: Person) -> bool:
    """Whether the address stands there as a manager's may, or in a row that belongs to somebody."""
    columns = [column for column, cell in row.cells.items() if cell.casefold() == person.email.casefold()]
    return bool(columns and (row.owned_by or (row.name and set(columns).isdisjoint(row.shape.emails))))


def _settled(person: Person, named: Sequence[Row], marked: Sequence[Row]) -> Dossier:
    both = [row for row in marked if row in named]
    strangers = [row for row in marked if _is_a_strangers(row, person, named, marked)]
    marked = [row for row in marked if row not in strangers]
    sure, tables = {row.node for row in marked}, {row.table for row in marked}
    dossier = Dossier(person, rows=list(marked))
    # The same key may stand in several tables, for different things.
    dossier.strangers = [] if marked else strangers
    is_one = len({_parts(row.name) for row in marked if row.name and not _has_anothers_address(row, person)}) < 2
    for row in marked:
        if row.name and row not in named and (person.name or not is_one):
            dossier.doubts[row.node] = f"{row.source} has the given e-mail address or key, under the name {row.name}"
        elif row not in named and row.node not in {one.node for one in named} and _has_anothers_address(row, person):
            dossier.doubts[row.node] = f"{row.source} has the given e-mail address, and may be somebody else's"
        elif not row.name and not row.linked and row.node.startswith(f"{row.table} "):
            dossier.doubts[row.node] = f"{row.source} has no name column, so write the person's name as its subject"
    for row in (row for row in marked if row.name and is_one and not person.name):
        if not _has_anothers_address(row, person):
            dossier.doubts.pop(row.node, None)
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
