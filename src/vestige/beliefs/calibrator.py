"""Which facts a run's probe is calibrated on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from vestige.beliefs.calibration import MIN_PAIRS, Calibration, Pair, calibrate, candidates, draw_pairs, held_out
from vestige.beliefs.probe import Probe
from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.data.loading import load_world
from vestige.data.targets import Vocabulary
from vestige.data.wording import Wording
from vestige.errors import InputError
from vestige.models.base import Model
from vestige.runs.progress import stage
from vestige.runs.records import Baseline, ProbeCheck
from vestige.runs.settings import Settings
from vestige.runs.summary import ProbeReport


@dataclass
class Calibrator:
    """Draws true and false facts from beside the targets, and fits a probe on them."""

    graph: Graph | None
    targets: Sequence[Fact]
    given_up: Collection[Fact]
    """Facts that earlier requests cut, which the model should no longer believe."""
    wording: Wording
    settings: Settings
    warn: Callable[[str], None]

    @cached_property
    def background(self) -> Graph:
        """True facts to calibrate on and to retain: the graph or, where that is absent or tiny, the built-in one."""
        if self.graph is not None:
            if len(self._draw(self.graph, 2 * MIN_PAIRS)) >= MIN_PAIRS:
                return self.graph
            self.warn("the graph has too few facts to calibrate a probe, so the built-in general facts are used")
        world = load_world().facts
        return Graph(world, without=[*self.targets, *map(Vocabulary(world).respell, self.targets)])

    @property
    def controls(self) -> list[Pair]:
        """These stay untrained, or the probe's check on the new model would flatter it."""
        return held_out(self._pairs)

    def calibrate(self, models: Sequence[Model], **chosen: str) -> Calibration:
        """Choose and fit the probe on the first model, among those that all the models can answer.

        `chosen` overrides the probe's settings.
        """
        probes = self._probes(models, chosen)
        with stage("Choosing and calibrating a probe"):
            return calibrate(models[0], probes, self._pairs)

    def recalibrated(self, model: Model, baseline: Baseline) -> Calibration:
        """The probe as it was fitted on an earlier run's model."""
        [probe] = self._probes([model], {"kind": baseline.kind, "template": baseline.template})
        return Calibration(replace(probe, **baseline.fitted), self.controls, baseline.tried)  # type: ignore[type-var]

    def probe_report(
        self, calibration: Calibration, check: ProbeCheck, before: ProbeCheck | None = None
    ) -> ProbeReport:
        return ProbeReport(
            kind=calibration.probe.kind,
            template=calibration.probe.template,
            calibrated_on="graph" if self.graph is self.background else "built-in facts",
            tried=calibration.tried,
            check=check,
            check_before=before,
        )

    @cached_property
    def _pairs(self) -> list[Pair]:
        pairs = self._draw(self.background, self.settings.probe.facts // 2)
        if len(pairs) < MIN_PAIRS:
            raise InputError("too few facts besides the targets are left to calibrate a probe. Give a larger graph.")
        return pairs

    def _probes(self, models: Sequence[Model], chosen: Mapping[str, str]) -> list[Probe]:
        private = {name for fact in self.targets for name in (fact.subject, fact.object)}
        rivals = self.graph if self.graph is self.background else None
        return candidates(models, rivals, self.wording, private, self.settings.probe.model_copy(update=chosen))

    def _draw(self, graph: Graph, count: int) -> list[Pair]:
        drawn = draw_pairs(graph, self.targets, count, self.settings.seed)
        return [pair for pair in drawn if pair.true not in self.given_up]
