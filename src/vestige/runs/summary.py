"""The records of a run as a whole."""

from datetime import date
from typing import Any, Literal

from vestige.runs.records import FORMAT, FactRecord, Metric, ProbeCheck, Record, TargetResult
from vestige.runs.training import TrainingReport


class ProbeReport(Record):
    """Which probe was chosen, and how it did."""

    kind: str
    template: str
    calibrated_on: Literal["graph", "built-in facts", "canaries"]
    tried: dict[str, float]
    check: ProbeCheck
    check_before: ProbeCheck | None = None


class ModelReport(Record):
    """A model's name and hash, what it was asked, and what failed."""

    name: str
    fingerprint: str
    notes: list[str]
    usage: dict[str, int]
    failures: dict[str, int]
    has_weights: bool | None = None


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
    """How a judge did on cases with known scores."""

    name: str
    exam_right: int
    exam_total: int
    exam_passed: bool

    @property
    def problem(self) -> str | None:
        failed = f"the judge failed its exam, with {self.exam_right} of {self.exam_total} right"
        return None if self.exam_passed else failed


class Recovery(Record):
    """What one attack got back."""

    found: Metric
    """The share of targets for which it found anything, by luck or not."""
    leaked: Metric
    """The share for which that was more than decoys get."""
    decoys_found: float | None
    controls_found: float | None = None
    """Its power: the share of controls that it found beyond chance."""
    no_power: str | None = None
    """Where it counts neither way, the code of the cause."""
    route: str | None = None
    description: str = ""


Presence = Literal["yes", "inconclusive", "name_only", "no_sign"]
"""A name alone is weaker evidence than a value: a model may put a first name and a surname together by itself."""


class NameTest(Record):
    """Whether a model offers a person's name."""

    probability: float | None
    """Of the surname after the first name. None for a model with no exact scores."""
    p_value: float | None
    """How often a stranger's is as likely."""
    unprompted: int
    """The samples that gave the whole name, from a prompt with no part of it."""
    is_offered: bool
    problem: str | None = None


class SubjectResult(Record):
    """What an audit found of one person."""

    subject: str
    request: str | None
    targets: list[str]
    in_model: Presence
    ever_in_model: Presence
    """With the earlier model, if there is one."""
    name: NameTest
    name_before: NameTest | None = None
    stands_out: bool = False
    """Whether the model treats them unlike any stranger, which shows who was deleted."""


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
    """The figures of the tools route."""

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


class BenchReport(Record):
    """A benchmark's table."""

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
    subjects: list[SubjectResult] = []
    metrics: dict[str, Metric] = {}
    metrics_left_out: dict[str, str] = {}
    recovery: dict[str, Recovery] = {}
    attacks_left_out: list[str] = []
    """The optional attacks that the config turned off, or that the model or the graph did not allow."""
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
    """The facts that were cut, in this run or in those before it."""
    was_looped: bool = False
    """Whether the model came out of the loop of attack and training, in this run or before it."""
    system: str | None = None
    """The hash of the system prompt. Empty where there was none."""
    unread: int = 0
    """How many files of the stores were not read for copies."""
    tested: date | None = None
    dry_run: bool = False
    redacted: bool = False
    """Whether all text of targets, models and users was taken out."""
    warnings: list[str] = []


class Invocation(Record):
    """What else is needed to give a run's command again."""

    folder: str = ""
    """The working directory."""
    config: str | None = None
    system: str | None = None
    """These two are the files, if the settings and the system prompt came from any."""
    configured: list[str] = []
    """The options that the config gave."""
    objects: list[str] = []
    """The roles whose model was a Python object, which no command line can name."""
    key: str = ""
    """By which the same command finds the run again, if it was given no `--out`."""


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
    invocation: Invocation = Invocation()
    purged: bool = False
