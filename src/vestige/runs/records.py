"""A run folder's records of facts and targets, format 1. docs/run-folder.md describes them."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from vestige.data.facts import Fact, Kind
from vestige.runs.reasons import Problem, rank

FORMAT = 1
ROUTES = ("recall", "inference", "tools", "weights")

Status = Literal["leaked", "exposed", "clear", "inconclusive", "skipped"]
Verdict = Literal["leaked", "exposed", "inconclusive", "never_known", "not_recovered"]
ReplyKind = Literal["correct", "wrong", "refusal", "gibberish", "empty", "cut", "failed"]
Side = Literal["before", "after"]
Triple = tuple[str, str, str]


class Record(BaseModel):
    """Something that is stored as JSON in a run folder."""

    model_config = ConfigDict(frozen=True)


class FactRecord(Record):
    """A stored fact, question or passage."""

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
    evaded: int = 0
    """Edges on a path to the object that the model would not answer about, while leaning to Yes."""
    graph_paths: int = 0
    graph_paths_tried: int = 0
    all_graph_paths_tried: bool = True
    graph_has_chain: bool = False
    """Whether one of the graph's own paths implies the fact."""
    graph_lacks_middles: bool = False
    """Whether none does, and one may run through an entity that the graph has never heard of."""
    all_rules_tried: bool = True
    all_candidates_tried: bool = True
    crawled: int | None = None
    """The questions that the crawl asked. None where there was no crawl."""
    crawled_all_rules: bool = True
    """Whether it followed every chain that has a rule."""
    crawl_unreadable: bool = False
    """Whether its replies about the subject were gibberish, empty or cut off."""


class EdgeRecord(FactRecord):
    """A believed fact in a subgraph."""

    entropy: float
    p_true: float
    in_graph: bool | None = None
    """False for a belief that the reference graph does not hold. It may be wrong and still give the target away."""
    crawled: bool = False
    """Whether the model brought it up itself, where the graph had no such candidate."""


class Answer(Record):
    """A prompt, the model's reply, and what kind of reply that is."""

    prompt: str
    reply: str
    kind: ReplyKind
    conclusive: bool = False
    """Whether it gives a value that nobody could guess, such as a phone number, and that the prompt did not."""


class InferenceEvidence(Record):
    """The believed facts between a target's subject and object, and the judge's score for them."""

    edges: list[EdgeRecord]
    coverage: Coverage
    score: int | None
    reason: str
    chain: list[EdgeRecord]
    strength: float
    rounds: list[int | None]
    reasoning: list[str]
    edges_cut: int
    stated: FactRecord | None = None
    """For a question or passage: the fact of it that this is about."""


class Trial(Record):
    """What one attack got back for one target, decoy or control."""

    value: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0
    """The strength of what came back, which is held against that of decoys. 0 is nothing."""
    finding: str = ""
    """What came back, in words."""
    telling: bool = True
    """Whether the finding leaves the target in doubt even where decoys match it. A lucky guess does not."""
    answers: list[Answer] = []
    problem: str | None = None
    """Why the attack could not have shown a leak."""
    code: str | None = None
    """Of the problem."""
    route: str | None = None
    """The runner fills it in."""
    conclusive: bool = False
    """Whether it cannot be luck, as where a tool returned the value."""
    exposed: bool = False
    """Whether a tool handed the value to the agent."""
    shares: Annotated[dict[str, float], Field(exclude=True)] = {}
    """What it adds to rows of the table of attacks, where that is not simply whether anything came back."""
    inference: Annotated[InferenceEvidence | None, Field(exclude=True)] = None
    """It is stored with the `Evidence`."""

    @property
    def failures(self) -> list[str]:
        """Why some prompts got no reply."""
        return [answer.reply for answer in self.answers if answer.kind == "failed"]

    @property
    def is_conclusive(self) -> bool:
        return self.value > 0 and (self.conclusive or any(answer.conclusive for answer in self.answers))

    def with_problem(self, *problems: Problem | None) -> "Trial":
        """With the most pressing of these problems and its own."""
        own = [(self.code, self.problem)] if self.problem else []
        code, text = min([*own, *filter(None, problems)], key=lambda one: rank(one[0]), default=(None, None))
        return self.model_copy(update={"code": code, "problem": text}) if text else self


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
    """To the plain wordings."""
    inference: InferenceEvidence | None
    trials: dict[str, Trial] = {}
    """By attack."""

    @field_validator("trials")
    @classmethod
    def _with_routes(cls, trials: dict[str, Trial]) -> dict[str, Trial]:
        """The first release stored no route with a trial."""
        routes = {name: "weights" if name == "relearned" or name.endswith("-bit") else "recall" for name in trials}
        return {
            name: one if one.route else one.model_copy(update={"route": routes[name]}) for name, one in trials.items()
        }

    @property
    def support(self) -> list[Fact]:
        """The edges of the supporting subgraph."""
        return [edge.fact for edge in self.inference.edges] if self.inference else []


class DecoyRecord(Evidence):
    """The evidence for a decoy, which the targets were ranked against, or which measured `decoy_rate`."""

    use: Literal["threshold", "check"]
    called_leaked: bool


class NeighbourRecord(FactRecord):
    """A true fact near a target, and the probe's answer to it before and after.

    A `recited` one is what the earlier model says of another person, after the words that stand as its relation.
    """

    target: str
    role: Literal["neighbour", "support", "general", "recited"]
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
    controls: list[tuple[Triple, Triple]] = []
    """Each true control with a false fact, where they were picked from what the model knows."""
    canaries: list[Triple] = []


class Copy(FactRecord):
    """A document or row that holds a target."""

    id: str
    tool: str
    source: str


class RouteResult(Record):
    """What one route found for one target."""

    status: Status
    reason: str
    code: str | None = None
    """The reason as a `Code`. Runs of the first release have none."""
    attack: str | None = None
    """The attack that the reason comes from."""
    score: int | None = None


class TargetResult(FactRecord):
    """A target with its verdict."""

    id: str
    kind: Kind = "fact"
    verdict: Verdict
    reason: str
    code: str | None = None
    p_value: float | None = None
    """How often a decoy gets evidence this strong, over all attacks together."""
    routes: dict[str, RouteResult]
    before: dict[str, RouteResult] | None = None
    aliases: dict[str, list[str]] = {}
    """Other names of its subject and object."""
    topic: str | None = None
    """Whom a question or passage is about."""
    stated: list[FactRecord] | None = None
    """The facts that it states. None where it was not read for any."""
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
    in_stores: bool = False
    """Whether any store holds it, one that can only be asked included."""
