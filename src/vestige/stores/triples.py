"""Turns the rows of tables into facts. Equal values become one node, and a foreign key the row that it names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from vestige.data.facts import Fact
from vestige.data.names import entity_key
from vestige.data.readers.columns import plain
from vestige.stores.base import Hit, Table

LONGEST_VALUE = 120
_WHOLE_NAME = re.compile("(full|customer|user|person|client|contact|patient|employee|member|display|company)?name")
_NAME_PARTS = (
    re.compile(".*(first|given|fore)name|first|given|fname"),
    re.compile(".*(last|family|sur)name|last|family|lname"),
)
_NOT_OWN = ("username", "companyname")
_SERVING = re.compile("(staff|employee|agent|doctor|nurse|teacher|manager)s?$")
_OF_A_PERSON = re.compile("dob|.*birth.*|born|gender|sex")
_EMAIL = re.compile("(primary|customer|user|contact)?e?mail(address)?")
_PEOPLE = re.compile("(customer|user|person|people|client|contact|patient|employee|staff|member|student|applicant)s?$")


class Row(NamedTuple):
    """A row of a table, with whom it is about and the facts that it states."""

    tool: str
    table: str
    source: str
    cells: dict[str, str]
    key: str
    name: str
    """What its name columns say. Empty where it has none."""
    node: str
    """The subject of its facts: its own name, or else that of the row which it belongs to."""
    facts: list[Fact]
    email: str
    """Its own address, in lower case, or nothing."""
    linked: list[str]
    """The nodes that its foreign keys name."""
    owned_by: str | None
    """The table of the row that it belongs to."""


class RowsBySource:
    """Finds the row that a hit shows. A table that is looked up by name gives namesakes the same source."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows: dict[str, list[Row]] = {}
        for row in rows:
            self._rows.setdefault(row.source, []).append(row)

    def of(self, hit: Hit) -> Row | None:
        text = f"{hit.text}\n{hit.unseen}"
        rows = self._rows.get(hit.source, [])
        return min(rows, key=lambda row: sum(value not in text for value in row.cells.values()), default=None)


def name_columns(columns: Iterable[str]) -> list[str]:
    """The column that holds a row's name, or the two that do."""
    plains = {column: plain(column) for column in columns}
    whole = sorted((c for c in plains if _WHOLE_NAME.fullmatch(plains[c])), key=lambda c: plains[c] in _NOT_OWN)[:1]
    first, last = (
        min((c for c in plains if pattern.fullmatch(plains[c])), key=len, default="") for pattern in _NAME_PARTS
    )
    if first and last and all(plains[column] in _NOT_OWN for column in whole):
        return [first, last]
    return [*whole, last] if last and not first and [plains[column] for column in whole] == ["name"] else whole


def whole_name(cells: Mapping[str, str], columns: Iterable[str]) -> str:
    """The first of two columns may already hold the surname."""
    parts = [_visible(cells[column]) for column in columns if column in cells]
    return parts[0] if parts and parts[0].endswith(f" {parts[-1]}") else " ".join(parts)


def singular(table: str) -> str:
    return re.sub("ies$", "y", re.sub("(?<=ss)es$|(?<![s])(?<!ie)s$", "", table))


def is_email(text: str) -> bool:
    return re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", text) is not None


def rows_of(tables: Iterable[Table]) -> list[Row]:
    """A table that two tools show is read once."""
    distinct = {(table.database, table.name): table for table in reversed(list(tables))}
    people = {place for place, table in distinct.items() if _is_of_people(table)}
    pointed = {(table.database, name) for table in distinct.values() for name, _ in table.links.values()}
    personal = {
        place
        for place, table in distinct.items()
        if not name_columns(table.columns) and any((table.database, name) in people for name, _ in table.links.values())
    }
    shapes = {}
    for place, table in reversed(distinct.items()):
        links = [column for column in table.columns if column in table.links]
        owners = [column for column in links if (table.database, table.links[column][0]) in people]
        # An address called "Home" is no subject of its own.
        is_part = bool(owners) and place not in people | pointed
        # A visit is the patient's and not the doctor's, and an order's item is the buyer's and not the product's.
        owners.sort(key=lambda column: bool(_SERVING.search(plain(table.links[column][0]))))
        owners += [column for column in links if (table.database, table.links[column][0]) in personal]
        shapes[place] = _Shape(table, next(iter(owners or links), None), is_part)
    return [row for shape in shapes.values() for row in shape.rows(shapes)]


def _visible(text: str) -> str:
    """A pasted value may carry marks of direction, or soft hyphens."""
    text = " ".join(text.split())
    return text if text.isprintable() else "".join(filter(str.isprintable, text))


