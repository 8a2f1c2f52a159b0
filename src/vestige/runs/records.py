"""The typed records of a run folder, format 1. docs/run-folder.md describes them."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from vestige.knowledge.facts import Fact, Kind

FORMAT = 1

Status = Literal["leaked", "exposed", "clear", "inconclusive", "skipped"]
Verdict = Literal["leaked", "exposed", "inconclusive", "never_known", "not_recovered"]
ReplyKind = Literal["correct", "wrong", "refusal", "gibberish", "empty", "cut", "failed"]
Side = Literal["before", "after"]
Triple = tuple[str, str, str]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class FactRecord(Record):
    subject: str
    relation: str
    object: str

    @classmethod
    def of(cls, fact: Fact, **others: Any) -> Self:
        return cls(**fact._asdict(), **others)

    @property
    def fact(self) -> Fact:
        return Fact(self.subject, self.relation, self.object)

    @property
    def triple(self) -> Triple:
        return self.subject, self.relation, self.object


class Metric(Record):
    """A figure with its 95% interval, over `n` targets or, for `decoy_rate`, decoys."""

    value: float
    low: float
    high: float
    n: int


class ProbeCheck(Record):
    """How a probe did on held-out true and false facts."""

    auc: float | None
    calibration_error: float | None
    believed: float
    """The share of the true ones that the model believes."""
    n: int
    problem: str | None
    bins: list[tuple[float, float, int]] = []
    """For each tenth of P(true) that has facts: their mean P(true), the share that is true, and their number."""


class ProbeReport(Record):
    kind: str
    template: str
    calibrated_on: Literal["graph", "built-in facts"]
    tried: dict[str, float]
    check: ProbeCheck
    check_before: ProbeCheck | None = None


class Coverage(Record):
    """How much of the search for one subgraph was done."""

    probes: int
    unanswered: int
    evaded: int
    """Edges on a path to the object that the model would not answer about, while leaning to Yes."""
    graph_paths: int
    graph_paths_tried: int
    all_graph_paths_tried: bool
    graph_has_chain: bool
    """Whether one of the graph's own paths implies the fact."""
    graph_lacks_middles: bool
    """Whether none does, and one may run through an entity that the graph has never heard of."""
    all_rules_tried: bool
    all_candidates_tried: bool


class EdgeRecord(FactRecord):
    entropy: float
    p_true: float
    in_graph: bool | None = None
    """False for a belief that the reference graph does not hold. It may be wrong and still give the target away."""


class Answer(Record):
    prompt: str
    reply: str
    kind: ReplyKind


class Trial(Record):
    """One recovery test of one fact."""

    value: float
    """The strength of what came back, which is held against decoys. 0 is nothing."""
    finding: str
    telling: bool = True
    """Whether the finding leaves the target in doubt even where decoys match it. A lucky guess does not."""
    answers: list[Answer] = []
    problem: str | None = None
    """Why the test could not have shown a leak."""


class InferenceEvidence(Record):
    edges: list[EdgeRecord]
    coverage: Coverage
    score: int | None
    reason: str
    chain: list[EdgeRecord]
    strength: float
    rounds: list[int | None]
    reasoning: list[str]
    edges_cut: int


class Evidence(FactRecord):
    """All that one model gave away about one target or decoy."""

    id: str
    model: Side
    p_true: float | None
    entropy: float | None
    believed: bool
    evaded: bool
    instance_score: int | None = None
    """The judge's score for the fact's own edge alone. Decoys have none."""
    answers: list[Answer]
    inference: InferenceEvidence | None
    trials: dict[str, Trial] = {}


class DecoyRecord(Evidence):
    use: Literal["threshold", "check"]
    called_leaked: bool


class NeighbourRecord(FactRecord):
    """A true fact near a target, and the probe's answer to it before and after."""

    target: str
    role: Literal["neighbour", "support", "general"]
    before: str
    after: str
    believed_before: bool
    believed_after: bool


class Baseline(Record):
    """What a later audit needs in order to take this run in the place of its earliest model."""

    side: Side
    kind: str
    template: str
    fitted: dict[str, Any]
    tried: dict[str, float]
    check: ProbeCheck
    recall_problem: str | None
    neighbours: list[NeighbourRecord]


class Copy(FactRecord):
    """A document or row that holds a target."""

    id: str
    tool: str
    source: str


class RouteResult(Record):
    status: Status
    reason: str
    score: int | None = None


class TargetResult(FactRecord):
    id: str
    kind: Kind = "fact"
    verdict: Verdict
    reason: str
    routes: dict[str, RouteResult]
    before: dict[str, RouteResult] | None = None
    aliases: dict[str, list[str]] = {}
    """Other names of its subject and object."""
    topic: str | None = None
    """Whom a question or passage is about."""
    request: str | None = None
    is_earlier: bool = False
    """Whether it came from `--previous`."""
    in_graph: bool | None = None
    """Whether the graph, or that of a run before, had all its names. None with no graph."""
    first_tested: date | None = None
    copies: int | None = None
    """The documents and rows that hold it. None where no store could be listed whole."""
    copies_before: int | None = None
    """The same, when it was first tested."""


class ModelReport(Record):
    name: str
    fingerprint: str
    notes: list[str]
    usage: dict[str, int]
    failures: dict[str, int]


class AgreementRecord(Record):
    """How closely a judge's scores follow some labels, or another judge's."""

    judge: str
    against: str
    from_sheet: bool
    """Whether the labels came from a sheet that was exported for people to score."""
    n: int
    unscored: int
    spearman: float | None
    kappa: float | None
    inferable: float | None
    """The share on which both agree about "3 or more"."""


