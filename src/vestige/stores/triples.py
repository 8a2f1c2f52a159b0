"""Turns the rows of tables into facts. Equal values become one node, and a foreign key the row that it names."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from vestige.data.facts import Fact
from vestige.data.readers.columns import plain
from vestige.data.readers.headings import name_columns, visible, whole_name
from vestige.stores.base import Link, Table

LONGEST_VALUE = 120
_LONGEST_CHAIN = 20
_SERVING = re.compile("(staff|employee|agent|doctor|nurse|teacher|manager)s?$")
_OF_A_PERSON = re.compile("dob|.*birth.*|born|gender|sex")
_EMAIL = re.compile(
    "(primary|customer|user|contact|work|home|private|personal|login)?e?mail(addr?ess?e?)?|courriel|correo|epost"
)
_PEOPLE = re.compile("(customer|user|person|people|client|contact|patient|employee|staff|member|student|applicant)s?$")
_Key = tuple[str, ...]


@dataclass
class Row:
    """A row of a table, with whom it is about and the facts that it states."""

    tool: str
    table: str
    source: str
    cells: dict[str, str]
    shape: "Shape" = field(compare=False, repr=False)

    @property
    def key(self) -> str:
        return ",".join(self.cells.get(column, "") for column in self.shape.table.keys) or self.source.partition(":")[2]

    @property
    def name(self) -> str:
        """What its name columns say. Empty where it has none."""
        return whole_name(self.cells, self.shape.naming)

    @property
    def email(self) -> str:
        """Its own address, in lower case, or nothing."""
        values = (self.cells.get(column, "") for column in self.shape.emails or self.cells)
        return next(filter(is_email, values), "").casefold()

    @property
    def identity(self) -> str:
        """Rows with one name are one person where they share an e-mail address."""
        return self.email or self.key

    @property
    def owned_by(self) -> str | None:
        """The table of the row that it belongs to."""
        return self.shape.owner and self.shape.table.links[self.shape.owner].table

    @property
    def node(self) -> str:
        """The subject of its facts: its own name, or else that of the row which it belongs to."""
        return self.shape.resolved(self.shape.own_node(self))

    @property
    def linked(self) -> list[str]:
        """The nodes that its foreign keys name."""
        return [self._linked(column) for column in self.shape.table.links if column in self.cells]

    @property
    def owners(self) -> list[str]:
        """Those of `linked` whose row it may be, though it has a name: its `customer_id`, and not its `manager_id`."""
        return [self._linked(column) for column in self.shape.owning if column in self.cells]

    @cached_property
    def facts(self) -> list[Fact]:
        shape, node, facts = self.shape, self.node, []
        for column, cell in self.cells.items():
            is_link = column in shape.table.links
            label = re.sub(r"(?i)[_ ]id$", "", column) if is_link else re.sub(r"#\d+$", "", column).replace(".", " ")
            value = self._linked(column) if is_link else visible(cell)
            if column not in shape.unsaid and 0 < len(value) <= LONGEST_VALUE and value != node:
                facts.append(Fact(node, shape.prefix + label, value))
        return facts

    def _linked(self, column: str) -> str:
        link = self.shape.table.links[column]
        return self.shape.pointed_at(link, _key(self.cells, link.columns))


class Rows:
    """The rows of some tables, which are read anew each time. A table that two tools show is read once."""

    def __init__(
        self, tables: Iterable[Table], naming: Mapping[tuple[str, str], list[str]] | None = None, tagged: bool = True
    ) -> None:
        """`naming` has the name columns of tables whose headings do not tell. `tagged` tells namesakes apart."""
        self.tagged = tagged
        distinct = {(table.database, table.name): table for table in reversed(list(tables))}
        named = {place: (naming or {}).get(place) or name_columns(table.columns) for place, table in distinct.items()}
        people = {place for place, table in distinct.items() if _is_of_people(table, named[place])}
        ends = {place: {c: (place[0], link.table) for c, link in one.links.items()} for place, one in distinct.items()}
        pointed = {end for own in ends.values() for end in own.values()}
        personal = {place for place, own in ends.items() if not named[place] and people.intersection(own.values())}
        self.shapes: dict[tuple[str, str], Shape] = {}
        for place, table in reversed(distinct.items()):
            links = [column for column in table.columns if column in table.links]
            owners = [column for column in links if ends[place][column] in people]
            # An address called "Home" is no subject of its own.
            is_part = bool(owners) and place not in people | pointed
            # A visit is the patient's and not the doctor's, and an order's item is the buyer's and not the product's.
            owners.sort(key=lambda column: bool(_SERVING.search(plain(table.links[column].table))))
            owners += [column for column in links if ends[place][column] in personal]
            titles = [] if table.links else [column for column in table.columns if plain(column) == "title"]
            columns = [] if is_part else named[place] or titles[:1]
            self.shapes[place] = Shape(table, columns, None if columns else next(iter(owners or links), None), self)

    def __iter__(self) -> Iterator[Row]:
        return (row for shape in self.shapes.values() for row in shape.rows())


class Shape:
    """How one table's rows are named, and whom they belong to."""

    def __init__(self, table: Table, naming: list[str], owner: str | None, others: Rows) -> None:
        """`owner` is the foreign key to what a row with no name belongs to."""
        self.table, self.naming, self.owner, self._others = table, naming, owner, others
        self.emails = [column for column in table.columns if _EMAIL.fullmatch(plain(column.rpartition(".")[2]))]
        """The columns that are headed as a row's own address."""
        self.owning = [
            column
            for column, link in table.links.items()
            if link.table != table.name and not _SERVING.search(plain(link.table))
            if plain(column).startswith(plain(singular(re.split(r"[._]", link.table)[-1])))
        ]
        keys = [key for key in table.keys if key not in table.links]
        # Beside its owner's id, a key column says something: (customer_id, condition).
        keys = [key for key in keys if plain(key).endswith("id")] if owner in table.keys else keys
        beside = {column for link in table.links.values() for column in link.columns}.difference(table.links)
        self.unsaid = {*naming, owner, *keys, *beside, "id"}
        # "item" of the table "orders" is a customer's "order item".
        self.prefix = f"{singular(table.name.rpartition('.')[2])} " if owner else ""
        self._nodes: dict[_Key, dict[_Key, str | _Key]] = {}

    def rows(self) -> Iterator[Row]:
        table = self.table
        return (Row(table.tool, table.name, source, cells, self) for source, cells in table.rows())

    def own_node(self, row: Row) -> str | _Key:
        """Or else the key of the row that it belongs to."""
        if name := row.name:
            return f"{name} (#{row.identity})" if self._others.tagged and _spelled(name) in self._shared_names else name
        if self.owner in row.cells:
            return _key(row.cells, self.table.links[str(self.owner)].columns)
        is_counter = re.fullmatch(r"[\d,]+", row.key) and all(plain(key).endswith("id") for key in self.table.keys)
        return f"{self.table.name} {row.key}" if is_counter or not self.table.keys else row.key

    def resolved(self, node: str | _Key, depth: int = 0) -> str:
        return node if isinstance(node, str) else self.pointed_at(self.table.links[str(self.owner)], node, depth)

    def pointed_at(self, link: Link, key: _Key, depth: int = 0) -> str:
        if depth < _LONGEST_CHAIN and (other := self._others.shapes.get((self.table.database, link.table))):
            if link.pointed not in other._nodes:
                other._nodes[link.pointed] = {_key(r.cells, link.pointed): other.own_node(r) for r in other.rows()}
            if (node := other._nodes[link.pointed].get(key)) is not None:
                return other.resolved(node, depth + 1)
        return f"{link.table} {','.join(key)}" if key[1:] or plain(link.pointed[0]).endswith("id") else key[0]

    @cached_property
    def _shared_names(self) -> set[str]:
        first: dict[int, int] = {}
        names = ((_spelled(row.name), hash(row.identity)) for row in self.rows())
        return {name for name, who in names if first.setdefault(hash(name), who) != who}


def singular(table: str) -> str:
    return re.sub("ies$", "y", re.sub("(?<=ss)es$|(?<![s])(?<!ie)s$", "", table))


def is_email(text: str) -> bool:
    return "@" in text and re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", text) is not None


def _spelled(name: str) -> str:
    return " ".join(name.replace(",", " ").replace("_", " ").casefold().split())


def _key(cells: Mapping[str, str], columns: Sequence[str]) -> _Key:
    return tuple(cells.get(column, "") for column in columns)


def _is_of_people(table: Table, columns: list[str]) -> bool:
    naming = list(map(plain, columns))
    is_loose = len(naming) < 2 and not (naming and re.fullmatch(r"(?!company|display).+name", naming[0]))
    if _PEOPLE.search(plain(table.name)) or not is_loose:
        return True
    names = [whole_name(cells, columns) for cells in table.sample]
    look_it = table.links and sum(" " in name and name.istitle() for name in names) > 0.8 * len(names)
    has_marks = any(pattern.fullmatch(plain(c)) for c in table.columns for pattern in (_EMAIL, _OF_A_PERSON))
    return bool(naming and (look_it or has_marks))
