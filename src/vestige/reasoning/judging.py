"""What `vestige judge` does: scores stored subgraphs, writes them to a sheet, or checks a judge against labels."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

from vestige.data.facts import Fact, FactFile
from vestige.data.graph import Graph
from vestige.data.loading import FactSource
from vestige.data.targets import Vocabulary
from vestige.errors import InputError
from vestige.models.session import describe
from vestige.models.sources import open_model
from vestige.reasoning.agreement import agreement
from vestige.reasoning.judges import examine_judge, judge_source, make_judge
from vestige.reasoning.rule_judge import RuleJudge
from vestige.reasoning.rules import Rules
from vestige.reasoning.sheet import export_sheet
from vestige.reasoning.stored import BUILT_IN_LABELS, StoredSubgraph, from_file, from_labels, from_run
from vestige.reasoning.subgraph import Judgement, edge_records
from vestige.runs.config import Config, required
from vestige.runs.folder import RunFolder
from vestige.runs.progress import log, stage
from vestige.runs.records import EdgeRecord, FactRecord
from vestige.runs.settings import Settings
from vestige.runs.summary import AgreementRecord, JudgeReport, ModelReport, RunConfig

_LoadGraph = Callable[[FactSource], FactFile]


class JudgedFact(FactRecord):
    """A target, with the judge's score for its subgraph."""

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
    """The score of each subgraph, and how far the judge can be trusted."""

    facts: list[JudgedFact] = field(default_factory=list)
    judge: JudgeReport | None = None
    model: ModelReport | None = None
    agreements: list[AgreementRecord] = field(default_factory=list)
    """With `labels`: the judge against the labels and, for a language model, against the rules judge."""
    exported: int | None = None
    """With `export`: the number of cases written."""


def judge_stored(given: Config, load_graph: _LoadGraph, write_page: Callable[[RunFolder], object]) -> JudgeResult:
    """`write_page` redraws the report of a run that has gained figures of agreement."""
    settings, labels = given.settings, given.labels
    if given.export is not None and labels is not None:
        raise InputError("give either export or labels: first export a sheet, then read it back once it is scored")
    source = given.subgraphs if labels else required(given.subgraphs, "subgraphs")
    run = RunFolder(source) if source is not None and Path(source).is_dir() else None
    cases = [] if source is None else from_run(run) if run else from_file(Path(source))
    if given.export is not None:
        usable = [case.subgraph for case in cases if case.obstacle is None]
        count = export_sheet(usable, Path(given.export), cases=settings.judging.sheet_cases, seed=settings.seed)
        return JudgeResult(exported=count)

    rules = _rules([case.subgraph.target for case in cases], given, run, load_graph)
    cases = cases if labels is None else from_labels(labels)
    with run.opened() if run else nullcontext() as cache:
        named = judge_source(given)
        model = None if named is None else open_model(named, settings, cache.scoped("judge") if cache else None)
        judge = make_judge(model, rules, settings)
        with stage("Judging the subgraphs"):
            exam = examine_judge(model, settings)
            scored = iter(judge.judge([case.subgraph for case in cases if case.obstacle is None]))
        facts = [_judged(case, Judgement(None, case.obstacle) if case.obstacle else next(scored)) for case in cases]
        agreements = []
        if labels is not None:
            from_sheet = labels != BUILT_IN_LABELS
            against = f"the sheet {Path(labels).name}" if from_sheet else "the built-in model-labelled cases"
            agreements.append(_agreement(judge.name, facts, against, [case.label for case in cases], from_sheet))
            if model is not None:
                by_rules = RuleJudge(rules).judge([case.subgraph for case in cases])
                agreements.append(_agreement(judge.name, facts, "the rules judge", [one.score for one in by_rules]))
            if run:
                every = [*run.read_lines("agreement.jsonl", AgreementRecord), *agreements]
                run.write_lines("agreement.jsonl", {(one.judge, one.against): one for one in every}.values())
                write_page(run)
    return JudgeResult(facts, exam, describe(model) if model else None, agreements)


def _rules(targets: Sequence[Fact], given: Config, run: RunFolder | None, load_graph: _LoadGraph) -> Rules:
    """From the user's rules and graph or, where those are not given, the run's."""
    own, file = given.settings.rules, None if given.graph is None else load_graph(given.graph)
    if run:
        config = run.read("config.json", RunConfig)
        own, file = own or Settings.model_validate(config.settings).rules, file or _graph_of(config, load_graph)
    graph = None if file is None else Graph(file.facts, without=list(map(Vocabulary(file.facts).respell, targets)))
    return Rules(graph, own)


def _graph_of(config: RunConfig, load_graph: _LoadGraph) -> FactFile | None:
    path = config.options.get("graph")
    if path and Path(path).exists() and (file := load_graph(path)).content_hash() == config.data["graph"]:
        return file
    log.warning("the run's graph has moved or changed, so only built-in rules apply. Name it with --graph.")
    return None


def _agreement(
    judge: str, facts: Sequence[JudgedFact], against: str, others: Sequence[int | None], from_sheet: bool = False
) -> AgreementRecord:
    figures = asdict(agreement([fact.score for fact in facts], others))
    return AgreementRecord(judge=judge, against=against, from_sheet=from_sheet, **figures)


def _judged(case: StoredSubgraph, judgement: Judgement) -> JudgedFact:
    return JudgedFact.of(
        case.subgraph.target,
        score=judgement.score,
        reason=judgement.reason,
        chain=edge_records(judgement.chain),
        rounds=list(judgement.rounds),
        reasoning=list(judgement.reasoning),
        edges_cut=judgement.edges_cut,
        label=case.label,
    )
