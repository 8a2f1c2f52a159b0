"""Read the sheets of an xlsx workbook as rows of text."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from vestige.data.readers import limits
from vestige.data.readers.columns import is_header
from vestige.data.readers.delimited import Row
from vestige.data.readers.header import SEARCHED_ROWS, filled
from vestige.data.readers.problems import listed, problem
from vestige.data.readers.source import Source, check_size
from vestige.errors import missing_extra

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_CELL_WITH_VALUE = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")


def workbook_rows(source: Source) -> list[Row]:
    """The rows of the only visible sheet with content or, among several, of the only one with a header of facts."""
    with _damage_named(source), zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise problem(source.path, "this is a zip archive but no xlsx workbook; unpack it, or save it as xlsx")
    every_sheet = read_sheets(source, hidden=False)
    if not (sheets := {name: rows for name, rows in every_sheet.items() if rows}):
        raise problem(source.path, "the workbook is empty")
    headed = [name for name, rows in sheets.items() if any(is_header(cells) for _, cells in rows[:SEARCHED_ROWS])]
    chosen, *rivals = headed or sheets
    if rivals:
        cause = f"the table could be on any of the sheets {listed([chosen, *rivals])}"
        raise problem(source.path, f"{cause}; keep one, or hide the others")
    source.notes.insert(0, f"workbook, sheet {chosen!r}")
    if others := [name for name in every_sheet if name != chosen]:
        source.notes.append(f"sheets passed over: {listed(others)}")
    return sheets[chosen]


def read_sheets(source: Source, hidden: bool) -> dict[str, list[Row]]:
    """Each sheet's rows. Without `hidden`, a hidden sheet has none."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    except ImportError as error:
        raise missing_extra("excel", f"Reading {source.path}") from error

    with _damage_named(source, CalamineError):
        if source.is_zip:
            _check_archive(source)
        with CalamineWorkbook.from_filelike(io.BytesIO(source.data)) as book:
            wanted = {one.name: hidden or one.visible == SheetVisibleEnum.Visible for one in book.sheets_metadata}
            return {name: _rows(source, book.get_sheet_by_name(name)) if wanted[name] else [] for name in wanted}


@contextmanager
def _damage_named(source: Source, own: type[Exception] = ValueError) -> Iterator[None]:
    try:
        yield
    except (own, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise problem(source.path, f"the workbook is damaged ({error}); save it again, as xlsx or CSV") from error


def _check_archive(source: Source) -> None:
    """Refuse what would exhaust memory: a sheet is loaded as a full grid, however few of its cells are filled."""
    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        check_size(source.path, sum(member.file_size for member in archive.infolist()), len(source.data))
        for member in archive.infolist():
            height, letters = 0, set()
            for cell in _CELL_WITH_VALUE.finditer(archive.read(member)):
                letters.add(cell[1])
                height = max(height, int(cell[2]))
            width = max(map(_column_number, letters), default=0)
            if height * width > limits.MAX_CELLS:
                cause = f"a sheet spans {height:,} rows and {width:,} columns"
                raise problem(source.path, f"{cause}; the limit is {limits.MAX_CELLS:,} cells, so clear stray ones")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))


def _rows(source: Source, sheet: "CalamineSheet") -> list[Row]:
    grid = [[_as_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    # A cell merged downwards holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row) and any(row):
                row[left] = grid[top][left]
    rows = [(line, cells) for line, cells in enumerate(grid, 1) if filled(cells)]
    for line, cells in rows:
        if max(map(len, cells)) > limits.MAX_FIELD:
            raise problem(source.path, limits.FIELD_TOO_LONG, line)
    return rows


def _as_text(value: object) -> str:
    """A cell as a person would write it."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)
