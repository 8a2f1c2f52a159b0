"""A run folder's records of facts and targets, format 1. docs/run-folder.md describes them."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from vestige.data.facts import Fact, Kind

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
