"""The first screen must be true of the run, and its commands must work as they are printed."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import vestige
from tests.agents import ADA, ScriptedAgent, write_stores
from tests.believer import MUNICH, WORLD_FACTS
from tests.cli.running import run_cli
from vestige.reporting import advice, glossary, outcome, overview
from vestige.reporting.contents import Contents
from vestige.runs.folder import RunFolder
from vestige.runs.reasons import Code
from vestige.runs.records import Metric, RouteResult

QUICK = """audit = {decoys = 0, attacks = []}
search = {budget = 20, crawl = false}
probe.facts = 48
weights = {bits = [8], relearn_steps = 0}
training = {epochs = 2, rounds = 1, checks = 0}
"""


def read(run):
    return Contents.read(RunFolder(run.folder))


def changed(run, **fields):
    return replace(run, summary=run.summary.model_copy(update=fields))


def with_routes(run, verdict, **routes):
    """Every target gets these statuses, each as (status, code)."""
    results = {name: RouteResult(status=status, code=code, reason="") for name, (status, code) in routes.items()}
    code = next(iter(results.values())).code
    targets = run.summary.targets
    return changed(
        run,
        targets=[
            t.model_copy(update={"verdict": verdict, "code": code, "routes": t.routes | results}) for t in targets
        ],
    )


def said(run):
    return " ".join(f"{step.words} {step.command}" for step in advice.next_steps(run))


def commands(out):
    return [shlex.split(line)[1:] for line in out.splitlines() if line.startswith("  vestige ")]


def test_the_printed_commands_run_as_they_are_and_the_output_fits_a_screen(taught, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my facts.csv").write_text("subject,relation,object\n" + ",".join(MUNICH))
    Path("graph.csv").write_text("\n".join(map(",".join, [MUNICH._fields, *WORLD_FACTS])).replace(", ", " "))
    Path("quick.toml").write_text(f"routes = 'recall'\nmethod = 'ga'\ngraph = 'graph.csv'\n{QUICK}")
    audit = ["audit", "--model", taught.model_folder, "--forget", "my facts.csv", "--config", "quick.toml"]
    status, out, _ = run_cli(capsys, *audit)
    assert (status, len(out.splitlines()) <= 24) == (0, True)
    assert "Report: vestige-runs/audit-1/report.html" in out and "what it tries" not in out
    assert "what it tries" in run_cli(capsys, *audit, "--verbose")[1]
    unlearn, more, tools = commands(out)
    assert tools[tools.index("--tools") + 1] == "TOOLS.toml" and "--tools" not in more

    assert run_cli(capsys, *more)[0] == 0
    assert RunFolder("vestige-runs/audit-2").summary().routes == ["recall", "inference", "weights"]
    assert run_cli(capsys, *unlearn)[0] == 0
    summary = RunFolder("vestige-runs/unlearn-1").summary()
    assert (summary.training.method, summary.was_looped) == ("level", True)


def test_with_no_out_the_same_command_resumes_and_a_changed_file_gets_a_new_folder(taught, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("quick.toml").write_text(QUICK)

    def folder():
        return vestige.audit(taught.model_folder, "facts.csv", routes="recall", config="quick.toml").folder

    Path("facts.csv").write_text("subject,relation,object\nMunich,country,Germany")
    assert folder() == folder() == Path("vestige-runs/audit-1")
    Path("facts.csv").write_text("subject,relation,object\nPisa,country,Italy")
    assert folder() == Path("vestige-runs/audit-2")
    vestige.purge("vestige-runs/audit-2")
    assert folder() == Path("vestige-runs/audit-3")


def test_a_run_folder_stands_for_its_targets(runs, tmp_path):
    again = vestige.audit(ScriptedAgent(), runs[0].folder, routes="recall", out=tmp_path / "run")
    assert [(t.id, t.triple, t.request) for t in again.targets] == [
        (t.id, t.triple, t.request) for t in runs[0].targets
    ]


def test_the_default_method_is_not_advised_where_it_has_just_failed(runs):
    run = read(runs[0])
    run = changed(run, models={"model": run.summary.models["model"].model_copy(update={"has_weights": True})})
    assert "with default settings" in said(run) and "already" not in said(run)
    assert "already unlearned" in (after := said(changed(run, was_looped=True))) and "default" not in after


@pytest.mark.parametrize("redact", [False, True])
def test_the_guard_is_advised_only_where_a_tool_handed_something_over(tmp_path, redact):
    tools = write_stores(tmp_path)[1:]
    fetched = read(vestige.audit(ScriptedAgent(), [ADA], tools=tools, routes="tools", out=tmp_path / "a"))
    # As the first release stored an agent that answered from memory.
    report = fetched.summary.tools
    report = report.model_copy(update={"with_tools": report.with_tools.model_copy(update={"by_channel": {}})})
    recalled = replace(changed(fetched, tools=report), episodes=[])
    first, second = (said(run.redacted() if redact else run) for run in (fetched, recalled))
    assert ("the guard" in first, "Unlearn" in first, "vestige guard" in first) == (True, False, not redact)
    assert ("the guard" in second, "Unlearn" in second) == (False, True)


def test_a_route_that_decided_nothing_is_not_called_tested(runs):
    clear = ("clear", Code.NOTHING_FOUND)
    run = with_routes(read(runs[0]), "inconclusive", inference=("inconclusive", Code.PROBE_FAILED), recall=clear)
    rows = overview.rows(run)
    assert "reasoning" not in rows["Tested"] and "beliefs: tried, but nothing was decided" in rows["Not tested"]
    assert outcome.headline(run.summary) == "The tests could not decide on any of the 10 facts."


def test_no_leaks_never_stands_alone_while_something_is_open(runs):
    run = with_routes(read(runs[0]), "not_recovered", recall=("clear", None), inference=("clear", None))
    first, second, *rest = run.summary.targets
    assert outcome.headline(run.summary) == "0 of 10 facts came back."
    opened = [first.model_copy(update={"verdict": "inconclusive"}), second.model_copy(update={"in_stores": True})]
    assert outcome.headline(changed(run, targets=[*opened, *rest]).summary) == (
        "0 of 10 facts came back, but 1 could not be decided and the stores still hold 1."
    )


def test_a_damaged_model_comes_first(runs):
    run = changed(read(runs[0]), metrics={"retained": Metric(value=0.4, low=0.2, high=0.6, n=20)})
    assert outcome.headline(run.summary).startswith("The model is damaged: it keeps 40% of the other facts.")
    assert said(run).startswith("Do not ship")
    assert overview.cost_words(run.summary) == "12 other facts, in a sample of 20 that it knew before."
    few = changed(run, metrics={"retained": Metric(value=0.0, low=0.0, high=0.66, n=2)})
    assert "it keeps 0% of the other facts, in a sample of only 2. " in outcome.headline(few.summary)


def test_unlearning_is_not_blamed_where_the_earlier_model_did_no_better(tiny_folder, tmp_path):
    config = {"audit": {"decoys": 0, "attacks": []}, "probe": {"facts": 48}, "search": {"crawl": False, "budget": 5}}
    given = {"before": tiny_folder, "graph": WORLD_FACTS, "routes": "recall", "config": config}
    run = vestige.audit(tiny_folder, [MUNICH], out=tmp_path / "run", **given)
    assert run.summary.probe.check.problem and not re.search("damaged", (run.folder / "report.html").read_text())


def test_every_cause_of_doubt_has_everyday_words():
    decided = {Code.RECOVERED, Code.HANDED_OVER, Code.IN_PROMPT, Code.NOTHING_FOUND}
    assert {code for code in Code if glossary.doubt(code) is None} == decided
