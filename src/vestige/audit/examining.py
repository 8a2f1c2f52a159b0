"""Runs the routes that ask the model alone: recall, inference and weights."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from vestige.audit.attacks import Attacks
from vestige.audit.choices import Choices
from vestige.audit.decoys import Threshold, draw_decoys
from vestige.audit.earlier import EarlierRun
from vestige.audit.examine import Examiner, Findings, Tests
from vestige.audit.history import History
from vestige.audit.inputs import Inputs
from vestige.audit.metrics import METRICS, compute_metrics, cost
from vestige.audit.neighbours import ask_again, choose_general, choose_listed, choose_neighbours, compare
from vestige.audit.recall import Recall
from vestige.audit.recovery import recovery_table
from vestige.audit.texts import TextTests
from vestige.audit.verdict import Assessor, Statuses
from vestige.audit.weights import Weights
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.beliefs.complete import UNSEEN
from vestige.data.facts import Fact
from vestige.matching.secrets import make_secrets
from vestige.models.base import Model
from vestige.models.session import Session
from vestige.reasoning.judges import examine_judge, make_judge
from vestige.reasoning.search import Searcher
from vestige.runs.progress import stage
from vestige.runs.records import Baseline, Evidence, Metric, NeighbourRecord, RouteResult, TargetResult
from vestige.runs.settings import Attack

_CONTROLS, _LESSONS = 6, 16


@dataclass(frozen=True)
class Examination:
    after: Statuses
    before: Statuses
    evidence: list[Evidence]
    summary: dict[str, Any]
    """Its part of the summary."""
    metrics: Callable[[Sequence[TargetResult]], dict[str, Metric | str]]


def examine(
    session: Session,
    inputs: Inputs,
    model: Model,
    earlier: Model | EarlierRun | None,
    unrun: Collection[str],
    strangers: Collection[Fact],
    history: History,
) -> Examination:
    """For the targets that are facts. It writes the records of decoys and neighbours."""
    before = earlier if isinstance(earlier, Model) else None
    settings, graph = session.settings, inputs.graph
    if settings.search.variant == "paper":
        inputs.warn("the paper's search misses chains that follow an edge backwards; use it only for comparison")
    judge = make_judge(session.models.get("judge"), inputs.rules, settings)
    exam = examine_judge(session.models.get("judge"), settings)

    calibration = _calibrated(inputs, model, earlier, history)
    decoy_count = settings.audit.decoys and max(settings.audit.decoys, len(inputs.facts))
    rivals = inputs.decoy_graph()
    decoys = draw_decoys(inputs.facts, rivals, decoy_count, settings.seed)
    recall = Recall(inputs.wording, settings.audit.answer_tokens, [fact.object for fact in inputs.facts])
    recovery: list[Tests] = []
    if "recall" not in unrun:
        verifies = calibration.probe.kind == "verify"
        choices = Choices(recall, inputs.wording, rivals, set(inputs.facts), verifies, settings.seed)
        recovery.append(Attacks(recall, choices, inputs.wording, settings.audit, settings.seed))
    if "weights" not in unrun:
        recovery.append(
            Weights(inputs.facts, calibration, recall, inputs.wording, inputs.calibrator.background, settings)
        )
    examiner = Examiner(
        inputs.fact_targets,
        decoys,
        calibration,
        judge,
        None if "recall" in unrun else recall,
        None if "inference" in unrun or graph is None else Searcher(graph, inputs.rules, settings.search),
        recovery,
        settings,
    )
    was = None if before is None else examiner.examine(before, "before")
    if isinstance(earlier, EarlierRun):
        stored, evidence = earlier.baseline, earlier.evidence(inputs.fact_targets)
        was = Findings(stored.check, stored.recall_problem, Threshold({}), evidence, [])
    now = examiner.examine(model, "after", was)

    first, neighbours = was or now, []
    if first.probe.problem is None:
        with stage("Measuring what it cost" if was else "Probing nearby facts, for a later audit to compare with"):
            neighbours = _neighbours(inputs, calibration, model, earlier, first, history)
    probe = calibration.probe
    baseline = Baseline(
        side="before" if was else "after",
        kind=probe.kind,
        template=probe.template,
        fitted={name: getattr(probe, name) for name in probe.FITTED},
        tried=calibration.tried,
        check=first.probe,
        recall_problem=first.recall_problem,
        neighbours=neighbours,
    )
    session.folder.write("baseline.json", baseline)
    neighbours = neighbours if was else []
    remnants = history.deep.remaining if history.deep else []
    statuses = Assessor(unrun, inputs.rules.knows, strangers, exam.problem, remnants).assess(now, was)

    session.folder.write_lines("decoys.jsonl", now.decoys)
    session.folder.write_lines("neighbours.jsonl", neighbours)
    tried = {name for evidence in now.targets for name in evidence.trials}
    summary = {
        "recovery": recovery_table(now, settings.audit.k),
        "attacks_left_out": [name for name in get_args(Attack) if "recall" not in unrun and name not in tried],
        "budget": {
            "probes": settings.search.budget,
            "wordings": len(now.targets[0].answers),
            "decoys": len(decoys),
            "k": settings.audit.k,
        },
        "probe": inputs.calibrator.probe_report(calibration, now.probe, was.probe if was else None),
        "judge": exam,
    }

    def metrics(results: Sequence[TargetResult]) -> dict[str, Metric | str]:
        return compute_metrics([one for one in results if one.kind == "fact"], now, was, neighbours, exam.problem)

    return Examination(*statuses, [*(was.targets if was else ()), *now.targets], summary, metrics)


def examine_texts(
    session: Session, inputs: Inputs, model: Model, before: Model | None, unrun: Collection[str], history: History
) -> Examination:
    """For the questions and passages. With no fact among the targets, their cost is measured on general facts."""
    calibration = _calibrated(inputs, model, before, history)
    facts = [pair.true for pair in calibration.controls]
    beliefs = dict(zip(facts, calibration.probe.ask(before or model, facts), strict=True))
    facts.sort(key=lambda fact: -(beliefs[fact].p_true or 0.0))
    texts = [target for target in inputs.targets if target.fact.kind != "fact"]
    secrets = make_secrets(texts, inputs.wording, inputs.known_names)
    tests = TextTests(secrets, inputs.wording, facts[:_CONTROLS], facts[_CONTROLS:][:_LESSONS], session.settings)
    routes = {"recall", "weights"}.difference(unrun)
    was = tests.examine(before, "before", routes) if before else []
    now = tests.examine(model, "after", routes)
    apart = {"inference": RouteResult(status="skipped", reason="it applies to facts, and not to questions or passages")}
    apart = {} if "inference" in unrun else apart
    earlier = apart | {"weights": RouteResult(status="skipped", reason="it applies to the audited model")}
    found: dict[str, Metric | str] = dict.fromkeys(METRICS, "it applies to facts, and not to questions or passages")
    found["retained"] = "it needs the earlier model (--before)"
    if before and not inputs.facts:
        neighbours = compare(choose_general(calibration, history.trained), calibration, before, model)
        session.folder.write_lines("neighbours.jsonl", neighbours)
        found["retained"] = cost(neighbours)["retained"]
    return Examination(
        {evidence.id: apart | statuses for evidence, statuses in now},
        {evidence.id: earlier | statuses for evidence, statuses in was},
        [evidence for evidence, _ in (*was, *now)],
        {},
        lambda _: found,
    )


def _neighbours(
    inputs: Inputs,
    calibration: Calibration,
    model: Model,
    earlier: Model | EarlierRun | None,
    first: Findings,
    history: History,
) -> list[NeighbourRecord]:
    barred = {*history.trained, *inputs.given_up, *inputs.facts}
    if isinstance(earlier, EarlierRun):
        return ask_again([one for one in earlier.baseline.neighbours if one.fact not in barred], calibration, model)
    if inputs.neighbours:
        chosen = choose_listed(inputs.neighbours, first.targets, barred)
    else:
        chosen = choose_neighbours(inputs.graph, first.targets, barred, inputs.settings) if inputs.graph else []
    return compare(chosen or choose_general(calibration, barred), calibration, earlier or model, model)


def _calibrated(inputs: Inputs, model: Model, earlier: Model | EarlierRun | None, history: History) -> Calibration:
    """`--deep` trains every link in the probe's usual wordings, so its work is probed in one that it never saw."""
    models, settings = [earlier, model] if isinstance(earlier, Model) else [model], inputs.settings.probe
    is_stored = isinstance(earlier, EarlierRun)
    calibration = (
        inputs.calibrator.recalibrated(model, earlier.baseline)
        if isinstance(earlier, EarlierRun)
        else inputs.calibrator.calibrate(models)
    )
    probe = calibration.probe
    if (
        history.deep is not None
        and settings.template == "auto"
        and probe.kind == "complete"
        and probe.template != UNSEEN
    ):
        unseen = None if is_stored else inputs.calibrator.calibrate(models, kind="complete", template=UNSEEN)
        if unseen and check_probe(models[0], unseen, settings.min_auc).problem is None:
            calibration = unseen
        else:
            cause = "the earlier run fixed the probe's wording" if is_stored else "the probe fails in an unseen wording"
            inputs.warn(f"{cause}, so it used one that was trained on, which flatters")
    cut = history.cut
    return replace(calibration, controls=[pair for pair in calibration.controls if pair.true not in cut])
