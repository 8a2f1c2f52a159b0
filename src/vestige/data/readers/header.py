"""Find a table's header, or make sure that it has none."""

import re
from dataclasses import asdict, dataclass
from itertools import islice

from vestige.data.facts import Fact, FactFile
from vestige.data.readers.columns import PARTS, Columns, find_columns, is_header, is_heading, missing_parts, plain
from vestige.data.readers.delimited import Row
from vestige.data.readers.headings import looks_like_a_name
from vestige.data.readers.names import trim
from vestige.data.readers.problems import BadEntry, listed, problem

SEARCHED_ROWS = 50
"""How far down a header is looked for."""

NAME_THE_COLUMNS = "name the columns subject, relation and object in a header"


@dataclass(frozen=True)
class Layout:
    """Where a table's facts stand: in which columns, and from which row."""

    columns: Columns
    header: list[str]
    """Empty if the table has none."""
    start: int
    """How many rows come before the facts."""


def filled(cells: list[str]) -> list[str]:
    return [cell for cell in map(trim, cells) if cell]


def is_comment(cells: list[str]) -> bool:
    first = trim(cells[0])
    return first == "#" or first.startswith(("# ", "##"))


def find_layout(result: FactFile, top: list[Row]) -> Layout:
    """The layout of a table, from its first rows that are not blank."""
    for index, (line, cells) in enumerate(top):
        if is_header(cells):
            header = [trim(cell) for cell in cells]
            try:
                columns = find_columns(header)
            except BadEntry as error:
                raise problem(result.path, str(error), line) from error
            _pass_over_title(result, top[:index], columns, line)
            roles = (f"{role} = {header[place]!r}" for role, place in asdict(columns).items() if place is not None)
            result.notes.append(f"header on line {line}: {', '.join(roles)}")
            if ignored := [name for place, name in enumerate(header) if name and place not in columns.used]:
                result.notes.append(f"columns ignored: {listed(ignored)}")
            return Layout(columns, header, index + 1)
    return _without_header(result, [row for row in top if not is_comment(row[1])])


def _pass_over_title(result: FactFile, above: list[Row], columns: Columns, header_line: int) -> None:
    places = (columns.subject, columns.relation, columns.object)
    for line, cells in above:
        if len(cells) > max(places) and all(trim(cells[place]) for place in places) and not is_comment(cells):
            cause = f"this row is above the header on line {header_line}, and may be a title or a fact"
            raise problem(result.path, f"{cause}; delete it or move it below the header", line)
        result.notes.append(f"line {line} passed over as a title: {listed(filled(cells))}")


def _without_header(result: FactFile, rows: list[Row]) -> Layout:
    if not rows:
        return Layout(Columns(0, 1, 2), [], 0)
    line, cells = next((row for row in rows if len(filled(row[1])) > 1), rows[0])
    values = filled(cells)
    if len(values) != 3 and len(missing := missing_parts(values)) < 3 and sum(map(is_heading, values)) > 1:
        cause = f"the header ({listed(values)}) has no {' and no '.join(missing)} column"
        raise problem(result.path, f"{cause}; {NAME_THE_COLUMNS}", line)
    if len(values) > 3:
        cause = f"{len(values)} values ({listed(values)}) and no header that says which three are the fact"
        raise problem(result.path, f"{cause}; {NAME_THE_COLUMNS}, or quote a name that holds the separator", line)
    margin = next(place for place, cell in enumerate(cells) if trim(cell)) if len(values) == 3 else 0
    result.notes.append("no header: the columns are taken as subject, relation, object")
    return Layout(Columns(margin, margin + 1, margin + 2), [], 0)


def check_order(result: FactFile) -> None:
    """In a table without a header, refuse a first column that is more like relations than the second is."""
    facts = result.facts[:1000]
    firsts, seconds, thirds = ({fact[at] for fact in facts} for at in range(3))
    if not all(re.fullmatch(r"[^\W\d][^\d@]*", name) for name in firsts):
        return
    by_case = all(name[0].islower() for name in firsts) and all(name[0].isupper() for name in seconds)
    by_case = by_case and not all(name[0].islower() for name in thirds)
    by_case = by_case and not any(name.isupper() or re.fullmatch(r"P\d+", name) for name in seconds)
    # Objects turn up again as subjects, and hardly ever as relations.
    by_overlap = len(seconds) > len(firsts) and len(seconds & thirds) > 1 and not firsts & thirds
    by_number = len(firsts) * 3 <= len(seconds) and all(map(looks_like_a_name, seconds))
    if by_case or by_overlap or (by_number and not any(map(looks_like_a_name, firsts))):
        cause = f"the first column ({listed(sorted(firsts))}) may hold the relations"
        raise problem(result.path, f"{cause}; {NAME_THE_COLUMNS}")


def check_first_fact(result: FactFile, line: int) -> None:
    """In a table without a known header, refuse a first row that is more like a header than a fact."""
    first = result.facts[0]
    if any(fact.relation == first.relation for fact in islice(result.facts, 1, None)):
        return
    if _reads_as_header(first) or _stands_apart(first, result.facts[1:1000]):
        missing = " and no ".join(missing_parts(first))
        cause = f"{listed(first)} looks like a header, but has no {missing} column"
        raise problem(result.path, f"{cause}; {NAME_THE_COLUMNS} (above this row, if it is a fact)", line)


def _reads_as_header(first: Fact) -> bool:
    return (
        sum(map(is_heading, first)) > 1
        or plain(first.relation) in ("relation", "predicate")
        or any(plain(name) == part for name, part in zip(first, PARTS, strict=True))
        or first in (("0", "1", "2"), ("V1", "V2", "V3"), ("X1", "X2", "X3"))
    )


def _stands_apart(first: Fact, others: list[Fact]) -> bool:
    """Whether the row is three plain words, used nowhere else, above subjects that are all of another style."""
    if len(others) < 3 or not all(name.replace("_", "").isalpha() for name in first):
        return False
    if any(name in first for fact in others for name in fact):
        return False
    if all(name.islower() for name in first):
        return not any(fact.subject.islower() or fact.object.islower() for fact in others)
    if all(name.isupper() for name in first):
        return not any(name.isupper() for fact in others for name in fact)
    return all(any(map(str.isdigit, name)) for fact in others for name in fact)