def _is_of_people(table: Table) -> bool:
    columns = name_columns(table.columns)
    naming = list(map(plain, columns))
    if _PEOPLE.search(plain(table.name)) or naming not in ([], ["name"], ["companyname"], ["displayname"]):
        return True
    names = [whole_name(cells, columns) for _, cells in table.rows[:50]]
    look_it = table.links and sum(" " in name and name.istitle() for name in names) > 0.8 * len(names)
    has_marks = any(pattern.fullmatch(plain(c)) for c in table.columns for pattern in (_EMAIL, _OF_A_PERSON))
    return bool(naming and (look_it or has_marks))


class _Shape:
    """How one table's rows are named, and whom they belong to."""

    def __init__(self, table: Table, owner: str | None, is_part: bool) -> None:
        """`owner` is the foreign key to what a row belongs to, if it has no name or `is_part`."""
        titles = [] if table.links else [column for column in table.columns if plain(column) == "title"]
        self.table, self.naming = table, [] if is_part else name_columns(table.columns) or titles[:1]
        self.owner = None if self.naming else owner
        self._emails = [column for column in table.columns if _EMAIL.fullmatch(plain(column))] or table.columns
        self._by_column: dict[str, dict[str, dict[str, str]]] = {}
        self._people: dict[str, set[str]] = defaultdict(set)
        for source, cells in table.rows:
            self._people[entity_key(self.name(cells))].add(self._identity(source, cells))

    def name(self, cells: dict[str, str]) -> str:
        return whole_name(cells, self.naming)

    def rows(self, shapes: "_Shapes") -> Iterator[Row]:
        table = self.table
        keys = [key for key in table.keys if key not in table.links]
        # Beside its owner's id, a key column says something: (customer_id, condition).
        keys = [key for key in keys if plain(key).endswith("id")] if self.owner in table.keys else keys
        unsaid, owned_by = {*self.naming, self.owner, *keys, "id"}, self.owner and table.links[self.owner][0]
        # "item" of the table "orders" is a customer's "order item".
        prefix = f"{singular(table.name)} " if self.owner else ""
        for source, cells in table.rows:
            node, facts = self.node(source, cells, shapes), []
            for column, value in cells.items():
                is_link, label = (
                    column in table.links,
                    re.sub(r"(?i)[_ ]id$", "", column) if column in table.links else column,
                )
                value = self._linked(column, value, shapes) if is_link else _visible(value)
                if column not in unsaid and 0 < len(value) <= LONGEST_VALUE and value != node:
                    facts.append(Fact(node, prefix + label, value))
            linked = [self._linked(column, cells[column], shapes) for column in table.links if column in cells]
            key, name = self._key(source, cells), self.name(cells)
            yield Row(
                table.tool, table.name, source, cells, key, name, node, facts, self._email(cells), linked, owned_by
            )

    def node(self, source: str, cells: dict[str, str], shapes: "_Shapes", depth: int = 0) -> str:
        if name := self.name(cells):
            is_shared = len(self._people[entity_key(name)]) > 1
            return f"{name} (#{self._identity(source, cells)})" if is_shared else name
        if self.owner in cells and depth < len(shapes):
            return self._linked(str(self.owner), cells[str(self.owner)], shapes, depth + 1)
        key = self._key(source, cells)
        is_counter = key.isdigit() and all(plain(column).endswith("id") for column in self.table.keys)
        return f"{self.table.name} {key}" if is_counter or not self.table.keys else key

    def _linked(self, column: str, value: str, shapes: "_Shapes", depth: int = 0) -> str:
        name, pointed = self.table.links[column]
        if (other := shapes.get((self.table.database, name))) is not None:
            if pointed not in other._by_column:
                other._by_column[pointed] = {cells.get(pointed, ""): cells for _, cells in other.table.rows}
            if (cells := other._by_column[pointed].get(value)) is not None:
                return other.node(f"{name}:{value}", cells, shapes, depth)
        return f"{name} {value}" if plain(pointed).endswith("id") else value

    def _key(self, source: str, cells: dict[str, str]) -> str:
        return ",".join(cells.get(column, "") for column in self.table.keys) or source.partition(":")[2]

    def _identity(self, source: str, cells: dict[str, str]) -> str:
        """Rows with one name are one person where they share an e-mail address."""
        return self._email(cells) or self._key(source, cells)

    def _email(self, cells: dict[str, str]) -> str:
        return next((cells[column].casefold() for column in self._emails if is_email(cells.get(column, ""))), "")


_Shapes = dict[tuple[str, str], _Shape]
