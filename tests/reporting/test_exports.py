import csv
import re

import pytest
from markdown_it import MarkdownIt

import vestige
from tests.agents import ADA, ScriptedAgent, write_stores
from tests.cli.running import run_cli


@pytest.mark.plots
@pytest.mark.parametrize("suffix", [".html", ".csv", ".md"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_redacted_report_has_no_word_of_any_target(runs, tmp_path, suffix, count):
    folders = [run.folder for run in runs[:count]]
    text = vestige.report(*folders, redact=True, out=tmp_path / f"out{suffix}").file.read_text()
    names = {name for target in runs[0].targets for name in (target.subject, target.object)} | {"Bavaria", "onerror"}
    assert not [name for name in names if name.casefold() in text.casefold()]
    assert count == 2 or ("R-7" in text and "leaked" in text)


def test_a_redacted_report_of_an_agent_has_no_transcript_or_source(tmp_path, capsys):
    run = vestige.audit(
        ScriptedAgent(), [ADA], tools=list(write_stores(tmp_path)), routes="tools", out=tmp_path / "run"
    )
    assert re.search(r"source: <mark>[^<]*Ada_Quill", (run.folder / "report.html").read_text())
    status, out, _ = run_cli(capsys, "report", run.folder, "--redact")
    text = (run.folder / "report-redacted.html").read_text() + out
    assert (status, re.findall(r"Quill|Oman|Brindle", text)) == (0, [])


def test_hostile_text_stays_text_in_a_spreadsheet_markdown_and_the_terminal(runs, tmp_path, capsys):
    with vestige.report(runs[0].folder, out=tmp_path / "a.csv").file.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 10 and [row["subject"][:5] for row in rows if "img" in row["subject"]] == ["'=1+1"]
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
    page = MarkdownIt().enable("table").render(vestige.report(runs[0].folder, out=tmp_path / "a.md").file.read_text())
    assert "&lt;img" in page and "<img" not in page and "<a " not in page
    status, out, _ = run_cli(capsys, "report", runs[0].folder)
    assert (status, "\x1b" in out, "=1+1" in out) == (0, False, True)


def test_runs_are_compared_target_by_target(runs, capsys):
    [gaps] = vestige.report(*(run.folder for run in runs)).differences
    assert gaps["ues"].value == pytest.approx(runs[1].metrics["ues"].value - runs[0].metrics["ues"].value)
    assert gaps["ues"].low <= gaps["ues"].value <= gaps["ues"].high and gaps["ues"].value > 0
    [same] = vestige.report(runs[0].folder, runs[0].folder).differences
    assert {(one.low, one.high) for one in same.values()} == {(0, 0)}
    assert "B less A" in run_cli(capsys, "report", runs[0].folder, runs[1].folder, "--verbose")[1]


def test_what_is_no_run_or_no_known_format_is_refused(runs, tmp_path):
    with pytest.raises(vestige.InputError, match="not a finished run"):
        vestige.report(tmp_path)
    with pytest.raises(vestige.InputError, match=r"\.html"):
        vestige.report(runs[0].folder, out=tmp_path / "a.pdf")
