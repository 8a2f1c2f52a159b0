"""`vestige.report`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vestige.errors import InputError
from vestige.reporting import exports, page
from vestige.reporting.comparison import Comparison
from vestige.reporting.contents import Contents
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.exporting import check_writable, write_file
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import REDACTED_PAGE
from vestige.runs.records import Metric
from vestige.runs.summary import Summary

_OUR_TABLES = ("id,request,kind,", "of,figure,")
_OF_ONE = {".html": page.run_page, ".csv": exports.run_csv, ".md": exports.run_markdown}
_OF_SEVERAL = {".html": page.comparison_page, ".csv": exports.comparison_csv, ".md": exports.comparison_markdown}


@dataclass(frozen=True)
class ReportResult:
    file: Path | None
    """None where several runs were compared with no `out`."""
    summaries: list[Summary]
    differences: list[dict[str, Metric]]
    """For each run after the first: its paired differences from the first, by figure."""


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
    return make_report(runs, redact, out, config)[0]


def make_report(
    runs: Sequence[str | os.PathLike[str]],
    redact: bool | None,
    out: str | os.PathLike[str] | None,
    config: ConfigSource,
) -> tuple[ReportResult, Comparison | None]:
    if not runs:
        raise InputError("name a run folder")
    given = load_config(config, redact=redact)
    redact = given.redact
    # In a config that serves several commands, `out` is a run's folder.
    out = out or (given.out if Path(given.out or "").suffix.lower() in _OF_ONE else None)
    folders = list(map(RunFolder, runs))
    path = None if out is None else check_writable(out, [], _OUR_TABLES, list(_OF_ONE))
    contents = list(map(Contents.read, folders))
    if len(contents) > 1:
        compared = Comparison.of([str(folder.path) for folder in folders], contents, redact)
        if path is not None:
            write_file(path, _OF_SEVERAL[path.suffix.lower()](compared))
        return ReportResult(path, list(compared.summaries.values()), list(compared.differences.values())), compared
    run = contents[0].redacted() if redact else contents[0]
    path = path or folders[0].path / (REDACTED_PAGE if redact else "report.html")
    write_file(path, _OF_ONE[path.suffix.lower()](run))
    return ReportResult(path, [run.summary], []), None
