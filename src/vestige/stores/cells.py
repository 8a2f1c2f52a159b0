"""The values of a database's row, as texts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from vestige.stores.base import Unread
from vestige.stores.formats.reading import is_a_file, read_bytes
from vestige.stores.formats.records import fields, json_values


def cells_of(row: Iterable[tuple[Any, Any]], source: str = "", unread: list[Unread] | None = None) -> dict[str, str]:
    """Those that are not empty. Each value inside JSON is one, as `profile.phones#2`, and a file is read."""
    cells = {}
    for column, value in row:
        if type(value) is int:
            cells[column] = str(value)
        elif isinstance(value, str) and value[:1] not in "{[":
            if not value.isspace():
                cells[column] = value
        elif isinstance(value, bytes) and is_a_file(value):
            read = list(read_bytes(f"{source}!{column}", "", value))
            cells[column] = "\n".join(f"{one.text}\n{one.unseen}" for one in read if not isinstance(one, Unread))
            (unread if unread is not None else []).extend(one for one in read if isinstance(one, Unread))
        else:
            cells.update(_inside(column, value))
    return cells


def _inside(column: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = list(json_values(value))
    seen: Counter[str] = Counter()
    for path, text in fields(value, column):
        if text.strip():
            seen[path] += 1
            yield path if seen[path] == 1 else f"{path}#{seen[path]}", text
