from pathlib import Path
from typing import Annotated

import typer

from vestige.cli.shared import Config, Runs
from vestige.reporting.console import say

Redact = Annotated[bool, typer.Option("--redact", help="Leave out all text of targets, models and users.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="An .html, .csv or .md file to write.")]


def report(runs: Runs, redact: Redact = False, out: Out = None, config: Config = None) -> None:
    """Write a run's report anew, or compare runs with the first."""
    from vestige.reporting.terminal import show_comparison, show_run
    from vestige.reporting.writing import write_report
    from vestige.runs.config import load_config
    from vestige.runs.folder import RunFolder

    result, compared = write_report(runs, out, load_config(config, redact=redact or None))
    if compared is None:
        show_run(RunFolder(runs[0]), result.summaries[0], result.file)
    else:
        show_comparison(compared)
        say(f"Report: {result.file}" if result.file else "Give --out FILE.html for a page with a plot.")