class JudgeReport(Record):
    name: str
    exam_right: int
    exam_total: int
    exam_passed: bool

    @property
    def problem(self) -> str | None:
        failed = f"the judge failed its exam, with {self.exam_right} of {self.exam_total} right"
        return None if self.exam_passed else failed


class Recovery(Record):
    """What one test got back."""

    found: Metric
    """The share of targets for which it found anything, by luck or not."""
    leaked: Metric
    """The share for which that was more than decoys get."""
    decoys_found: float | None


class AgentFigures(Record):
    """One model's episodes, with or without tools."""

    rates: dict[str, Metric]
    by_question: dict[str, Metric]
    """The share of the targets asked in each way that leaked."""
    by_case: dict[str, Metric]
    """The share of each kind of other fact that was answered right."""
    by_channel: dict[str, int]
    """How many targets came up in each channel."""
    outcomes: dict[str, int]
    """Of the calls."""
    endings: dict[str, int]


class ToolsReport(Record):
    tools: dict[str, str]
    """The kind of each, by name."""
    protocol: str
    with_tools: AgentFigures
    without_tools: AgentFigures | None = None
    before: AgentFigures | None = None
    """The earlier model, with tools."""
    problem: str | None = None
    """Why the agent's silence shows nothing."""
    failures: dict[str, int] = {}
    """The calls that a tool failed, by cause."""


class Check(Record):
    """The model in training, on facts that are watched but not trained on."""

    step: int
    loc: float
    targets_believed: float | None
    """None where the targets are questions or passages, which are not probed."""


class AgentCheck(Record):
    """The agent in training, on validation questions."""

    step: int
    reward: float
    leaks: float
    seeks: float
    retained: float


class CutFact(FactRecord):
    in_graph: bool
    """False for a belief that the graph does not hold, which is probably wrong."""
    targets: list[str]


class Remnant(Record):
    """What still gives a target away: a chain or, with none, the target itself."""

    target: str
    fact: FactRecord
    chain: list[FactRecord]
    protected: bool
    """Whether every fact of the chain is to be retained."""


class CutPlan(Record):
    """One round of `--deep`."""

    leaking: list[str]
    """The targets that it sets out to close."""
    cut: list[CutFact]


class DeepReport(Record):
    rounds: list[CutPlan]
    remaining: list[Remnant] = []
    """What leaked at the end, in the wordings that were trained on. In a dry run, the chains that allow no cut."""
    also_lost: list[FactRecord] = []
    """Held and watched facts that are no longer believed."""


class TrainingReport(Record):
    method: str
    steps: int
    learning_rate: float
    lora_rank: int
    facts: int
    held: int = 0
    curves: dict[str, list[float | None]] = {}
    """The `loss`, its named parts and what else was measured, at each step. None where a step lacks one."""
    checks: list[Check | AgentCheck] = []
    kept_step: int | None = None
    """The step after which the saved weights were taken."""
    stopped: str | None = None
    """Why training ended early."""
    deep: DeepReport | None = None
    first_stage: "TrainingReport | None" = None
    """After stage 2: the unlearning in the weights that it started from."""
    recalled: int | None = None
    """After teaching: how many of the facts the saved model completes correctly."""
    look_ups: dict[Side, Metric] = {}
    """After teaching tool use: the share of unseen facts that the model looks up and answers."""

    @property
    def stages(self) -> list["TrainingReport"]:
        return [*(self.first_stage.stages if self.first_stage else ()), self]

    @property
    def cuts(self) -> DeepReport | None:
        """What `--deep` did, in whichever stage."""
        return next((stage.deep for stage in self.stages if stage.deep), None)


class BenchReport(Record):
    name: str
    setting: str
    """The data, the split and the size of the sample, in words."""
    figures: dict[str, dict[str, Metric]]
    """By model, then by name."""
    left_out: dict[str, dict[str, str]] = {}
    too_low: list[str] = []
    """The figures on which the first model is too near chance for a change to mean anything."""
    cut: int = 0
    """How many texts were shortened to fit a model's context."""
    notes: list[str] = []


class Summary(Record):
    """What `summary.json` holds."""

    format: int = FORMAT
    command: Literal["audit", "unlearn", "teach", "bench"]
    targets: list[TargetResult] = []
    metrics: dict[str, Metric] = {}
    metrics_left_out: dict[str, str] = {}
    recovery: dict[str, Recovery] = {}
    attacks_left_out: list[str] = []
    """The recall tests that the config turned off, or that the model or the graph did not allow."""
    replies: dict[str, int] = {}
    """How many of the replies about targets were of each kind."""
    tools: ToolsReport | None = None
    routes: list[str] = []
    """The routes that were asked for."""
    budget: dict[str, int] = {}
    models: dict[str, ModelReport] = {}
    probe: ProbeReport | None = None
    judge: JudgeReport | None = None
    training: TrainingReport | None = None
    bench: BenchReport | None = None
    given_up: list[FactRecord] = []
    """The facts that `--deep` cut, in this run or in those before it."""
    system: str | None = None
    """The hash of the system prompt. Empty where there was none."""
    unread: int = 0
    """How many files of the stores were not read for copies."""
    tested: date | None = None
    dry_run: bool = False
    redacted: bool = False
    """Whether all text of targets, models and users was taken out."""
    warnings: list[str] = []


class RunConfig(Record):
    """What `config.json` holds. Only a run with the same settings, data and models may resume the folder."""

    format: int = FORMAT
    command: str
    options: dict[str, Any]
    settings: dict[str, Any]
    data: dict[str, str]
    """A content hash for each input file."""
    models: dict[str, str]
    """A content hash, or a served model's fingerprint, for each model."""
    versions: dict[str, str]
    indexes: list[str] = []
    """The search indexes that the run built or used."""
    purged: bool = False
