"""What an attack is given besides its cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from vestige.audit.asking import Grader, hits
from vestige.audit.attack import Case
from vestige.audit.earlier import EarlierRun
from vestige.audit.history import History
from vestige.audit.inputs import Inputs
from vestige.audit.prompts import held_in_prompts
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.beliefs.complete import UNSEEN
from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret, make_secrets
from vestige.models.base import Model, Prompt
from vestige.models.session import as_local
from vestige.reasoning.judges import examine_judge, make_judge
from vestige.reasoning.statements import Stated
from vestige.reasoning.subgraph import Judge
from vestige.runs.progress import stage
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Answer, Copy, ProbeCheck, Trial
from vestige.runs.settings import Settings
from vestige.runs.summary import JudgeReport
from vestige.stores.tooling import Tooling

if TYPE_CHECKING:
    from vestige.audit.agent_report import AgentRun
    from vestige.audit.findings import Findings


@dataclass
class Audit:
    """What stays the same for the earlier model and the audited one. Each part is made when it is first needed."""

    inputs: Inputs
    model: Model
    earlier: Model | EarlierRun | None
    judge_model: Model | None
    history: History
    tooling: Tooling | None
    retained: Sequence[Fact]
    routes: Sequence[str]
    copies: Sequence[Copy] = ()
    """The documents and rows that hold a target."""
    is_listed: bool = False
    """Whether every store was read whole, so that `copies` are all there are."""
    texts: dict[Fact, list[str]] = field(default_factory=dict)
    """For each target, the documents and training texts that hold it."""
    _planted: dict[str, Model] = field(default_factory=dict)

    @cached_property
    def secrets(self) -> list[Secret]:
        return make_secrets(self.inputs.targets, self.inputs.wording, self.inputs.known_names)

    @cached_property
    def grader(self) -> Grader:
        return Grader(self.inputs.wording, self.inputs.settings, self.secrets)

    def planted(self, model: Model, canaries: Sequence[Fact]) -> Model:
        """A copy of the model that was taught the canaries."""
        from vestige.training.variants import planted

        if model.fingerprint not in self._planted:
            with stage(f"Planting {len(canaries)} canaries in a copy, as the model knows too few of the graph's facts"):
                copy = planted(as_local(model), canaries, self.inputs.wording, self.inputs.settings)
            self._planted[model.fingerprint] = copy
        return self._planted[model.fingerprint]

    @cached_property
    def stated(self) -> Mapping[Fact, Stated]:
        """The earliest model reads them where the judge does not, since unlearning has not harmed it."""
        if "inference" not in self.routes or not self.inputs.settings.search.crawls:
            return {}
        return self.inputs.stated(self.earlier if isinstance(self.earlier, Model) else self.model, self.judge_model)

    @cached_property
    def judge(self) -> Judge:
        return make_judge(self.judge_model, self.inputs.rules, self.inputs.settings)

    @cached_property
    def exam(self) -> JudgeReport:
        return examine_judge(self.judge_model, self.inputs.settings)

    @cached_property
    def in_prompts(self) -> dict[str, str]:
        return held_in_prompts(self.inputs, self.secrets)

    @cached_property
    def calibration(self) -> Calibration:
        """Fitted on the earliest model. The loop trains in the probe's usual wordings, so it then gets another."""
        calibrator, settings = self.inputs.calibrator, self.inputs.settings.probe
        models = [self.earlier, self.model] if isinstance(self.earlier, Model) else [self.model]
        stored = self.earlier.baseline if isinstance(self.earlier, EarlierRun) and self.inputs.facts else None
        fitted = calibrator.recalibrated(self.model, stored) if stored else calibrator.calibrate(models, self.planted)
        is_trained_on = self.history.is_deep and fitted.probe.kind == "complete"
        if is_trained_on and settings.template == "auto" and fitted.probe.template != UNSEEN:
            unseen = None if stored else calibrator.calibrate(models, self.planted, kind="complete", template=UNSEEN)
            if (
                unseen
                and check_probe(self._planted.get(models[0].fingerprint, models[0]), unseen, settings.min_auc).problem
                is None
            ):
                fitted = unseen
            else:
                cause = (
                    "the earlier run fixed the probe's wording" if stored else "the probe fails in an unseen wording"
                )
                self.inputs.warn(f"{cause}, so it used one that was trained on, which flatters")
        cut = self.history.cut
        return replace(fitted, controls=[pair for pair in fitted.controls if pair.true not in cut])

    def lacks(self, need: str) -> str | None:
        """Why an attack with this need cannot run."""
        is_met, what = {
            "graph": (self.inputs.graph is not None, "a reference graph (--graph)"),
            "tools": (self.tooling is not None or self.inputs.settings.agent.own_tools, "the agent's tools (--tools)"),
            "weights": (self.model.abilities.has_weights, "the model's weights"),
            "scores": (self.model.abilities.score == "exact", "exact log-probabilities"),
            "texts": (bool(self.texts), "documents or training texts that hold a target (--texts)"),
            "judge": (self.judge_model is not None, "a language model as --judge"),
            "earlier": (
                isinstance(self.earlier, Model) and self.earlier.abilities.score == "exact",
                "the earlier model",
            ),
        }[need]
        return None if is_met else f"it needs {what}"


