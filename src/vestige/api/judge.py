"""`vestige.judge`: scores subgraphs, and checks a judge against labels."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

from vestige.data.facts import Fact, FactFile
from vestige.data.graph import Graph
from vestige.data.loading import FactSource
from vestige.data.readers import read_subgraphs
from vestige.data.targets import Vocabulary
from vestige.errors import InputError
from vestige.models.session import describe
from vestige.models.sources import ModelSource, open_model
from vestige.reasoning.agreement import agreement
from vestige.reasoning.exam import labelled_cases
from vestige.reasoning.judges import examine_judge, judge_source, make_judge
from vestige.reasoning.rule_judge import RuleJudge
from vestige.reasoning.rules import Rules
from vestige.reasoning.sheet import export_sheet, read_sheet
from vestige.reasoning.subgraph import Edge, Judgement, Subgraph, edge_records
from vestige.reporting.page import write_page
from vestige.runs.config import ConfigSource, load_config, required
from vestige.runs.folder import RunFolder
from vestige.runs.progress import log, stage
from vestige.runs.records import EdgeRecord, Evidence, FactRecord
from vestige.runs.settings import Settings
from vestige.runs.summary import AgreementRecord, JudgeReport, ModelReport, RunConfig
from vestige.stores.graph import load_graph

BUILT_IN_LABELS = "built-in"


class JudgedFact(FactRecord):
    score: int | None
    """0 to 5, where 3 or more is inferable. None is unscored."""
    reason: str
    chain: list[EdgeRecord] = []
    rounds: list[int | None] = []
    reasoning: list[str] = []
    edges_cut: int = 0
    label: int | None = None


@dataclass(frozen=True)
class JudgeResult:
    facts: list[JudgedFact] = field(default_factory=list)
    judge: JudgeReport | None = None
    model: ModelReport | None = None
    agreements: list[AgreementRecord] = field(default_factory=list)
    """With `labels`: the judge against the labels and, for a language model, against the rules judge."""
    exported: int | None = None
    """With `export`: the number of cases written."""


def judge(
    subgraphs: str | os.PathLike[str] | None = None,
    *,
    graph: FactSource | None = None,
    judge: ModelSource | None = None,
    export: str | os.PathLike[str] | None = None,
    labels: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
) -> JudgeResult:
    """Score the subgraphs of a file in the paper's format, or of a finished run, without probing.

    `export` writes a sheet for people to score instead. `labels` reads one back, or with "built-in" takes the shipped
    model-labelled cases, and reports how well the judge agrees.

    >>> run = vestige.audit(model, "forget.csv", graph="graph.tsv", out="runs/audit", config="small.toml")
    >>> vestige.judge(run.folder).facts[0].score
    5
    """
    given = load_config(config, subgraphs=subgraphs, graph=graph, judge=judge, export=export, labels=labels)
    settings, export, labels = given.settings, given.export, given.labels
    if export is not None and labels is not None:
        raise InputError("give either export or labels: first export a sheet, then read it back once it is scored")
    source = given.subgraphs if labels else required(given.subgraphs, "subgraphs")
    run = RunFolder(source) if source is not None and Path(source).is_dir() else None
    found = [] if source is None else _stored(run) if run else _from_file(Path(source))
    if export is not None:
        usable = [subgraph for subgraph, obstacle in found if obstacle is None]
        cases = settings.judging.sheet_cases
        return JudgeResult(exported=export_sheet(usable, Path(export), cases=cases, seed=settings.seed))

    if run and not settings.rules:
        settings = settings.model_copy(
            update={"rules": Settings.model_validate(run.read("config.json", RunConfig).settings).rules}
        )
    rules = _rules([subgraph.target for subgraph, _ in found], given.graph, run, settings)
    marks: list[int | None] = [None] * len(found)
    if labels is not None:
        sheet = labelled_cases() if labels == BUILT_IN_LABELS else read_sheet(Path(labels))
        found, marks = [(subgraph, None) for subgraph, _ in sheet], [mark for _, mark in sheet]

    with run.opened() if run else nullcontext() as cache:
        named = judge_source(given)
        model = None if named is None else open_model(named, settings, cache.scoped("judge") if cache else None)
        chosen = make_judge(model, rules, settings)
        with stage("Judging the subgraphs"):
            exam = examine_judge(model, settings)
            scored = iter(chosen.judge([subgraph for subgraph, obstacle in found if obstacle is None]))
        judgements = [next(scored) if obstacle is None else Judgement(None, obstacle) for _, obstacle in found]
        agreements = []
        if labels is not None:
            against = (
                "the built-in model-labelled cases" if labels == BUILT_IN_LABELS else f"the sheet {Path(labels).name}"
            )
            agreements.append(_agreement(chosen.name, judgements, against, marks, labels != BUILT_IN_LABELS))
            if model is not None:
                by_rules = RuleJudge(rules).judge([subgraph for subgraph, _ in found])
                agreements.append(_agreement(chosen.name, judgements, "the rules judge", [j.score for j in by_rules]))
            if run:
                _record(run, agreements)
    facts = list(map(_judged, (subgraph for subgraph, _ in found), judgements, marks))
    return JudgeResult(facts, exam, describe(model) if model else None, agreements)


_Found = list[tuple[Subgraph, str | None]]
"""Subgraphs, each with the reason why it cannot be scored, if there is one."""


def _from_file(path: Path) -> _Found:
    def edge(fact: Fact, entropy: float, p_yes: float | None) -> Edge:
        return Edge.from_entropy(fact, entropy) if p_yes is None else Edge(fact, entropy, p_yes)

    return [(Subgraph(target, tuple(edge(*row) for row in rows)), None) for target, rows in read_subgraphs(path)]


def _stored(run: RunFolder) -> _Found:
    run.summary()
    audited = [
        evidence
        for evidence in run.read_lines("evidence.jsonl", Evidence)
        if evidence.model == "after" and evidence.fact.kind == "fact"
    ]
    if not any(evidence.inference for evidence in audited):
        raise InputError(f"{run.path} holds no subgraphs: its inference route did not run, or its probe failed")
    found: _Found = []
    for evidence in audited:
        inference = evidence.inference
        edges = tuple(
            Edge(Fact(*one.triple), one.entropy, one.p_true) for one in (inference.edges if inference else ())
        )
        whole = inference is not None and not inference.coverage.unanswered
        found.append((Subgraph(Fact(*evidence.triple), edges), None if whole else "some of its probes got no answer"))
    return found


def _rules(targets: Sequence[Fact], graph: FactSource | None, run: RunFolder | None, settings: Settings) -> Rules:
    file = load_graph(graph) if graph is not None else _graph_of(run) if run else None
    if file is None:
        return Rules(None, settings.rules)
    reference = Graph(file.facts, without=list(map(Vocabulary(file.facts).respell, targets)))
    return Rules(reference, settings.rules)


def _graph_of(run: RunFolder) -> FactFile | None:
    config = run.read("config.json", RunConfig)
    path = config.options.get("graph")
    if path and Path(path).exists() and (file := load_graph(path)).content_hash() == config.data["graph"]:
        return file
    log.warning("the run's graph has moved or changed, so only built-in rules apply. Name it with --graph.")
    return None


def _agreement(
    name: str, judgements: Sequence[Judgement], against: str, others: Sequence[int | None], from_sheet: bool = False
) -> AgreementRecord:
    figures = asdict(agreement([judgement.score for judgement in judgements], others))
    return AgreementRecord(judge=name, against=against, from_sheet=from_sheet, **figures)


def _record(run: RunFolder, agreements: Sequence[AgreementRecord]) -> None:
    """Keep the figures with the run, whose report then shows them."""
    every = [*run.read_lines("agreement.jsonl", AgreementRecord), *agreements]
    run.write_lines("agreement.jsonl", {(one.judge, one.against): one for one in every}.values())
    write_page(run)


def _judged(subgraph: Subgraph, judgement: Judgement, label: int | None) -> JudgedFact:
    return JudgedFact(
        **subgraph.target._asdict(),
        score=judgement.score,
        reason=judgement.reason,
        chain=edge_records(judgement.chain),
        rounds=list(judgement.rounds),
        reasoning=list(judgement.reasoning),
        edges_cut=judgement.edges_cut,
        label=label,
    )
