"""CSV and workbooks, and the rows of any table as documents."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

from vestige.data.readers import limits
from vestige.data.readers.headings import heads_a_person, looks_like_a_name, name_columns, whole_name
from vestige.data.readers.source import Source
from vestige.data.readers.workbook import read_sheets
from vestige.stores.formats.base import File, Read
from vestige.stores.formats.text import OPENING

Row = tuple[int, Sequence[str]]
_SAMPLE = 30


def delimited(file: File) -> Read:
    """The separator is the one that splits the most lines alike. Nothing is refused, as every cell is read anyway."""
    lines = (f"{line}\n" for line in file.lines())
    top = list(islice(lines, _SAMPLE))

    def fit(delimiter: str) -> tuple[int, int]:
        widths = [len(row) for row in csv.reader(top, delimiter=delimiter) if len(row) > 1]
        return max(((widths.count(width), width) for width in widths), default=(0, 0))

    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE))
    reader = csv.reader(chain(top, lines), delimiter=max("\t;,|", key=fit))

    def numbered() -> Iterator[Row]:
        number = 1
        for row in reader:
            yield number, row
            number = reader.line_num + 1

    return (file.record(f":{number}", text, around) for number, text, around in table_rows(numbered()))


def workbook(file: File) -> Read:
    """Hidden sheets too. A sheet may be named after a person."""
    for sheet, rows in read_sheets(Source(Path(file.source), file.data()), hidden=True).items():
        for number, text, around in table_rows(rows):
            yield file.record(f"#{sheet}:{number}", text, f"{sheet}\n{around}")


def table_rows(rows: Iterable[Row]) -> Iterator[tuple[int, str, str]]:
    """Each row under its headings, with what may say whom it is about: a title, or a form's `Name:` above it."""
    rows = ((number, [cell.strip() for cell in row]) for number, row in rows if any(map(str.strip, row)))
    top, header, title, above = list(islice(rows, _SAMPLE)), None, "", ""
    wide = [filled for _, cells in top if len(filled := list(filter(None, cells))) > 1]
    form = "\n".join(f"{one[0].rstrip(':')}: {one[1]}" for one in wide if _is_a_forms_line(one, wide))
    for at, (number, cells) in enumerate(chain(top, rows)):
        filled = list(filter(None, cells))
        if at < _SAMPLE and _is_a_forms_line(filled, wide):
            yield number, f"{filled[0].rstrip(':')}: {filled[1]}", f"{title}\n{form}"
        elif len(filled) == 1 and header is None:
            title = f"{title}\n{filled[0]}"[:OPENING]
            yield number, filled[0], form
        else:
            labelled = list(zip_longest(header or (), cells, fillvalue=""))
            text = "; ".join(f"{label}: {cell}" if label else cell for label, cell in labelled if cell)
            # Of a group of rows, only the first may have the name.
            name = whole_name(dict(labelled), name_columns(header or ())).strip()
            above = name if name or cells[0] else above
            yield number, text, "\n".join([title, form, "" if name else above])
            if header is None:
                header = cells if _is_header(cells, [row for _, row in top[at + 1 :]]) else []


def _is_a_forms_line(filled: list[str], rows: list[list[str]]) -> bool:
    """`Name | Ada Quill` is one, and `Name | Town` a header. `First name | Ada` is one if another is below it."""
    if len(filled) != 2 or filled[0].endswith(":"):
        return len(filled) == 2
    is_form = looks_like_a_name(filled[1]) or any(heads_a_person(row[0]) for row in rows[1:] if row != rows[0])
    return is_form and heads_a_person(filled[0]) and not heads_a_person(filled[1])


def _is_header(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """A first row that is taken for headings would be read into every other."""
    if any(map(heads_a_person, cells)):
        return True
    return not any(
        "@" in cell or (test(cell) and sum(test(row[at]) for row in below if row[at:]) > len(below) / 2)
        for at, cell in enumerate(cells)
        for test in (looks_like_a_name, lambda text: text[:1].isdigit())
    )
