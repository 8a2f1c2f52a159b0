"""Turn the rows of a table into facts."""

from collections.abc import Iterator
from itertools import chain, islice

from vestige.data.facts import Fact, FactFile
from vestige.data.readers.columns import PARTS, find_columns, is_header
from vestige.data.readers.delimited import Row
from vestige.data.readers.header import (
    SEARCHED_ROWS,
    Layout,
    check_first_fact,
    check_order,
    filled,
    find_layout,
    is_comment,
)
from vestige.data.readers.names import Names, add_extra, trim
from vestige.data.readers.problems import BadEntry, listed, problem, quoted

_QUOTE_IT = "put a name that holds the separator in quotes"


def add_table(result: FactFile, rows: Iterator[Row], delimiter: str | None = None) -> None:
    """Fill `result` from rows. `delimiter` is the one that split them, if they come from text."""
    top = list(islice((row for row in rows if filled(row[1])), SEARCHED_ROWS))
    layout = find_layout(result, top)
    table = _Table(result, layout, delimiter)
    first_line = 0
    for line, cells in chain(top[layout.start :], rows):
        try:
            table.add(line, cells)
        except BadEntry as error:
            raise problem(result.path, str(error), line) from error
        if not first_line and result.facts:
            first_line = line
    if table.passed_over:
        result.notes.append(f"comments and repeated headers passed over, on lines {listed(table.passed_over)}")
    if result.facts and not layout.header:
        check_first_fact(result, first_line)
        check_order(result)


class _Table:
    """Turns the rows below a table's header into facts, one at a time."""

    def __init__(self, result: FactFile, layout: Layout, delimiter: str | None) -> None:
        self.result = result
        self.header = layout.header
        self.columns = layout.columns
        self.delimiter = delimiter
        self.places = (self.columns.subject, self.columns.relation, self.columns.object)
        named = self.columns.used | {place for place, name in enumerate(self.header) if name}
        self.width = max(named) + 1
        self.unnamed = [place for place in range(self.width) if place not in named]
        self.names = Names()
        self.relations: set[str] = set()
        self.passed_over: list[int] = []

    def add(self, line: int, cells: list[str]) -> None:
        if len(cells) < self.width:
            cells = cells + [""] * (self.width - len(cells))
        names, (first, second, third) = self.names, self.places
        fact = Fact(names[cells[first]], names[cells[second]], names[cells[third]])
        # Nearly every row of a large graph is plain, and needs none of the checks below.
        plain = fact.relation in self.relations and fact.subject and fact.object and "#" not in cells[0]
        if not plain and not self._is_fact(line, cells, fact):
            return
        if len(cells) > self.width or self.unnamed:
            self._check_unnamed(cells)
        if "\n" in cells[first] or "\n" in cells[second] or "\n" in cells[third]:
            self._check_swallowed_rows(cells)
        for role, place in self.columns.extras.items():
            given = cells[place].split("|") if role.endswith("aliases") else [cells[place]]
            add_extra(self.result, fact, role, [names[text] for text in given])
        self.result.facts.append(fact)

    def _is_fact(self, line: int, cells: list[str], fact: Fact) -> bool:
        values = filled(cells)
        if not values:
            return False
        if is_header(cells):
            if not self.header or find_columns(cells) != self.columns:
                raise BadEntry("a header that does not fit the rows above it; keep one table in a file")
            self.passed_over.append(line)
            return False
        if is_comment(cells) and all(fact):
            raise BadEntry("this row begins with # and may be a comment or a fact; delete the row or the #")
        if is_comment(cells):
            self.passed_over.append(line)
            return False
        if not all(fact):
            missing = " and no ".join(part for part, name in zip(PARTS, fact, strict=True) if not name)
            hint = ", separated by commas, semicolons or tabs" if len(values) == 1 and self.delimiter else ""
            raise BadEntry(f"no {missing} in the row {listed(values)}; give all three parts{hint}, or delete the row")
        self.relations.add(fact.relation)
        return True

    def _check_unnamed(self, cells: list[str]) -> None:
        for place in chain(self.unnamed, range(self.width, len(cells))):
            value = trim(cells[place])
            is_row_number = place == 0 and self.header and value.isdigit()  # as pandas and R write it
            if value and not is_row_number:
                cause = f"{quoted(value)} stands in column {place + 1}, which no header names"
                raise BadEntry(f"{cause}; name the column, or {_QUOTE_IT}")
        # An unquoted separator pushes a value into a last, optional column, and an empty cell past the header.
        last = self.width - 1
        if len(cells) > len(self.header) and last not in self.places and trim(cells[last]):
            raise BadEntry(f"{len(cells)} cells under a header of {len(self.header)}; remove the last, or {_QUOTE_IT}")

    def _check_swallowed_rows(self, cells: list[str]) -> None:
        for place in self.places:
            if self.delimiter and any(line.count(self.delimiter) > 1 for line in cells[place].split("\n")[1:]):
                raise BadEntry(f"the quoted name {quoted(cells[place])} runs on into the next row; close its quote")
