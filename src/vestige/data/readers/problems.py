"""The wording that all readers share for errors and notes."""

from collections.abc import Iterable
from pathlib import Path

from vestige.errors import InputError


class BadEntry(ValueError):
    """A fault in one row or item. The reader that knows its line turns it into an `InputError`."""


class EmptyFile(InputError):
    """A file with nothing in it. That is a fault in a file of facts, but not among documents."""


def problem(path: Path, cause: str, line: int | None = None) -> InputError:
    return InputError(f"{path}: {cause}" if line is None else f"{path}, line {line}: {cause}")


def quoted(value: object) -> str:
    """A value as a message shows it: short, and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 120 else text[:117] + "..."


def listed(values: Iterable[object]) -> str:
    """The first few values, for a message."""
    items = list(values)
    shown = ", ".join(quoted(item) for item in items[:6])
    return shown if len(items) <= 6 else f"{shown} and {len(items) - 6:,} more"
