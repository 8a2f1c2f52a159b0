"""What `training.json` holds."""

from vestige.runs.records import FactRecord, Metric, Record, Side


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
    """A fact that is unlearned in order to break chains to the targets."""

    in_graph: bool
    """False for a belief that the graph does not hold, which is probably wrong."""
    targets: list[str]


class RemainingLeak(Record):
    """What still gives a target away: a chain or, with none, the target itself."""

    target: str
    fact: FactRecord
    chain: list[FactRecord]
    protected: bool
    """Whether every fact of the chain is to be retained."""


class CutPlan(Record):
    """One round of the loop."""

    leaking: list[str]
    """The targets that it sets out to close."""
    cut: list[CutFact]


class DeepReport(Record):
    """What the loop cut, round by round, and what it left."""

    rounds: list[CutPlan]
    remaining: list[RemainingLeak] = []
    """What leaked at the end, in the wordings that were trained on. In a dry run, the chains that allow no cut."""
    also_lost: list[FactRecord] = []
    """Held and watched facts that are no longer believed."""
    cuts_chains: bool = True
    left_alone: list[str] = []
    """The targets of which the model showed no sign."""
    people: int = 0
    """How many subjects were unlearned as people."""


class TrainingReport(Record):
    """One stage of training: its settings, curves and checks."""

    method: str
    steps: int
    learning_rate: float
    lora_rank: int
    aimed: bool = False
    """Whether the adapter was aimed at the facts."""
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
        """What the loop did, in whichever stage."""
        return next((stage.deep for stage in self.stages if stage.deep), None)
