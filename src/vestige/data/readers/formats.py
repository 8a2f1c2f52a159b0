"""Choose the reader for one file, by its name and its first bytes."""

import re
from collections.abc import Iterable
from pathlib import Path

from vestige.data.facts import FactFile
from vestige.data.readers import limits
from vestige.data.readers.delimited import Row, delimited_rows
from vestige.data.readers.json_facts import LINE_SUFFIXES, add_json
from vestige.data.readers.json_text import JsonText
from vestige.data.readers.names import trim
from vestige.data.readers.problems import problem
from vestige.data.readers.rdf import add_rdf
from vestige.data.readers.source import format_suffix, load
from vestige.data.readers.table import add_table
from vestige.data.readers.workbook import workbook_rows

_JSON = (".json", *LINE_SUFFIXES)
_RDF = (".nt", ".ttl")
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", *_JSON, *_RDF)

_JSON_START = re.compile(rb'\s*(\{\s*"|\[\s*[\[{]\s*["\[{]|\[\s*")')
_RDF_START = re.compile(rb"(\s*#.*\n)*+\s*(@prefix\s|@base\s|PREFIX \S*: *<|(<\S+>|_:\S+)\s+<\S+>\s.*\.\s*$)", re.M)
_MARKUP_START = re.compile(rb"\s*<(\?xml|!doctype|html)", re.IGNORECASE)


def read_fact_file(path: Path) -> FactFile:
    """The facts of one file, with ids left as they are."""
    source = load(path)
    source.warn_of_guess()
    suffix = format_suffix(path)
    result = FactFile(path, [], notes=source.notes)
    if source.is_zip:
        add_table(result, iter(workbook_rows(source)))
    elif _MARKUP_START.match(source.data):
        raise problem(path, f"this is XML or HTML; facts are read from {', '.join(SUFFIXES)}")
    elif suffix in _RDF or _RDF_START.match(source.data):
        add_rdf(result, source)
    elif suffix in _JSON or _JSON_START.match(source.data):
        add_json(result, JsonText(path, source.text()))
    else:
        add_table(result, *delimited_rows(source))
    if not result.facts:
        raise problem(path, "the file holds no facts")
    return result


def read_table(path: str | Path) -> list[Row]:
    """The rows of a CSV, TSV or xlsx file that are not blank, titles and header included, with their line numbers.

    Cells are trimmed and may span lines. All rows have the same length: that of the longest, less its empty end.
    """
    source = load(Path(path))
    source.warn_of_guess()
    written: Iterable[Row] = workbook_rows(source) if source.is_zip else delimited_rows(source)[0]
    trimmed = ((line, [trim(cell) for cell in cells]) for line, cells in written)
    rows = [(line, cells) for line, cells in trimmed if any(cells)]
    if not rows:
        raise problem(source.path, "the table is empty")
    width = 1 + max(place for _, cells in rows for place, cell in enumerate(cells) if cell)
    if width * len(rows) > limits.MAX_CELLS:
        raise problem(source.path, f"the table is larger than the limit of {limits.MAX_CELLS:,} cells")
    return [(line, cells[:width] + [""] * (width - len(cells))) for line, cells in rows]
