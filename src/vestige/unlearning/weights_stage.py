"""Wires stage 1 of `vestige.unlearn`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from vestige.audit.asking import Grader
from vestige.audit.inputs import Inputs
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.beliefs.complete import TEMPLATES, UNSEEN
from vestige.beliefs.probe import Probe
from vestige.data.facts import Fact, Target
from vestige.data.targets import fact_key
from vestige.errors import InputError, ModelError
from vestige.models.session import Session
from vestige.reasoning.judges import make_judge
from vestige.reasoning.rule_judge import RuleJudge
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.records import FactRecord
from vestige.runs.training import DeepReport, TrainingReport
from vestige.training.examples import split_passages
from vestige.unlearning.retain import RetainPool

if TYPE_CHECKING:
    from vestige.unlearning.deep import DeepUnlearning
    from vestige.unlearning.method import Method
    from vestige.unlearning.plans import Planner

_HELD_A_TARGET, _HELD_A_DEEP_TARGET = 8, 20
_SPARE, _LEAST_HELD = 6, 48
"""How many times as many facts are looked at, where the model knows few."""


@dataclass
class WeightsStage:
    """Stage 1: unlearns the targets in the weights, in one round or, with `deep`, in several."""

    session: Session
    inputs: Inputs
    method: "type[Method]"
    retained: list[Fact]
    passages: list[str]
    deep: bool

    def dry_run(self) -> TrainingReport:
        if not self.deep:
            return self._planner.plan(self._to_forget, self._held).report()
        deep = self._deep()
        found = deep.first_leaks
        report = DeepReport(rounds=[found.plan], remaining=[leak for leak in found.remaining if leak.protected])
        return deep.plan(report.rounds).report().model_copy(update={"deep": report})

    def train(self, folder: RunFolder) -> None:
        from vestige.training.loop import train

        folder.write_lines("watched.jsonl", map(FactRecord.of, self._watched))
        if self.deep:
            self._deep().run(folder)
            return
        folder.write_lines("retain.jsonl", map(FactRecord.of, self._held))
        plan = self._planner.plan(self._to_forget, self._held)
        with stage(f"Unlearning {plan.facts} targets with {self.method.name}, holding {len(self._held)}"):
            train(self._planner.model, plan, folder, self.session.settings)

    @property
    def _to_forget(self) -> list[Fact]:
        """Passages go as running text."""
        return split_passages([target.fact for target in self.inputs.new])[0]

    @cached_property
    def _stated(self) -> list[Target]:
        """With `deep`, the facts that the questions and passages state, each under its text's id."""
        inputs, models = self.inputs, self.session.models
        if not (self.deep and inputs.settings.search.crawls):
            return []
        read = inputs.stated(models["model"], models.get("judge"))
        if missing := next(filter(None, (one.missing for one in read.values())), None):
            raise ModelError(f"--deep cannot look for chains, as a text's facts could not be read: {missing}")
        texts = (target for target in inputs.targets if target.fact in read)
        stated = [replace(target, fact=fact) for target in texts for fact in read[target.fact].facts]
        if both := set(map(fact_key, self.retained)).intersection(fact_key(one.fact) for one in stated):
            named = next(one for one in stated if fact_key(one.fact) in both)
            raise InputError(f"{named.id} states {named.fact}, which is to be retained. Give its stated_facts.")
        return stated

    @cached_property
    def _calibration(self) -> Calibration:
        """Training is never steered by the wording that is kept for the audit."""
        template = self.session.settings.probe.template
        return self.inputs.calibrator.calibrate(
            [self.session.models["model"]], template="auto" if template == UNSEEN else template
        )

    @cached_property
    def _probe_problem(self) -> str | None:
        return check_probe(self.session.models["model"], self._calibration, self.session.settings.probe.min_auc).problem

    @cached_property
    def _retain_pool(self) -> RetainPool:
        inputs, settings = self.inputs, self.session.settings
        controls = [pair.true for pair in inputs.calibrator.controls(self.session.models["model"])]
        kept_out = [*controls, *self.retained, *inputs.given_up, *inputs.neighbours]
        used = inputs.previous.trained if inputs.previous else ()
        targets = [*inputs.facts, *(one.fact for one in self._stated)]
        return RetainPool(inputs.calibrator.background, targets, kept_out, settings.search.hops, settings.seed, used)

    @cached_property
    def _held(self) -> list[Fact]:
        if self.deep:
            return [*self.retained, *self._to_hold(_HELD_A_DEEP_TARGET)]
        return self.retained or self._to_hold(_HELD_A_TARGET)

    def _to_hold(self, a_target: int) -> list[Fact]:
        """Of a model that lacks most of the graph, the facts that it knows come first."""
        usual = self._retain_pool.held(a_target)
        if not self.inputs.calibrator.knows_few(self.session.models["model"]):
            return usual
        known = self._believed(self._retain_pool.held(_SPARE * a_target))
        return list(dict.fromkeys([*known, *usual]))[: min(len(usual), max(2 * len(known), _LEAST_HELD))]

    def _believed(self, facts: list[Fact]) -> list[Fact]:
        beliefs = self._calibration.probe.ask(self.session.models["model"], facts)
        return [fact for fact, belief in zip(facts, beliefs, strict=True) if belief.believed]

    @cached_property
    def _watched(self) -> list[Fact]:
        if not self.session.settings.training.checks:
            return []
        watched = [] if self._probe_problem else self._retain_pool.watched()
        if watched and self._calibration.knows_few:
            watched = self._believed(self._retain_pool.watched(_SPARE))
        if not watched:
            cause = self._probe_problem or "the graph has no facts to spare"
            self.inputs.warn(f"training was not watched, so it had no utility floor: {cause}")
        return watched

    @cached_property
    def _planner(self) -> "Planner":
        from vestige.unlearning.examples import ExampleWriter
        from vestige.unlearning.plans import Planner
        from vestige.unlearning.validation import Validator

        model, inputs, settings = self.session.trainable("model"), self.inputs, self.session.settings
        yes_no = self.deep and self._calibration.probe.kind == "verify"
        writer = ExampleWriter(inputs.wording, settings.training.format, self.deep, yes_no)
        validator = Validator(self._calibration.probe, model, self._watched, inputs.facts) if self._watched else None
        passages = [*split_passages([target.fact for target in inputs.new])[1], *self.passages]
        return Planner(model, self.method, writer, inputs.calibrator.background, validator, passages, settings)

    def _probes(self) -> list[Probe]:
        """The chosen probe and, unless the config fixes it, its other wordings that pass the check."""
        model, best, settings = self.session.models["model"], self._calibration.probe, self.session.settings.probe
        if best.kind != "complete" or settings.template not in ("auto", UNSEEN):
            return [best]
        tried = self._calibration.tried
        others = [
            self.inputs.calibrator.calibrate([model], kind=best.kind, template=name)
            for name in TEMPLATES
            if name not in (best.template, UNSEEN) and tried.get(f"complete/{name}", 0) >= settings.min_auc
        ]
        return [best, *(one.probe for one in others if not check_probe(model, one, settings.min_auc).problem)]

    def _deep(self) -> "DeepUnlearning":
        from vestige.unlearning.cuts import Cutter
        from vestige.unlearning.deep import DeepUnlearning

        inputs, settings = self.inputs, self.session.settings
        graph = inputs.calibrator.background if inputs.graph is None else inputs.graph
        if self._probe_problem:
            raise ModelError(f"--deep cannot look for chains: {self._probe_problem}")
        protected = set(map(fact_key, self.retained))
        cutter = Cutter(
            RuleJudge(inputs.rules),
            make_judge(self.session.models.get("judge"), inputs.rules, settings),
            is_protected=lambda fact: fact_key(fact) in protected,
            is_listed=graph.__contains__,
        )
        return DeepUnlearning(
            [*inputs.targets, *self._stated],
            self._probes(),
            Grader(inputs.wording, settings),
            inputs.finder([one.fact for one in self._stated]),
            cutter,
            self._planner,
            self._held,
            self._watched,
        )