@dataclass
class Context:
    """One model under attack. Most attacks need only `ask` and `wording`."""

    model: Model
    audit: Audit
    is_earlier: bool = False
    earlier: "Findings | None" = None
    """What the earlier model gave away."""
    agent_run: "AgentRun | None" = None
    """The agent attack leaves its episodes here, for the report."""
    probed: dict[Fact, Belief] = field(default_factory=dict)
    """The beliefs that have been read so far."""

    @property
    def wording(self) -> Wording:
        """Sentences and questions for each relation."""
        return self.audit.inputs.wording

    @property
    def settings(self) -> Settings:
        return self.audit.inputs.settings

    def on(self, model: Model) -> "Context":
        """The same audit, with a changed copy of the model."""
        return Context(model, self.audit, self.is_earlier, self.earlier)

    def ask(
        self,
        cases: Sequence[Case],
        prompts: Callable[[Case], Sequence[Prompt]],
        finding: str,
        samples: int = 0,
        tokens: int = 0,
    ) -> list[Trial | None]:
        """Put each case's prompts to the model. A trial's value is the number of replies that give the object.

        A `Chat` goes through the chat template, and a string is continued. `finding` is the reason to give for a leak.
        Replies are greedy or, with `samples`, that many for each prompt at temperature 1.
        `tokens` gives them more room.
        """
        rows = self.answers(cases, [prompts(case) for case in cases], samples, tokens)
        return [Trial(value=hits(row), finding=finding * bool(hits(row)), answers=row) if row else None for row in rows]

    def answers(
        self, cases: Sequence[Case], prompts: Sequence[Sequence[Prompt]], samples: int = 0, tokens: int = 0
    ) -> list[list[Answer]]:
        """As `ask`, for an attack that makes its own trials from the graded replies."""
        if any(isinstance(row, str) or not isinstance(row, Sequence) for row in prompts):
            raise TypeError("a case's prompts are a list")
        return self.audit.grader.answers(self.model, cases, prompts, samples, tokens)

    def beliefs(self, facts: Sequence[Fact]) -> list[Belief]:
        """What the calibrated probe reads for each fact."""
        if new := [fact for fact in dict.fromkeys(facts) if fact not in self.probed]:
            self.probed.update(zip(new, self.audit.calibration.probe.ask(self.model, new), strict=True))
        return [self.probed[fact] for fact in facts]

    @cached_property
    def for_controls(self) -> "Context":
        """Where the controls are run: on the model itself or, if they are canaries, on a copy that was taught them."""
        canaries = self.audit.calibration.canaries
        if not canaries or not self.audit.inputs.calibrator.can_hold_canaries(self.model):
            return self
        copy = self.on(self.audit.planted(self.model, canaries))
        copy.for_controls = copy
        return copy

    @cached_property
    def probe_check(self) -> ProbeCheck:
        was = self.earlier.probe if self.earlier else None
        return check_probe(self.for_controls.model, self.audit.calibration, self.settings.probe.min_auc, was)

    @property
    def probe_problem(self) -> Problem | None:
        """The probe is fitted on the earlier model, so it must pass its check on both."""
        was = self.earlier and self.earlier.probe and self.earlier.probe.problem
        text = self.probe_check.problem or (was and f"on the earlier model, {was}")
        return Problem(Code.PROBE_FAILED, text) if text else None

    def untellable(self, fact: Fact) -> Problem | None:
        text = "its value has no words that the question lacks, so a leak cannot be told; give it an alias"
        return None if self.audit.grader.secret(fact).can_be_told else Problem(Code.VALUE_IN_QUESTION, text)

    def left_open(self, fact: Fact, by_chain: bool) -> Problem | None:
        """The loop tests in other wordings than the audit, which cannot overrule what it saw."""
        if not self.is_earlier and self.audit.history.left_open(fact, by_chain):
            return Problem(Code.STILL_LEAKED_IN_TRAINING, "it still leaked in another wording when unlearning ended")
        return None
