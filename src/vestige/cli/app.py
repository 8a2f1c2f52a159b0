"""The `vestige` command, and what becomes of errors."""

import io
import logging
import sys
from typing import Annotated

import typer

from vestige.cli import audit, bench, check, demo, guard, judge, probe, purge, report, scan, teach, unlearn
from vestige.errors import ModelError, VestigeError
from vestige.reporting.console import say
from vestige.runs import distributed

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    check.check,
    probe.probe,
    judge.judge,
    audit.audit,
    unlearn.unlearn,
    teach.teach,
    scan.scan,
    guard.guard,
    bench.bench,
    report.report,
    purge.purge,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"vestige {version('vestige')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Find what a language model can still recover after it was told to forget."""


class _ToStderr(logging.Handler):
    """Prints progress and warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            say(f"warning: {record.getMessage()}", "yellow", stderr=True)
        else:
            say(record.getMessage(), "dim", stderr=True)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if distributed.rank():
        # The first process prints the results for all.
        sys.stdout = io.StringIO()
    log = logging.getLogger("vestige")
    log.handlers = [_ToStderr()]
    log.setLevel(logging.ERROR if distributed.rank() else logging.INFO)
    try:
        app(arguments, prog_name="vestige")
    except (VestigeError, OSError) as error:
        say(f"error: {error}", "red", stderr=True)
        sys.exit(1 if isinstance(error, ModelError) else 2)
