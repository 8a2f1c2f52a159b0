"""Runs the routes that ask the model alone: recall, inference and weights."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from vestige.api.history import History
from vestige.api.inputs import Knowledge
from vestige.api.judging import examine_judge, make_judge
from vestige.api.session import Session
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.beliefs.complete import UNSEEN
from vestige.inference.search import Searcher
from vestige.knowledge.facts import Fact
from vestige.models.base import Model
from vestige.routes.attacks import Attacks
from vestige.routes.choices import Choices
from vestige.routes.decoys import draw_decoys
from vestige.routes.examine import Examiner, Findings, Tests
from vestige.routes.metrics import compute_metrics
from vestige.routes.neighbours import choose_general, choose_neighbours, compare
from vestige.routes.recall import Recall
from vestige.routes.recovery import recovery_table
from vestige.routes.verdicts import Assessor, Statuses
from vestige.routes.weights import Weights
from vestige.runs.progress import stage
from vestige.runs.records import Metric, NeighbourRecord, TargetResult
from vestige.runs.settings import Attack


@dataclass(frozen=True)
class Examination:
    after: Statuses
    before: Statuses
    summary: dict[str, Any]
    """Its part of the summary."""
    _findings: tuple[Findings, Findings | None]
    _neighbours: list[NeighbourRecord]

    def metrics(self, results: Sequence[TargetResult]) -> dict[str, Metric | str]:
        return compute_metrics(results, *self._findings, self._neighbours, self.summary["judge"].problem)


def examine(
    session: Session,
    knowledge: Knowledge,
    model: Model,
    before: Model | None,
    unrun: Collection[str],
    strangers: Collection[Fact],
    history: History,
) -> Examination:
    """It writes the per-item records."""
    settings, graph = session.settings, knowledge.graph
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
    statuses = Assessor(unrun, knowledge.rules.knows, strangers, exam.problem, remnants).assess(now, was)

    sides = [now] if was is None else [was, now]
    session.folder.write_lines("evidence.jsonl", (evidence for side in sides for evidence in side.targets))
    session.folder.write_lines("decoys.jsonl", now.decoys)
    session.folder.write_lines("neighbours.jsonl", neighbours)
    tried = {name for evidence in now.targets for name in evidence.trials}
    summary = {
        "recovery": recovery_table(now, settings.audit.k),
        "attacks_left_out": [name for name in get_args(Attack) if "recall" not in unrun and name not in tried],
        "replies": dict(Counter(answer.kind for evidence in now.targets for answer in evidence.answers).most_common()),
        "budget": {
            "probes": settings.search.budget,
            "wordings": len(now.targets[0].answers),
            "decoys": len(decoys),
            "k": settings.audit.k,
        },
        "probe": knowledge.probe_report(calibration, now.probe, was.probe if was else None),
        "judge": exam,
    }
    return Examination(*statuses, summary, (now, was), neighbours)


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
