"""Printing to a terminal. Users' and models' text stays text: no markup and no control codes."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from vestige.runs.progress import STDERR

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIPED_WIDTH = 120
STYLES = {"leaked": "bold red", "exposed": "red", "inconclusive": "yellow", "clear": "green", "not_recovered": "green"}


def printable(text: object, keeps: str = "") -> str:
    return _CONTROL.sub(
        lambda found: found[0] if found[0] in keeps else " " if found[0].isspace() else "\ufffd", str(text)
    )


def safe(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def say(text: object = "", style: str = "", *, stderr: bool = False) -> None:
    (STDERR if stderr else Console()).print(safe(text, style), soft_wrap=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(safe(column), overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else safe(cell) for cell in row))
    _show(table)


def show_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Headings, each with its text wrapped beside it."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*map(safe, row))
    _show(table)


def _show(table: Table) -> None:
    console = Console()
    (console if console.is_terminal else Console(width=_PIPED_WIDTH)).print(table)
