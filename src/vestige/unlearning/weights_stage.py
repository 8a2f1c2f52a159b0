"""Wires stage 1 of `vestige.unlearn`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from vestige.audit.inputs import Inputs
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.beliefs.complete import UNSEEN
from vestige.data.facts import Fact
from vestige.models.session import Session
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.records import FactRecord
from vestige.runs.training import TrainingReport
from vestige.training.examples import Example, split_passages
from vestige.unlearning.examples import ExampleWriter
from vestige.unlearning.retain import RetainPool

if TYPE_CHECKING:
    from vestige.unlearning.method import Method
    from vestige.unlearning.plans import Planner

_HELD_A_TARGET, LEAST_HELD = 8, 48
_SPARE = 6
"""How many times as many facts are looked at, where the model knows few."""


@dataclass
class WeightsStage:
    """Stage 1: unlearns the targets in the weights, in one round."""

    session: Session
    inputs: Inputs
    method: "type[Method]"
    retained: list[Fact]
    passages: list[str]

    def dry_run(self) -> TrainingReport:
        return self._planner.plan(self._to_forget, self._held).report()

    def train(self, folder: RunFolder) -> None:
        from vestige.training.loop import train

        folder.write_lines("watched.jsonl", map(FactRecord.of, self._watched))
        folder.write_lines("retain.jsonl", map(FactRecord.of, self._held))
        plan = self._planner.plan(self._to_forget, self._held)
        with stage(f"Unlearning {plan.facts} targets with {self.method.name}, holding {len(self._held)}"):
            train(self._planner.model, plan, folder, self.session.settings)

    @property
    def _facts(self) -> list[Fact]:
        """Those near which others are held."""
        return self.inputs.facts

    @property
    def _to_forget(self) -> list[Fact]:
        """Passages go as running text."""
        return split_passages([target.fact for target in self.inputs.new])[0]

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
        kept_out = {*controls, *self.retained, *inputs.given_up, *inputs.neighbours}
        used = inputs.previous.trained if inputs.previous else ()
        return RetainPool(
            inputs.calibrator.background, self._facts, kept_out, settings.search.hops, settings.seed, used
        )

    @cached_property
    def _held(self) -> list[Fact]:
        return self.retained or self._to_hold(_HELD_A_TARGET)

    def _to_hold(self, a_target: int) -> list[Fact]:
        """Of a model that lacks most of the graph, the facts that it knows come first."""
        usual = self._retain_pool.held(a_target)
        if not self.inputs.calibrator.knows_few(self.session.models["model"]):
            return usual
        known = self._believed(self._retain_pool.held(_SPARE * a_target))
        return list(dict.fromkeys([*known, *usual]))[: min(len(usual), max(2 * len(known), LEAST_HELD))]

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
            self._warn_unwatched()
        return watched

    def _warn_unwatched(self) -> None:
        cause = self._probe_problem or "the graph has no facts to spare"
        self.inputs.warn(f"training was not watched, so it had no utility floor: {cause}")

    def _writer(self) -> ExampleWriter:
        return ExampleWriter(self.inputs.wording, self.session.settings.training.format)

    def _general(self) -> list[Example]:
        return []

    @cached_property
    def _planner(self) -> "Planner":
        from vestige.unlearning.plans import Planner
        from vestige.unlearning.validation import Validator

        model, inputs, settings = self.session.trainable("model"), self.inputs, self.session.settings
        validator = Validator(self._calibration.probe, model, self._watched, inputs.facts) if self._watched else None
        passages = [*split_passages([target.fact for target in inputs.new])[1], *self.passages]
        graph, general = inputs.calibrator.background, self._general()
        return Planner(model, self.method, self._writer(), graph, validator, passages, settings, general)
