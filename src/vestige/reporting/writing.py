"""What `vestige report` does: writes one run, or a comparison of several, as a page, a table or Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vestige.errors import InputError
from vestige.reporting import exports, page
from vestige.reporting.comparison import Comparison
from vestige.reporting.contents import Contents
from vestige.runs.config import Config, StrPath
from vestige.runs.exporting import check_writable, write_file
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import REDACTED_PAGE
from vestige.runs.records import Metric
from vestige.runs.summary import Summary

_OUR_TABLES = "id,request,kind,|of,figure,"
_OF_ONE = {".html": page.run_page, ".csv": exports.run_csv, ".md": exports.run_markdown}
_OF_SEVERAL = {".html": page.comparison_page, ".csv": exports.comparison_csv, ".md": exports.comparison_markdown}


@dataclass(frozen=True)
class ReportResult:
    """The report that was written, and the summaries of the runs in it."""

    file: Path | None
    """None where several runs were compared with no `out`."""
    summaries: list[Summary]
    differences: list[dict[str, Metric]]
    """For each run after the first: its paired differences from the first, by figure."""


def write_report(
    runs: Sequence[StrPath], out: StrPath | None, given: Config
) -> tuple[ReportResult, Comparison | Contents]:
    """Also returns the run or the comparison, for the terminal to show."""
    if not runs:
        raise InputError("name a run folder")
    # In a config that serves several commands, `out` is a run's folder.
    out = out or (given.out if Path(given.out or "").suffix.lower() in _OF_ONE else None)
    folders = list(map(RunFolder, runs))
    path = None if out is None else check_writable(out, [], _OUR_TABLES, list(_OF_ONE))
    contents = list(map(Contents.read, folders))
    if len(contents) > 1:
        compared = Comparison.of([str(folder.path) for folder in folders], contents, given.redact)
        if path is not None:
            write_file(path, _OF_SEVERAL[path.suffix.lower()](compared))
        return ReportResult(path, list(compared.summaries.values()), list(compared.differences.values())), compared
    run = contents[0].redacted() if given.redact else contents[0]
    path = path or folders[0].path / (REDACTED_PAGE if given.redact else "report.html")
    write_file(path, _OF_ONE[path.suffix.lower()](run))
    return ReportResult(path, [run.summary], []), run
