"""Progress bars and warnings, on stderr."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

log = logging.getLogger("vestige")

_stage: ContextVar[str] = ContextVar("stage", default="")
_drawing: ContextVar[bool] = ContextVar("drawing", default=False)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Announce a part of the work. Bars opened inside it carry its name."""
    log.info("%s", name)
    token = _stage.set(name)
    try:
        yield
    finally:
        _stage.reset(token)


@contextmanager
def bar(total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. It is drawn only on a terminal, and when the log is at INFO."""
    console = Console(stderr=True)
    if _drawing.get() or not console.is_terminal or not log.isEnabledFor(logging.INFO):
        yield lambda _: None
        return
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn(unit), TimeElapsedColumn())
    token = _drawing.set(True)
    try:
        with Progress(TextColumn("  {task.description}"), *columns, console=console, transient=True) as progress:
            task = progress.add_task(_stage.get(), total=total)
            yield lambda done: progress.advance(task, done)
    finally:
        _drawing.reset(token)
