"""Run jobs on a few threads, and stop them together.

The threads are daemons, unlike those of concurrent.futures, so that Ctrl-C never waits for a stalled request.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_stop: ContextVar[threading.Event] = ContextVar("stop")


class _Stopped(Exception):
    """Ends a job whose result is no longer wanted."""


def pause(seconds: float) -> None:
    """Sleep. Inside a job, end the job instead as soon as its pool stops."""
    if _stop.get(threading.Event()).wait(max(seconds, 0)):
        raise _Stopped


def run_jobs(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> Iterator[Result]:
    """Start the jobs in order and yield results as they come. An error is raised after the results still under way."""
    waiting = deque(jobs)
    results: queue.SimpleQueue[tuple[Result] | None] = queue.SimpleQueue()
    errors: list[Exception] = []
    stop = threading.Event()

    def serve() -> None:
        _stop.set(stop)
        try:
            while not stop.is_set():
                try:
                    job = waiting.popleft()
                except IndexError:
                    return
                results.put((work(job),))
        except _Stopped:
            return
        except Exception as error:
            errors.append(error)
            stop.set()
        finally:
            results.put(None)

    running = min(threads, len(waiting))
    try:
        for _ in range(running):
            threading.Thread(target=serve, daemon=True).start()
        while running:
            try:
                result = results.get(timeout=0.2)  # an endless wait can miss a signal
            except queue.Empty:
                continue
            if result is None:
                running -= 1
            else:
                yield result[0]
    finally:
        stop.set()
    if errors:
        raise errors[0]
