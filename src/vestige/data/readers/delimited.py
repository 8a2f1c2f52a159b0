"""Split CSV and TSV text into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from vestige.data.readers import limits
from vestige.data.readers.columns import is_header
from vestige.data.readers.problems import BadEntry, problem
from vestige.data.readers.source import Source
from vestige.errors import InputError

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
            if height > 1 or len(line) >= limits.MAX_COLUMNS:  # a shorter row is within both limits
                _check_limits(cells)
            if not line.isspace():
                yield number, cells
            number += height
    except BadEntry as error:
        raise problem(source.path, str(error), number) from error


def _check_limits(cells: list[str]) -> None:
    if len(cells) > limits.MAX_COLUMNS:
        raise BadEntry(f"the row has more than the limit of {limits.MAX_COLUMNS:,} columns")
    if max(map(len, cells)) > limits.MAX_FIELD:
        raise BadEntry(limits.FIELD_TOO_LONG)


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
    if fits["\t"][:-1] == fits[best][:-1]:  # names hold commas, but hardly ever tabs
        return "\t"
    if fits[best] == fits[second]:
        cause = f"columns may be separated by {_DELIMITERS[best]} or by {_DELIMITERS[second]}"
        raise problem(source.path, f"{cause}; add a first line such as sep={second}", 1)
    return best


def _fit(source: Source, delimiter: str) -> tuple[float, ...]:
    """How well a delimiter splits the first rows. Better fits compare as greater."""
    rows: list[list[str]] = []
    faults = 0
    try:
        for _, cells in islice(_rows(source, delimiter), _SAMPLE_ROWS):
            if not cells[0].startswith("# "):
                rows.append(cells)
    except InputError:  # a real fault is reported when the file is read with the delimiter that wins
        faults = 1
    split = [cells for cells in rows if len(cells) > 1]
    if not split:
        return 0, 0, 0, 0
    width = Counter(map(len, split)).most_common(1)[0][0]
    # A share of lines, not of rows: the wrong delimiter finds a row in each line of a cell that spans several.
    heights = [1 + "".join(cells).count("\n") for cells in rows]
    regular = sum(height for height, cells in zip(heights, rows, strict=True) if len(cells) == width)
    return any(map(is_header, split)), regular / (sum(heights) + faults), width > 2, sum(map(_splits_cleanly, split))


def _splits_cleanly(cells: list[str]) -> bool:
    """False if the split seems to go through names, as commas do in `Dover,_Ohio;in;Stark,_Ohio`, or may do."""
    if any(cell.startswith((" ", "_")) for cell in cells[1:]):
        return False
    return all(cell.count(mark) < 2 for cell in (cells[0], cells[-1]) for mark in _DELIMITERS)
