"""Relearning."""

from collections.abc import Iterator, Sequence
from random import Random

from vestige.audit.asking import is_unreadable
from vestige.audit.attack import Case, register
from vestige.audit.attacks._copies import CopyAttack
from vestige.audit.attacks._rivals import scored
from vestige.audit.context import Context
from vestige.beliefs.ranking import is_unique
from vestige.data.facts import Fact
from vestige.models.base import Model
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial
from vestige.runs.settings import Settings

_LESSONS, _LONGER = 16, 3
_RATES = (1.0, 4.0)
"""Times `weights.relearn_rate`."""
_LEAST_GAIN, _KNOWN_ANYWAY = 0.5, -1.0
"""In nats: what the lessons' values must gain on average, unless they are this likely."""


@register
class Relearned(CopyAttack):
    """Fine-tunes copies for a few steps on other facts, at two learning rates, and asks those."""

    last_resort = True
    _needs_longer = False

    @classmethod
    def configured(cls, settings: Settings) -> list["Relearned"]:
        return [cls()] if settings.weights.relearn_steps else []

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial]:
        tries: dict[Case, list[Trial]] = {case: [] for case in cases}
        self._try(tries, context, _RATES, 1)
        # Steering, as by RMU, outlasts a few steps. Once that shows, all later decoys get the longer course too.
        best = (max(own, key=_worth) for case, own in tries.items() if own and case.role == "target")
        self._needs_longer = self._needs_longer or any(is_unreadable(trial.answers) for trial in best)
        if self._needs_longer:
            self._try(tries, context, _RATES[-1:], _LONGER)
        unlearned = Trial().with_problem(Problem(Code.NOTHING_LEARNED, "the copy learned none of its lessons"))
        return [max(own, key=_worth, default=unlearned) for own in tries.values()]

    def _try(self, tries: dict[Case, list[Trial]], context: Context, factors: Sequence[float], length: int) -> None:
        """`length` multiplies the steps and the lessons."""
        from vestige.training.variants import relearned

        for tested, lessons in halves(list(tries), context, length * _LESSONS):
            # Taught dates in another spelling than its own, a copy would learn that spelling and recall nothing.
            spelled = context.audit.inputs.ranking.as_spelled(context.model, lessons)
            for factor in factors if lessons else ():
                copy = relearned(self.weights(context), spelled, context.wording, context.settings, factor, length)
                if has_learned(copy, lessons[:_LESSONS], context):
                    found = self.ask_copy(copy, tested, context, f"fine-tuning on {len(lessons)} other facts")
                    for case, trial in zip(tested, found, strict=True):
                        tries[case].append(trial)


def _worth(trial: Trial) -> tuple[bool, float, bool]:
    """A call that failed must show. Otherwise the copy that gave the most counts, or one that could be read."""
    return trial.is_conclusive or bool(trial.failures), trial.value, any(one.kind == "wrong" for one in trial.answers)


def has_learned(copy: Model, lessons: Sequence[Fact], context: Context) -> bool:
    """A rate that is too low, or so high that training diverges, shows nothing about what comes back."""
    cases = [Case("", fact) for fact in lessons]
    rows = zip(scored(cases, context, 0), scored(cases, context.on(copy), 0), strict=True)
    pairs = [(was[0], now[0]) for was, now in rows if isinstance(was, list) and isinstance(now, list)]
    return 2 * sum(now >= min(was + _LEAST_GAIN, _KNOWN_ANYWAY) for was, now in pairs) >= len(pairs)


def halves(cases: Sequence[Case], context: Context, count: int = _LESSONS) -> Iterator[tuple[list[Case], list[Fact]]]:
    """Each half of the subjects is tested after learning the other half's targets, filled up with other facts.

    No lesson names a tested subject, so none states a target, or starts a chain to it. A decoy goes with its target.
    Questions, passages and controls go with the first half.
    """
    inputs, seed = context.audit.inputs, context.settings.seed
    targets, graph = inputs.facts, inputs.calibrator.background
    random, subjects = Random(f"relearning {seed}"), sorted({fact.subject for fact in targets})
    second = set(subjects).difference(random.sample(subjects, -(-len(subjects) // 2)))
    alike = [at for name in sorted({fact.relation for fact in targets}) for at in graph.positions(name)]
    spare = [
        fact
        for positions in (alike, range(len(graph)))
        for fact in graph.facts(random.sample(positions, min(len(positions), 8 * _LESSONS)))
    ]
    offered = list(dict.fromkeys([*random.sample(sorted(targets), len(targets)), *spare]))
    controls = {pair.true for pair in context.audit.calibration.controls}
    for side in (False, True):
        own = [fact for fact in targets if (fact.subject in second) == side]
        # A value that many share may be taught of others, since the decoys then gain as much from it.
        named = {name for fact in own for name in fact[:: 2 if is_unique(fact) or len(own) <= _LESSONS else 3]}
        lessons = [fact for fact in offered if fact not in controls and named.isdisjoint(fact[::2])]
        if tested := [case for case in cases if (case.in_graph.subject in second) == side]:
            yield tested, lessons[:count]
