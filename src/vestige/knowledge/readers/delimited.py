"""Split CSV and TSV text into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from vestige.errors import InputError
from vestige.knowledge.readers import limits
from vestige.knowledge.readers.columns import is_header
from vestige.knowledge.readers.problems import BadEntry, problem
from vestige.knowledge.readers.source import Source

Row = tuple[int, list[str]]
"""The line on which a row begins, and its cells."""

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_DECLARATION = re.compile(rb'"?sep=([\t -~])"?[,;\t ]*(?:[\r\n]|\Z)', re.IGNORECASE)
_SAMPLE_ROWS = 200
_BAD_QUOTE = 'a quote is not closed, or text follows it; put the whole cell in quotes and write a quote inside it as ""'


def delimited_rows(source: Source) -> tuple[Iterator[Row], str]:
    """The rows that are not blank lines, with their cells as written, and the delimiter."""
    declared = _DECLARATION.match(source.data)
    delimiter = declared[1].decode() if declared else _find_delimiter(source)
    source.notes.insert(0, f"table separated by {_DELIMITERS.get(delimiter, repr(delimiter))}")
    return _rows(source, delimiter, skip=1 if declared else 0), delimiter


def _rows(source: Source, delimiter: str, skip: int = 0) -> Iterator[Row]:
    lines = islice(source.lines(), skip, None)
    number = skip + 1
    try:
        for line in lines:
            if len(line) > limits.MAX_LINE:
                raise BadEntry(f"the line is longer than the limit of {limits.MAX_LINE:,} characters")
            if '"' in line:
                cells, height = _quoted_row(line, lines, delimiter)
            else:
                cells, height = line.rstrip("\n").split(delimiter), 1
            if (height > 1 or len(line) > limits.MAX_FIELD) and max(map(len, cells)) > limits.MAX_FIELD:
                raise BadEntry(limits.FIELD_TOO_LONG)
            if not line.isspace():
                yield number, cells
            number += height
    except BadEntry as error:
        raise problem(source.path, str(error), number) from error


def _quoted_row(line: str, following: Iterator[str], delimiter: str) -> tuple[list[str], int]:
    """The cells of the row that begins with `line`, and how many lines it takes."""
    reader = csv.reader(chain([line], following), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise BadEntry(f"{limits.FIELD_TOO_LONG}, or a quote is not closed") from error
        if reader.line_num > 1:
            raise BadEntry(_BAD_QUOTE) from error
        return _typed_row(line.rstrip("\n"), delimiter), 1


def _typed_row(line: str, delimiter: str) -> list[str]:
    """Read what CSV forbids but people type: spaces after a closing quote, and `"Weird Al" Yankovic`."""
    mark = re.escape(delimiter)
    cells = []
    for match in re.finditer(rf'[ \xa0]*+"((?:[^"]|"")*+)"[ \xa0]*+{mark}|([^{mark}]*){mark}', line + delimiter):
        in_quotes, bare = match.groups()
        if in_quotes is None and bare.lstrip().startswith('"') and bare.count('"') % 2:
            raise BadEntry(_BAD_QUOTE)
        cells.append(bare if in_quotes is None else in_quotes.replace('""', '"'))
    return cells


def _find_delimiter(source: Source) -> str:
    fits = {delimiter: _fit(source, delimiter) for delimiter in _DELIMITERS}
    best, second = sorted(fits, key=lambda delimiter: fits[delimiter], reverse=True)[:2]
    if not any(fits[best]):
        return "\t" if b"\t" in source.data else ","
    if fits[best] == fits[second] and best != "\t":
        cause = f"columns may be separated by {_DELIMITERS[best]} or by {_DELIMITERS[second]}"
        raise problem(source.path, f"{cause}; add a first line such as sep={second}", 1)
    return best


def _fit(source: Source, delimiter: str) -> tuple[int, ...]:
    """How well a delimiter splits the first rows. Better fits compare as greater."""
    rows: list[list[str]] = []
    with suppress(InputError):  # a real fault is reported when the file is read with the delimiter that wins
        for _, cells in islice(_rows(source, delimiter), _SAMPLE_ROWS):
            rows.append(cells)
    rows = [cells for cells in rows if len(cells) > 1]
    widths = Counter(len(cells) for cells in rows if len(cells) > 2)
    rows_of_one_width = max(widths.values(), default=0)
    # Split at the wrong mark, `Dover,_Ohio;in;Stark,_Ohio` has the right one twice in its second cell.
    plain_rows = sum(all(cells[1].count(mark) < 2 for mark in _DELIMITERS) for cells in rows)
    return any(map(is_header, rows)), rows_of_one_width, len(rows), plain_rows
