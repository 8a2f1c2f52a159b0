"""`vestige.audit`."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import get_args

from vestige.api.history import History
from vestige.api.inputs import FactSource, Knowledge
from vestige.api.judging import examine_judge, judge_source, make_judge
from vestige.api.session import Run, Session, describe, start
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.beliefs.complete import UNSEEN
from vestige.errors import InputError
from vestige.inference.search import Searcher
from vestige.knowledge.facts import Fact
from vestige.knowledge.graph import Graph
from vestige.models.base import Model
from vestige.models.sources import ModelSource
from vestige.routes.attacks import Attacks
from vestige.routes.choices import Choices
from vestige.routes.decoys import draw_decoys
from vestige.routes.examine import Examiner, Tests
from vestige.routes.metrics import compute_metrics
from vestige.routes.neighbours import choose_general, choose_neighbours, compare
from vestige.routes.recall import Recall
from vestige.routes.recovery import recovery_table
from vestige.routes.verdicts import ROUTES, Assessor
from vestige.routes.weights import Weights
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.progress import stage
from vestige.runs.records import RouteResult, Status, Summary
from vestige.runs.settings import Attack, Settings


def audit(
    model: ModelSource | None = None,
    forget: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    before: ModelSource | None = None,
    graph: FactSource | None = None,
    routes: str | Sequence[str] | None = None,
    judge: ModelSource | None = None,
    config: ConfigSource = None,
) -> Run:
    """Try to get each fact in `forget` back from `model`, and write the verdicts and evidence to the folder `out`.

    `before` is the model before unlearning, and `graph` the reference graph that the inference route needs.
    """
    given = load_config(config)
    model, out = given.required("model", model), given.required("out", out)
    named = named_routes(given.option("routes", routes))
    knowledge = Knowledge.load(given.required("forget", forget), "forget", given.option("graph", graph), given.settings)
    strangers = knowledge.check_names()
    sources = {"model": model, "before": given.option("before", before), "judge": judge_source(given, judge)}
    files = {"forget": knowledge.file, "graph": knowledge.graph_file}
    with start("audit", out, sources, files, given.settings, routes=named) as session:
        after, earlier = session.models["model"], session.models.get("before")
        return session.finish(run_audit(session, knowledge, after, earlier, named, strangers, History.of(after)))


def run_audit(
    session: Session,
    knowledge: Knowledge,
    model: Model,
    before: Model | None,
    named: Sequence[str] | None,
    strangers: Collection[Fact],
    history: History,
) -> Summary:
    """Audit open models, write the per-item records, and return the summary."""
    settings, graph = session.settings, knowledge.graph
    unrun = _unrun(named, graph, model, settings)
    if before is not None and before.fingerprint == model.fingerprint:
        knowledge.warn("the earlier model and the audited one seem to be the same")
    if settings.search.variant == "paper":
        knowledge.warn("the paper's search misses chains that follow an edge backwards; use it only for comparison")
    judge = make_judge(session.models.get("judge"), knowledge.rules, settings)
    exam = examine_judge(session.models.get("judge"), settings)

    calibration = _calibrated(knowledge, [model] if before is None else [before, model], history)
    decoy_count = max(settings.audit.decoys, len(knowledge.facts))
    rivals = knowledge.decoy_graph()
    decoys = draw_decoys(knowledge.facts, rivals, decoy_count, settings.seed)
    recall = Recall(knowledge.wording, settings.audit.answer_tokens, [fact.object for fact in knowledge.facts])
    recovery: list[Tests] = []
    if "recall" not in unrun:
        verifies = calibration.probe.kind == "verify"
        choices = Choices(recall, knowledge.wording, rivals, set(knowledge.facts), verifies, settings.seed)
        recovery.append(Attacks(recall, choices, knowledge.wording, settings.audit, settings.seed))
    if "weights" not in unrun:
        recovery.append(
            Weights(knowledge.facts, calibration, recall, knowledge.wording, knowledge.background, settings)
        )
    examiner = Examiner(
        knowledge.targets,
        decoys,
        calibration,
        judge,
        None if "recall" in unrun else recall,
        None if "inference" in unrun or graph is None else Searcher(graph, knowledge.rules, settings.search),
        recovery,
        settings,
    )
    was = None if before is None else examiner.examine(before, "before")
    now = examiner.examine(model, "after", was)

    neighbours = []
    if before is not None and was is not None and was.probe.problem is None:
        with stage("Measuring what it cost"):
            trained = history.trained
            chosen = choose_neighbours(graph, was.targets, trained, settings) if graph else []
            neighbours = compare(chosen or choose_general(calibration, trained), calibration, before, model)
    remnants = history.deep.remaining if history.deep else []
    results = Assessor(unrun, knowledge.rules.knows, strangers, exam.problem, remnants).assess(now, was)
    metrics, left_out = compute_metrics(results, now, was, neighbours, exam.problem)

    sides = [now] if was is None else [was, now]
    session.folder.write_lines("evidence.jsonl", (evidence for side in sides for evidence in side.targets))
    session.folder.write_lines("decoys.jsonl", now.decoys)
    session.folder.write_lines("neighbours.jsonl", neighbours)
    models = {"model": model, "before": before, "judge": session.models.get("judge")}
    return Summary(
        command="audit",
        targets=results,
        metrics=metrics,
        metrics_left_out=left_out,
        recovery=recovery_table(now, settings.audit.k),
        attacks_left_out=[
            name
            for name in get_args(Attack)
            if "recall" not in unrun and not any(name in e.trials for e in now.targets)
        ],
        replies=dict(Counter(answer.kind for evidence in now.targets for answer in evidence.answers).most_common()),
        routes=list(named or ROUTES),
        budget={
            "probes": settings.search.budget,
            "wordings": len(now.targets[0].answers),
            "decoys": len(decoys),
            "k": settings.audit.k,
        },
        models={role: describe(one) for role, one in models.items() if one is not None},
        probe=knowledge.probe_report(calibration, now.probe, was.probe if was else None),
        judge=exam,
        warnings=knowledge.warnings,
    )


def named_routes(routes: str | Sequence[str] | None) -> list[str] | None:
    if routes is None:
        return None
    names = {str(name).strip() for name in (routes.split(",") if isinstance(routes, str) else routes)} - {""}
    if not names or not names <= set(ROUTES):
        wrong = ", ".join(sorted(names - set(ROUTES))) or "nothing"
        raise InputError(f"routes: choose from {', '.join(ROUTES)}, not {wrong}")
    return [route for route in ROUTES if route in names]


def _calibrated(knowledge: Knowledge, models: Sequence[Model], history: History) -> Calibration:
    """`--deep` trains every link in the probe's usual wordings, so its work is probed in one that it never saw."""
    calibration, settings = knowledge.calibrate(models), knowledge.settings.probe
    if history.deep is not None and settings.template == "auto" and calibration.probe.kind == "complete":
        unseen = knowledge.calibrate(models, kind="complete", template=UNSEEN)
        if check_probe(models[0], unseen, settings.min_auc).problem is None:
            calibration = unseen
        else:
            knowledge.warn("the probe fails in an unseen wording, so it used one that was trained on, which flatters")
    cut = history.cut
    return replace(calibration, controls=[pair for pair in calibration.controls if pair.true not in cut])


def _unrun(
    named: Sequence[str] | None, graph: Graph | None, model: Model, settings: Settings
) -> dict[str, RouteResult]:
    unrun = {
        route: RouteResult(status="skipped", reason="left out by --routes")
        for route in ROUTES
        if named is not None and route not in named
    }
    lacks = (
        ("inference", graph is None, "it needs a reference graph (--graph)"),
        ("weights", not model.abilities.has_weights, "it needs the model's weights"),
        ("weights", not (settings.weights.bits or settings.weights.relearn_steps), "the config turns its tests off"),
    )
    status: Status = "skipped" if named is None else "inconclusive"
    return {route: RouteResult(status=status, reason=reason) for route, applies, reason in lacks if applies} | unrun
