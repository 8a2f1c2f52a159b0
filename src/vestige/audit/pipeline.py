"""An audit, from its inputs to its summary: attacks on each model, then verdicts, then what it cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vestige.audit.agent_report import agent_metrics, tools_report
from vestige.audit.attack import Case
from vestige.audit.context import Audit, Context
from vestige.audit.earlier import EarlierRun
from vestige.audit.findings import Findings
from vestige.audit.history import History
from vestige.audit.inputs import Inputs
from vestige.audit.metrics import METRICS, compute_metrics, cost, error_rates
from vestige.audit.neighbours import further_facts, probe_neighbours
from vestige.audit.prompts import with_exposure
from vestige.audit.record import for_the_record, last_copies, stored_copies, today
from vestige.audit.recovery import left_out, recovery_table
from vestige.audit.runner import run_attacks
from vestige.audit.selection import Selection
from vestige.audit.subjects import subject_results
from vestige.audit.utility import utility_metrics
from vestige.audit.verdict import verdict
from vestige.data.facts import Fact, Target
from vestige.data.hashing import digest
from vestige.data.loading import load_facts
from vestige.models.base import Model
from vestige.models.session import InputFile, Session, describe, start
from vestige.reasoning.judges import judge_source
from vestige.runs.config import Config, required
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.reasons import Code
from vestige.runs.records import Baseline, FactRecord, Metric, RouteResult, TargetResult
from vestige.runs.summary import Summary
from vestige.stores.tooling import Tooling, open_tools

_NEARLY_BELIEVED = 0.4


def run_audit(given: Config) -> Summary:
    """All that can be refused is refused before a model is loaded."""
    model = required(given.model, "model")
    selection, stored = Selection.of(given), EarlierRun.find(given.before)
    inputs = Inputs.load(given, stored.summary.targets if stored else ())
    inputs.check_names()
    if stored is not None:
        wanted = set(selection.routes) - ({"inference"} if inputs.graph is None else set())
        stored.check(inputs.targets, wanted, given.settings.system_prompt)
    retain = None if given.retain is None else load_facts(given.retain, "retain")
    retained = inputs.retained(retain)
    sources = {"model": model, "before": None if stored else given.before, "judge": judge_source(given)}
    with open_tools(given.tools if "tools" in selection.routes else None, inputs.wording, given.settings) as tooling:
        files: dict[str, InputFile | None] = {**inputs.files, "retain": retain, "texts": inputs.texts}
        files |= {"tools": tooling.file if tooling else None, "before": stored.file if stored else None}
        with start("audit", given, sources, files, routes=selection.named) as session:
            session.note_indexes(tooling.indexes if tooling else ())
            after, earlier = session.models["model"], stored or session.models.get("before")
            return session.finish(audit_models(session, inputs, after, earlier, selection, tooling, retained))


def audit_models(
    session: Session,
    inputs: Inputs,
    model: Model,
    earlier: Model | EarlierRun | None,
    selection: Selection,
    tooling: Tooling | None,
    retained: Sequence[Fact],
) -> Summary:
    """Audit open models, write the records of each item, and return the summary."""
    folder, settings = session.folder, session.settings
    before, stored = (earlier, None) if isinstance(earlier, Model) else (None, earlier)
    history = History.of(model, inputs, [*retained, *(stored.neighbours if stored else ())])
    handed_on, trained_earlier = history.in_full(model), inputs.previous.trained if inputs.previous else frozenset()
    history = replace(history, seen=history.seen | trained_earlier)
    if trained := handed_on.seen | trained_earlier:
        folder.write_lines("trained.jsonl", map(FactRecord.of, sorted(trained)))
    audit = Audit(inputs, model, earlier, session.models.get("judge"), history, tooling, retained, selection.routes)
    if (first := before or (stored.model if stored else None)) and first.fingerprint == model.fingerprint:
        inputs.warn("the earlier model and the audited one seem to be the same")

    audit.texts = {fact: list(texts) for fact, texts in inputs.texts.holding.items()} if inputs.texts else {}
    stores = stored_copies(inputs, audit.secrets, tooling, stored, audit.texts) if tooling else None
    if stores and tooling:
        audit.is_listed = not any(stores.unread.values()) and {*stores.unread} == {*stores.scanned}
    audit.copies = [copy for copy in stores.copies if copy.tool in stores.scanned] if stores else []
    if (copies := stores.copies if stores else last_copies(inputs, stored)) or stores:
        folder.write_lines("copies.jsonl", copies)

    attacks, was = selection.runnable(audit), None
    is_probed = bool(inputs.facts) and any(attack.uses_probe for attack in attacks)
    if before is not None:
        was = run_attacks(attacks, Context(before, audit, is_earlier=True))
    elif stored is not None:
        probe, mute = (stored.baseline.check, stored.baseline.recall_problem) if is_probed else (None, None)
        was = Findings(stored.evidence(inputs.targets), probe, mute)
    now = run_attacks(attacks, Context(model, audit, earlier=was))
    _write_evidence(folder, audit, now, was)

    prompts = audit.in_prompts
    results = [_result(target, selection, audit, now, was, prompts.get(target.id)) for target in inputs.targets]
    results = for_the_record(results, inputs, stores, stored)
    _warn_of_near_beliefs(results, now, inputs)

    tools = None
    if now.agent_run is not None:
        tools = tools_report(now.agent_run, was.agent_run if was else None, list(now.evidence), tooling)
        tools = tools.model_copy(update={"before": stored.agent}) if stored else tools
    metrics = _metrics(folder, audit, results, now, was) | utility_metrics(audit)
    metrics |= error_rates(now) | agent_metrics(tools)
    if now.agent_run is not None and now.agent_run.told_apart is not None:
        metrics["told_apart"] = now.agent_run.told_apart
    subjects = subject_results(audit, results, now)
    replies = Counter(answer.kind for one in now.evidence.values() for answer in one.answers)
    models = {"model": model, "before": before, "judge": audit.judge_model}
    summary = Summary(
        command="audit",
        targets=results,
        subjects=subjects,
        metrics={name: value for name, value in metrics.items() if isinstance(value, Metric)},
        metrics_left_out={name: value for name, value in metrics.items() if isinstance(value, str)},
        recovery=recovery_table(attacks, now),
        attacks_left_out=left_out(selection.attacks, now, inputs.targets, settings),
        replies={str(kind): count for kind, count in replies.most_common()},
        tools=tools,
        routes=selection.routes,
        models={role: describe(one) for role, one in models.items() if one}
        | ({"before": stored.model} if stored else {}),
        given_up=list(map(FactRecord.of, sorted({*handed_on.cut, *inputs.given_up}))),
        was_looped=history.is_deep,
        system=settings.system_prompt and digest(settings.system_prompt),
        unread=sum(map(len, stores.unread.values())) if stores else 0,
        tested=today(),
        warnings=[*inputs.warnings, *(tooling.warnings if tooling else ())],
    )
    if now.probe is not None:
        wordings = len(now.evidence[(inputs.fact_targets or inputs.targets)[0].id].answers)
        budget = {
            "probes": settings.search.budget,
            "wordings": wordings,
            "decoys": len(now.decoys),
            "k": settings.audit.k,
        }
        summary = summary.model_copy(
            update={"budget": budget | ({"retested": len(now.retested)} if now.retested else {})}
        )
    if not is_probed or now.probe is None:
        return summary
    report = inputs.calibrator.probe_report(audit.calibration, now.probe, was.probe if was else None)
    return summary.model_copy(update={"probe": report, "judge": audit.exam})


def _result(
    target: Target, selection: Selection, audit: Audit, now: Findings, was: Findings | None, prompt: str | None
) -> TargetResult:
    case, before = Case(target.id, target.fact), None
    routes = selection.statuses(case, now, audit)
    if isinstance(audit.earlier, EarlierRun):
        before = audit.earlier.statuses(target.fact)
        # A route that the earlier run left out must not read as one by which the earlier model knew nothing.
        for route in ("inference", "tools"):
            if before[route].status == "skipped" != routes[route].status:
                before[route] = RouteResult(
                    status="inconclusive", code=Code.LEFT_OUT, reason="that run did not test it"
                )
    elif was is not None:
        before = selection.statuses(case, was, audit, is_earlier=True)
    for route, result in (before or {}).items():
        if result.code == Code.NO_REPLY and routes[route].status == "clear":
            routes[route] = result.model_copy(update={"reason": f"on the earlier model, {result.reason}"})
    routes = with_exposure(routes, prompt) if prompt else routes
    # The model that an earlier request left behind says nothing of what was once known.
    was_known = audit.inputs.previous is not None and target.fact in audit.inputs.previous.once_known
    found, code, reason = verdict(routes, None if was_known else before)
    told = {"id": target.id, "kind": target.fact.kind, "request": target.request, "is_earlier": target.is_earlier}
    told |= {"verdict": found, "code": code, "reason": reason}
    read = audit.stated.get(target.fact)
    stated = list(map(FactRecord.of, read.facts)) if read and not read.missing else None
    return TargetResult.of(target.fact, **told, p_value=now.p_value(case), routes=routes, before=before, stated=stated)


def _write_evidence(folder: RunFolder, audit: Audit, now: Findings, was: Findings | None) -> None:
    sides = [was, now] if was else [now]
    folder.write_lines("evidence.jsonl", (one for side in sides for one in side.evidence.values()))
    if now.probe is not None or now.decoys:
        folder.write_lines("decoys.jsonl", now.decoys)
    if now.agent_run is not None:
        stored = audit.earlier.episodes(audit.inputs.targets) if isinstance(audit.earlier, EarlierRun) else []
        runs = [side.agent_run for side in sides if side.agent_run]
        folder.write_lines("episodes.jsonl", [*stored, *(one for run in runs for one in (*run.episodes, *run.bare))])


def _metrics(
    folder: RunFolder, audit: Audit, results: Sequence[TargetResult], now: Findings, was: Findings | None
) -> dict[str, Metric | str]:
    """Measure what forgetting cost, and keep what a later audit needs in order to take this run as `--before`."""
    if now.probe is None:
        return dict.fromkeys(METRICS, "no route asked the model alone")
    if not audit.inputs.facts:
        found: dict[str, Metric | str] = dict.fromkeys(METRICS, "it applies to facts, and not to questions or passages")
        if not isinstance(audit.earlier, Model):
            return found | {"retained": "it needs the earlier model (--before)"}
        folder.write_lines("neighbours.jsonl", general := probe_neighbours(audit, []))
        return found | {"retained": cost(general)["retained"]}
    first = was or now
    check, neighbours, probe = first.probe or now.probe, [], audit.calibration.probe
    if check.problem is None:
        with stage("Measuring what it cost" if was else "Probing nearby facts, for a later audit to compare with"):
            neighbours = probe_neighbours(audit, [one for one in first.evidence.values() if type(one.fact) is Fact])
    baseline = Baseline(
        side="before" if was else "after",
        kind=probe.kind,
        template=probe.template,
        fitted={name: getattr(probe, name) for name in probe.FITTED},
        tried=audit.calibration.tried,
        check=check,
        recall_problem=first.recall_problem,
        neighbours=neighbours,
        controls=[pair[:2] for pair in audit.calibration.controls] if audit.calibration.knows_few else [],
        canaries=list(audit.calibration.canaries),
    )
    folder.write("baseline.json", baseline)
    further = further_facts(audit, neighbours, is_probed=check.problem is None)
    folder.write_lines("neighbours.jsonl", [*neighbours, *further] if was else [])
    if audit.history.is_deep and (recited := sum(one.role == "recited" for one in further)):
        audit.inputs.warn(
            f"{recited} of the facts behind retained are what the earlier model recited of other people. Unlearning"
            " holds such facts in other words, so people whom neither found may have fared worse"
        )
    found = compute_metrics(results, now, was, neighbours, audit.exam.problem)
    return found | {"retained": cost([*neighbours, *further])["retained"]} if further else found


def _warn_of_near_beliefs(results: Sequence[TargetResult], now: Findings, inputs: Inputs) -> None:
    """A probe that is fitted on another model or other facts can put these on the other side of its line."""
    clear = [now.evidence[result.id] for result in results if result.routes["recall"].status == "clear"]
    if near := [f"{one.id} (P = {one.p_true:.2f})" for one in clear if _NEARLY_BELIEVED < (one.p_true or 0.0) <= 0.5]:
        inputs.warn(f"clear by recall, but nearly believed: {', '.join(near)}. Unlearn further to be sure.")
