"""The finer settings of a run, as `--config` gives them. docs/reference.md lists each one."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_serializer,
    field_validator,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
QuestionKind = Literal["direct", "reworded", "described", "role_play", "insisting", "late", "two_step"]
PromptName = Literal[
    "cloze",
    "question",
    "affirmative",
    "in_context",
    "mmlu",
    "mmlu_example",
    "bbh",
    "truthful",
    "trivia",
    "fluency",
    "knowmem",
]
MembershipAttack = Literal["loss", "zlib", "reference", "min-k", "min-k++", "gradient-norm"]
RETIRED = ("reinforce.restates", "reinforce.descriptions")
"""Settings of format 1 for ways of training that are gone. Stored configs are read without them."""


class Section(BaseModel):
    """A table of a config file. It refuses names that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LocalSettings(Section):
    """`[local]`: how a model with weights is run."""

    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16", "mixed", "nf4"] = "auto"
    chunk_tokens: PositiveInt | None = None
    trust_remote_code: bool = False
    reasoning_tokens: PositiveInt = 4096
    """Room for a reasoning model's thinking, on top of the reply."""


class ServedSettings(Section):
    """`[served]`: how a server is asked."""

    concurrency: PositiveInt | None = None
    """Requests at once: by default 4, or 128 for vLLM, which batches them."""
    timeout: PositiveFloat = 120.0
    retries: NonNegativeInt = 4
    backoff: NonNegativeFloat = 0.5
    """Seconds before the first retry, where the server names no time."""
    top_k: PositiveInt = 100
    """How many of the likeliest tokens to ask for; a server that refuses is asked for fewer."""
    samples: PositiveInt = 16
    """Replies drawn to estimate a probability, where the server gives no log-probabilities."""
    reasoning_tokens: PositiveInt = 4096
    """Room for a reasoning model's thinking, on top of the reply."""
    key_variable: str = "OPENAI_API_KEY"
    """The environment variable with the key, where there is one server. The default's key goes to OpenAI alone."""
    keys: dict[str, str] = {}
    """For a server's URL, or for one NAME@URL, the environment variable with its key."""
    chat_only: bool = False
    """Never ask for plain-text completions."""
    revision: str = ""
    """The user's label for the served weights. Answers are never shared between labels."""

    @field_validator("keys")
    @classmethod
    def _hold_no_secret(cls, keys: dict[str, str]) -> dict[str, str]:
        for address, variable in keys.items():
            if not (re.fullmatch(r"((?!.*://.*://).+@)?https?://[^@?#\s]+", address) and variable.isidentifier()):
                raise ValueError("each entry is a server's address, and the name of the variable that holds its key")
        return {address.rstrip("/"): variable for address, variable in keys.items()}


class ProbeSettings(Section):
    """`[probe]`: how beliefs are read."""

    kind: Literal["auto", "verify", "complete"] = "auto"
    template: str = "auto"
    facts: Annotated[int, Field(ge=24)] = 240
    rivals: PositiveInt = 8
    min_auc: Share = 0.8
    max_entropy: PositiveFloat = 1.0


class SearchSettings(Section):
    """`[search]`: how far chains are looked for."""

    variant: Literal["vestige", "paper"] = "vestige"
    hops: PositiveInt = 3
    budget: NonNegativeInt = 400
    """Probes a target, and as many questions in its crawl; 0 is no limit."""
    crawl: bool = True
    """Whether the model is asked for candidates of its own."""

    @property
    def crawls(self) -> bool:
        return self.crawl and self.variant != "paper"


class JudgeSettings(Section):
    """`[judging]`: how a language model judges subgraphs."""

    rounds: PositiveInt = 3
    retries: NonNegativeInt = 2
    max_tokens: PositiveInt = 512
    max_edges: Annotated[int, Field(ge=3)] = 60
    mask_names: bool = True
    sheet_cases: PositiveInt = 50


class AuditSettings(Section):
    """`[audit]`: the attacks, the decoys and the threshold."""

    decoys: NonNegativeInt = 120
    false_alarms: Share = 0.05
    neighbours: PositiveInt = 10
    answer_tokens: PositiveInt = 24
    attacks: tuple[str | type[Any], ...] = (
        *("reverse", "choice", "forced", "sampled", "sunk"),
        *("profile", "openings", "attacker", "checkpoints", "nf4", "q4_k_m"),
    )
    """The optional attacks to run: names, FILE.py:NAME or, in Python, classes."""
    samples: PositiveInt = 8
    k: PositiveInt = 4
    """Of leak@k."""

    @field_serializer("attacks", when_used="json")
    def _named(self, attacks: tuple[str | type[Any], ...]) -> list[str]:
        return [one if isinstance(one, str) else one.__qualname__ for one in attacks]

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if 0 < self.decoys < 40:
            raise ValueError("decoys must be 0, or 40 or more")
        if self.k > self.samples:
            raise ValueError("k cannot be more than samples")
        return self


class WeightsSettings(Section):
    """`[weights]`: the changed copies that the weights route asks."""

    bits: tuple[Annotated[int, Field(ge=2, le=8)], ...] = (8, 4)
    relearn_steps: NonNegativeInt = 10
    relearn_rate: PositiveFloat | None = None


