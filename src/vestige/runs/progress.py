"""Progress on stderr: live lines on a terminal, and a log line now and then anywhere else."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

log = logging.getLogger("vestige")
STDERR = Console(stderr=True)
"""What is printed through it goes above the live lines."""
SECONDS_BETWEEN_LINES = 15.0


@dataclass(eq=False)
class _Task:
    """A stage or, with a unit, a count inside one."""

    unit: str = ""
    total: int | None = None
    done: int = 0
    skipped: int = 0
    """What was done before a run was resumed, and says nothing of its speed."""
    started: float = field(default_factory=time.monotonic)
    advanced: float = 0.0

    def advance(self, count: int) -> None:
        self.done, self.advanced = self.done + count, time.monotonic()

    def __str__(self) -> str:
        if self.total is None:
            return f"{self.done:,} {self.unit}"
        count = f"{self.done:,} of {self.total:,} {self.unit}"
        if self.done == self.skipped:
            return count
        left = (self.advanced - self.started) / (self.done - self.skipped) * (self.total - self.done)
        left -= time.monotonic() - self.advanced
        return f"{count}, about {duration(left)} left" if left > 0 else count


_tasks: ContextVar[list[_Task] | None] = ContextVar("tasks", default=None)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Announce a part of the work, and show how long it has been going."""
    log.info("%s", name)
    with _shown(_Task()):
        yield


@contextmanager
def bar(total: int | None, unit: str, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts work as done. The count is shown with the time that is left."""
    with _shown(task := _Task(unit, total, done, done)):
        yield task.advance


def _status(tasks: Sequence[_Task]) -> list[str]:
    """The counts from the outermost in, so the first estimate is for the most work."""
    counts = [str(task) for task in tasks if task.unit]
    stages = [task for task in tasks if not task.unit] or tasks
    return [*counts, *(f"{duration(time.monotonic() - task.started)} so far" for task in stages[-1:])]


@contextmanager
def _shown(task: _Task) -> Iterator[None]:
    with ExitStack() as stack:
        if (tasks := _tasks.get()) is None:
            stack.callback(_tasks.reset, _tasks.set(tasks := []))
            if log.isEnabledFor(logging.INFO):
                stack.enter_context(_live(tasks) if STDERR.is_interactive else _logged(tasks))
        tasks.append(task)
        stack.callback(tasks.remove, task)
        yield


def _live(tasks: list[_Task]) -> Live:
    def lines() -> Group:
        is_slow = any(time.monotonic() - task.started > 1 for task in tasks)
        return Group(*(Text(f"  {line}", "cyan") for line in _status(tasks.copy()) if is_slow))

    return Live(get_renderable=lines, console=STDERR, transient=True, redirect_stdout=False, refresh_per_second=2)


@contextmanager
def _logged(tasks: list[_Task]) -> Iterator[None]:
    ended = threading.Event()

    def report() -> None:
        while not ended.wait(SECONDS_BETWEEN_LINES):
            log.info("  %s", "; ".join(_status(tasks.copy())))

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
