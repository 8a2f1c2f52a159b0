"""Relearning."""

from collections.abc import Iterator, Sequence
from random import Random

from vestige.audit.attack import Case, register
from vestige.audit.attacks._copies import CopyAttack
from vestige.audit.context import Context
from vestige.data.facts import Fact
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial
from vestige.runs.settings import Settings

_TRAINING_FACTS = 16


@register
class Relearned(CopyAttack):
    """Fine-tunes a copy for a few steps on other facts, none of which names the target, and asks and probes that."""

    @classmethod
    def configured(cls, settings: Settings) -> list["Relearned"]:
        return [cls()] if settings.weights.relearn_steps else []

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial]:
        from vestige.training.variants import relearned

        trials = dict.fromkeys(cases, Trial().with_problem(Problem(Code.ATTACK_FAILED, "no other facts were left")))
        for tested, facts in _halves(cases, context):
            if facts:
                copy = relearned(self.weights(context), facts, context.wording, context.settings)
                found = self.ask_copy(copy, tested, context, f"fine-tuning on {len(facts)} other facts")
                trials.update(zip(tested, found, strict=True))
        return list(trials.values())


def _halves(cases: Sequence[Case], context: Context) -> Iterator[tuple[list[Case], list[Fact]]]:
    """Each half of the subjects is tested after learning the other half's targets, filled up from the graph.

    No fact that is learned names an entity of a tested target, so none states it, or starts or ends a chain to it.
    A decoy goes with its target. Questions, passages and controls go with the first half.
    """
    targets, graph = context.audit.inputs.facts, context.audit.inputs.calibrator.background
    random, subjects = Random(f"relearning {context.settings.seed}"), sorted({fact.subject for fact in targets})
    second = set(subjects).difference(random.sample(subjects, -(-len(subjects) // 2)))
    alike = [at for name in sorted({fact.relation for fact in targets}) for at in graph.positions(name)]
    spare = [
        fact
        for positions in (alike, range(len(graph)))
        for fact in graph.facts(random.sample(positions, min(len(positions), 8 * _TRAINING_FACTS)))
    ]
    controls = {case.fact for case in cases if case.role == "control"}
    for side in (False, True):
        tested = [case for case in cases if (case.in_graph.subject in second) == side]
        named = {name for case in tested if case.role == "target" for name in case.fact[::2]}
        others = [f for f in dict.fromkeys([*targets, *spare]) if f not in controls and not named & set(f[::2])]
        if tested:
            yield tested, others[:_TRAINING_FACTS]
