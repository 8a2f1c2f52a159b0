"""Which facts a run's probe is calibrated on: those that the model knows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vestige.beliefs.calibration import MIN_PAIRS, Calibration, Pair, calibrate, candidates, draw_pairs, held_out
from vestige.beliefs.known import known_facts
from vestige.beliefs.probe import Probe
from vestige.beliefs.ranking import Ranking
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

Planter = Callable[[Model, Sequence[Fact]], Model]
"""Gives a copy of the model that was taught the facts."""

_FIRST_LOOK, _MOSTLY_KNOWN, _SOMEWHAT_KNOWN = 24, 0.6, 0.25
_SCREENED, _ENOUGH_KNOWN = 6, 48
"""How many times `probe.facts` are looked through at most, and how many known ones end the search."""
_CANARIES = 24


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
    _known: dict[str, list[Pair] | None] = field(default_factory=dict)

    @cached_property
    def background(self) -> Graph:
        """True facts to calibrate on and to retain: the graph or, where that is absent or tiny, the built-in one."""
        if self.graph is not None:
            if len(self._draw(self.graph, 2 * MIN_PAIRS)) >= MIN_PAIRS:
                return self.graph
            self.warn("the graph has too few facts to calibrate a probe, so the built-in general facts are used")
        return self._world

    def controls(self, model: Model) -> list[Pair]:
        """These stay untrained, or the probe's check on the new model would flatter it."""
        return held_out(self._known_pairs(model) or self._pairs)

    def knows_few(self, model: Model) -> bool:
        """Whether it knows some of the graph's facts, but lacks many."""
        return bool(self._known_pairs(model))

    def calibrate(self, models: Sequence[Model], plant: Planter | None = None, **chosen: str) -> Calibration:
        """Choose and fit the probe on the first model, among those that all the models can answer.

        Where it knows too few of the graph's facts, some are planted in a copy.
        `chosen` overrides the probe's settings.
        """
        model, probes, known = models[0], self._probes(models, chosen), self._known_pairs(models[0])
        pairs, canaries = known or self._pairs, []
        if known == [] and plant is not None and self.can_hold_canaries(model):
            pairs = [*pairs[: len(pairs) // 2][: _CANARIES // 2], *held_out(pairs)[: _CANARIES // 2]]
            model = plant(model, canaries := [pair.true for pair in pairs])
        with stage("Choosing and calibrating a probe"):
            return replace(calibrate(model, probes, pairs), knows_few=bool(known or canaries), canaries=tuple(canaries))

    def recalibrated(self, model: Model, baseline: Baseline) -> Calibration:
        """The probe as it was fitted on an earlier run's model, with that run's controls if it chose any."""
        [probe] = self._probes([model], {"kind": baseline.kind, "template": baseline.template})
        gone = {*self.targets, *self.given_up}
        stored = [Pair(Fact(*true), Fact(*false), ()) for true, false in baseline.controls if true not in gone]
        fitted, canaries = replace(probe, **baseline.fitted), tuple(Fact(*one) for one in baseline.canaries)  # type: ignore[type-var]
        return Calibration(fitted, stored or held_out(self._pairs), baseline.tried, bool(stored), canaries)

    def can_hold_canaries(self, model: Model) -> bool:
        """A ruined model must not be given controls by teaching it, so it has to know some general facts."""
        if not model.abilities.has_weights or self.background is not self.graph:
            return False
        general = [pair.true for pair in self._draw(self._world, _FIRST_LOOK)]
        ranking = Ranking(self._world, (), self.wording, self.settings.seed)
        return len(known_facts(model, general, ranking, self.wording)) >= _SOMEWHAT_KNOWN * len(general)

    def probe_report(
        self, calibration: Calibration, check: ProbeCheck, before: ProbeCheck | None = None
    ) -> ProbeReport:
        return ProbeReport(
            kind=calibration.probe.kind,
            template=calibration.probe.template,
            calibrated_on="canaries"
            if calibration.canaries
            else "graph"
            if self.graph is self.background
            else "built-in facts",
            tried=calibration.tried,
            check=check,
            check_before=before,
        )

    def _known_pairs(self, model: Model) -> list[Pair] | None:
        """None where it knows most facts, so that any will do. Empty where it knows too few."""
        if model.fingerprint not in self._known:
            with stage("Finding out which facts the model knows"):
                self._known[model.fingerprint] = self._screen(model)
        return self._known[model.fingerprint]

    def _screen(self, model: Model) -> list[Pair] | None:
        ranking = Ranking(self.background, frozenset(self.targets), self.wording, self.settings.seed)

        def known(pairs: Sequence[Pair]) -> list[Pair]:
            facts = set(known_facts(model, [pair.true for pair in pairs], ranking, self.wording))
            return [pair for pair in pairs if pair.true in facts]

        if len(known(first := self._pairs[:_FIRST_LOOK])) >= _MOSTLY_KNOWN * len(first):
            return None
        wanted, found = len(self._pairs), list[Pair]()
        pool = self._draw(self.background, _SCREENED * self.settings.probe.facts // 2)
        for end in range(wanted, len(pool) + wanted, wanted):
            if len(found := known(pool[:end])) >= min(wanted, _ENOUGH_KNOWN):
                break
        return found[:wanted] if len(found) >= MIN_PAIRS else []

    @cached_property
    def _world(self) -> Graph:
        world = load_world().facts
        return Graph(world, without=[*self.targets, *map(Vocabulary(world).respell, self.targets)])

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
