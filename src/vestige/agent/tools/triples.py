"""Turns the rows of tables into facts. Equal values become one node, and a foreign key the row that it names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vestige.agent.tools.base import Table
from vestige.knowledge.facts import Fact
from vestige.knowledge.names import entity_key
from vestige.knowledge.readers.columns import plain

LONGEST_VALUE = 120
_WHOLE_NAME = re.compile("(full|customer|user|person|client|contact|patient|employee|member|display|company)?name")
_NAME_PARTS = (re.compile("(first|given|fore)name"), re.compile("(last|family|sur)name"))


class Row(NamedTuple):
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


def is_email(text: str) -> bool:
    return re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", text) is not None


def rows_of(tables: Iterable[Table]) -> list[Row]:
    """A table that two tools show is read once."""
    distinct = {(table.database, table.name): table for table in reversed(list(tables))}
    shapes = {place: _Shape(table) for place, table in reversed(distinct.items())}
    return [row for shape in shapes.values() for row in shape.rows(shapes)]


class _Shape:
    def __init__(self, table: Table) -> None:
        self.table, plains = table, {column: plain(column) for column in table.columns}
        whole = sorted((c for c in plains if _WHOLE_NAME.fullmatch(plains[c])), key=lambda c: plains[c] == "username")
        parts = [next((c for c in plains if pattern.fullmatch(plains[c])), "") for pattern in _NAME_PARTS]
        titles = [] if table.links else [column for column in plains if plains[column] == "title"]
        self.naming = (
            parts if all(parts) and plains.get(next(iter(whole), "")) in (None, "username") else (whole or titles)[:1]
        )
        self.owner = None if self.naming else next(iter(table.links), None)
        self._by_column: dict[str, dict[str, dict[str, str]]] = {}
        self._people: dict[str, set[str]] = defaultdict(set)
        for source, cells in table.rows:
            self._people[entity_key(self.name(cells))].add(self._identity(source, cells))

    def name(self, cells: dict[str, str]) -> str:
        return " ".join(" ".join(cells.get(column, "") for column in self.naming).split())

    def rows(self, shapes: "_Shapes") -> Iterator[Row]:
        table = self.table
        unsaid = {*self.naming, self.owner, *(key for key in table.keys if key not in table.links), "id"}
        # "item" of the table "orders" is a customer's "order item".
        prefix = f"{table.name.removesuffix('s')} " if self.owner else ""
        for source, cells in table.rows:
            node, facts = self.node(source, cells, shapes), []
            for column, value in cells.items():
                is_link, label = (
                    column in table.links,
                    re.sub(r"(?i)[_ ]id$", "", column) if column in table.links else column,
                )
                value = self._linked(column, value, shapes) if is_link else " ".join(value.split())
                if column not in unsaid and len(value) <= LONGEST_VALUE and value != node and value.isprintable():
                    facts.append(Fact(node, prefix + label, value))
            yield Row(table.tool, table.name, source, cells, self._key(source, cells), self.name(cells), node, facts)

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
        email = next((value.casefold() for value in cells.values() if is_email(value)), None)
        return email or self._key(source, cells)


_Shapes = dict[tuple[str, str], _Shape]
