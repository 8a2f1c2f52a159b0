"""`vestige.report`."""

import os

from vestige.reporting.writing import ReportResult, write_report
from vestige.runs.config import ConfigSource, load_config


def report(
    *runs: str | os.PathLike[str],
    redact: bool | None = None,
    out: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
) -> ReportResult:
    """Write a run's report anew, or compare several runs with the first. `out` is an .html, .csv or .md file.

    With `redact`, it holds no text of any target, model or user but the requests' ids.

    >>> run = vestige.audit(model, [("Munich", "country", "Germany")], routes="recall", out="runs/audit")
    >>> page = vestige.report(run.folder, redact=True, out="record.html").file
    >>> "Munich" in page.read_text("utf-8")
    False
    """
    return write_report(runs, out, load_config(config, redact=redact))[0]
