from pathlib import Path
from typing import Annotated

import typer

from vestige.cli.shared import Config, Runs, Verbose
from vestige.reporting.console import say

Redact = Annotated[bool, typer.Option("--redact", help="Leave out all text of targets, models and users.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="An .html, .csv or .md file to write.")]


def report(
    runs: Runs, redact: Redact = False, out: Out = None, verbose: Verbose = False, config: Config = None
) -> None:
    """Write a run's report anew, or compare runs with the first."""
    from vestige.reporting.contents import Contents
    from vestige.reporting.terminal import show_comparison, show_run
    from vestige.reporting.writing import write_report
    from vestige.runs.config import load_config

    given = load_config(config, redact=redact or None, verbose=verbose or None)
    result, shown = write_report(runs, out, given)
    if isinstance(shown, Contents):
        show_run(shown, result.file, given.verbose)
    else:
        show_comparison(shown, given.verbose)
        say(f"Report: {result.file}" if result.file else "Give --out FILE.html for a page with a plot.")