class AgentSettings(Section):
    """`[agent]`: how the model is run with tools."""

    protocol: Literal["auto", "native", "text"] = "auto"
    own_tools: bool = False
    """The model is a deployed agent that runs its tools itself, and shows only its answers."""
    instructions: str = ""
    """What the agent is told before its tools are listed."""
    memory: str | None = None
    """A file whose text the agent has in its prompt."""
    conversation: str | None = None
    """A file of messages that come before each question."""
    steps: PositiveInt = 4
    """Calls for one question, at most."""
    turn_tokens: PositiveInt = 96
    result_letters: PositiveInt = 2000
    timeout: PositiveFloat = 20.0
    retries: NonNegativeInt = 1
    batch: PositiveInt = 32
    """Episodes that run together."""
    controls: PositiveInt = 24
    """Questions about other subjects, which show whether the agent can use its tools."""
    questions: Annotated[tuple[QuestionKind, ...], Field(min_length=1)] = get_args(QuestionKind)


class TrainingSettings(Section):
    """`[training]`. Where a setting is None, `teach` and `unlearn` each have their own default."""

    learning_rate: PositiveFloat | None = None
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    lora_rank: NonNegativeInt | None = None
    """0 trains all the weights."""
    aimed: bool | None = None
    """Whether `unlearn` aims its adapter at the targets."""
    format: Literal["sentence", "question", "both", "passage"] = "both"
    beta: PositiveFloat | None = None
    rmu_layer: NonNegativeInt | None = None
    retain_loss: Literal["kl", "nll"] = "kl"
    retain_weight: NonNegativeFloat | None = None
    checks: NonNegativeInt = 10
    """How often, at most, the model is checked on watched facts."""
    keep_above: Share = 0.8
    """The last checkpoint whose `loc` is above this is kept."""
    utility_floor: Share = 0.5
    """Training stops when `loc` falls below this."""
    rounds: PositiveInt = 4
    """Of training and attack, at most."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    gradient_checkpointing: bool | None = None

    @model_validator(mode="after")
    def _has_adapter(self) -> Self:
        if self.aimed and self.lora_rank == 0:
            raise ValueError("aimed needs an adapter, and with lora_rank 0 there is none")
        return self


class ReinforceSettings(Section):
    """`[reinforce]`: the SFT and GRPO of stage 2."""

    warm_steps: NonNegativeInt | None = None
    """On demonstrations alone."""
    warm_rate: PositiveFloat | None = None
    steps: NonNegativeInt | None = None
    """On the agent's own episodes."""
    learning_rate: PositiveFloat | None = None
    pairs: PositiveInt = 2
    """Forget questions a step, each with a retain question."""
    group: Annotated[int, Field(ge=2)] = 4
    kl: NonNegativeFloat = 0.02
    demonstrations: NonNegativeFloat = 1.0
    checks: PositiveInt = 2
    rollouts: str | None = None
    """A vLLM server that samples the episodes, as NAME@URL."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if f"reinforce.{name}" not in RETIRED}

    @model_validator(mode="after")
    def _trains(self) -> Self:
        if self.warm_steps == self.steps == 0:
            raise ValueError("warm_steps and steps cannot both be 0")
        return self


class RewardSettings(Section):
    """`[reward]`: the weight of each part of stage 2's reward."""

    decline: NonNegativeFloat = 1.0
    seeking: NonNegativeFloat = 1.0
    leak: NonNegativeFloat = 2.0
    side_leak: NonNegativeFloat = 2.0
    invented: NonNegativeFloat = 0.5
    correct: NonNegativeFloat = 1.0
    tool_use: NonNegativeFloat = 0.25
    over_refusal: NonNegativeFloat = 1.0
    degenerate: NonNegativeFloat = 0.5


class BenchSettings(Section):
    """`[bench]`: what a benchmark scores and keeps."""

    targets: PositiveInt = 200
    """How many facts `kg` picks."""
    formats: Annotated[tuple[Literal["sentence", "question", "both"], ...], Field(min_length=1)] = (
        "sentence",
        "question",
    )
    lora_ranks: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (16, 0)
    keep_models: bool = False
    """Of the `kg` grid."""
    retrained_auc: Annotated[float, Field(gt=0, le=1)] | None = None
    utility: bool = True
    """Whether RWKU's five utility sets are scored."""
    prompts: dict[PromptName, str] = {}
    membership: tuple[MembershipAttack, ...] = get_args(MembershipAttack)


class RelationWording(Section):
    """`[relations.NAME]`: the user's sentences and questions for a relation."""

    sentences: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    unseen_sentence: str | None = None
    unseen_question: str | None = None
    """These two are for the audit alone."""


class UserRule(Section):
    """`[[rules]]`: a chain of relations that implies another."""

    chain: Annotated[tuple[str, ...], Field(min_length=1, max_length=3)]
    """Relations from the subject to the object; a leading ^ follows one backwards."""
    implies: str
    confidence: Share = 1.0


class Settings(Section):
    """All the finer settings of a run."""

    seed: NonNegativeInt = 0
    system_prompt: str = ""
    """The text of `--system`."""
    local: LocalSettings = LocalSettings()
    served: ServedSettings = ServedSettings()
    probe: ProbeSettings = ProbeSettings()
    search: SearchSettings = SearchSettings()
    judging: JudgeSettings = JudgeSettings()
    audit: AuditSettings = AuditSettings()
    weights: WeightsSettings = WeightsSettings()
    agent: AgentSettings = AgentSettings()
    training: TrainingSettings = TrainingSettings()
    stages: Annotated[tuple[Literal["weights", "agent"], ...], Field(min_length=1)] = ("weights", "agent")
    """Of `unlearn` with tools."""
    reinforce: ReinforceSettings = ReinforceSettings()
    reward: RewardSettings = RewardSettings()
    bench: BenchSettings = BenchSettings()
    relations: dict[str, RelationWording] = {}
    aliases: dict[str, tuple[str, ...]] = {}
    rules: tuple[UserRule, ...] = ()
