import logging
import threading
import time
from io import StringIO
from types import SimpleNamespace

from rich.console import Console

from vestige.runs import progress


def test_a_long_step_says_in_the_log_how_much_is_left(monkeypatch, caplog):
    now, told = [time.monotonic()], threading.Event()
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    caplog.set_level(logging.INFO, "vestige")
    # It is resumed at step 40, and the next ten take a minute.
    wanted = "  50 of 100 steps, about 5 min left; 0 of 8 prompts; 60 s so far"
    monkeypatch.setattr(progress.log, "filters", [lambda record: record.getMessage() != wanted or not told.set()])
    with progress.stage("Round 1"), progress.bar(100, "steps", 40) as advance, progress.bar(8, "prompts"):
        now[0] = time.monotonic() + 60
        advance(10)
        assert told.wait(20)


def test_on_a_terminal_a_step_with_nothing_to_count_shows_its_time(monkeypatch, caplog):
    now, screen = [time.monotonic()], StringIO()
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(
        progress, "STDERR", Console(file=screen, force_terminal=True, force_interactive=True, _environ={})
    )
    caplog.set_level(logging.INFO, "vestige")
    with progress.stage("Loading"):
        now[0] = time.monotonic() + 7
        assert any(time.sleep(0.1) or "7 s so far" in screen.getvalue() for _ in range(200))
