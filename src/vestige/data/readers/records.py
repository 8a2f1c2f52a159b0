"""Reads a table, or JSON objects, as records with named fields."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from vestige.data.readers.columns import plain
from vestige.data.readers.formats import read_table
from vestige.data.readers.header import SEARCHED_ROWS
from vestige.data.readers.json_facts import LINE_SUFFIXES
from vestige.data.readers.json_text import JsonText
from vestige.data.readers.source import format_suffix, read_text

Records = list[tuple[str, dict[str, Any]]]
"""Each with its place in the file. The names of fields are without case, spaces and punctuation."""


def read_values(path: Path) -> list[Any]:
    """The items of a JSON list, or the lines of JSON Lines."""
    values = JsonText(path, read_text(path)).values()
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def read_records(path: Path, is_known: Callable[[str], bool]) -> Records:
    """A table's header is its first row with a known name. With none, there are no records."""
    if format_suffix(path) in (".json", *LINE_SUFFIXES):
        items = [item if isinstance(item, dict) else {} for item in read_values(path)]
        return [(f"item {at}", {plain(key): value for key, value in one.items()}) for at, one in enumerate(items, 1)]
    rows = read_table(path)
    for at, (_, cells) in enumerate(rows[:SEARCHED_ROWS]):
        if any(map(is_known, header := list(map(plain, cells)))):
            return [(f"line {line}", dict(zip(header, row, strict=True))) for line, row in rows[at + 1 :]]
    return []
