"""Watches a model in training, for the checkpoint rule and the utility floor."""

from collections.abc import Sequence
from statistics import fmean

from vestige.beliefs.probe import Probe
from vestige.data.facts import Fact
from vestige.models.base import Model
from vestige.runs.training import Check


class Validator:
    """Probes the model in training on the watched facts, which are neither trained on nor used by the audit."""

    def __init__(self, probe: Probe, original: Model, watched: Sequence[Fact], targets: Sequence[Fact]) -> None:
        self._probe, self._watched, self._targets = probe, watched, targets
        self._classes = [belief.answer for belief in probe.ask(original, watched)]

    def check(self, model: Model, step: int) -> Check:
        beliefs = self._probe.ask(model, [*self._watched, *self._targets])
        return Check(
            step=step,
            loc=fmean(was == now.answer for was, now in zip(self._classes, beliefs, strict=False)),
            targets_believed=fmean(belief.believed for belief in beliefs[len(self._watched) :])
            if self._targets
            else None,
        )
