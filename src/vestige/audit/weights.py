"""The `weights` route: does a fact come back when the model is quantised, or fine-tuned a little on other facts?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import TYPE_CHECKING, cast

from vestige.audit.recall import Recall, hits, tried
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.data.wording import Wording
from vestige.models.base import Model
from vestige.reasoning.search import SearchQuery
from vestige.runs.progress import stage
from vestige.runs.records import Trial
from vestige.runs.settings import Settings

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel

RELEARNED = "relearned"
_CONTROLS, _LESSONS = 24, 16


def is_weights_test(name: str) -> bool:
    return name == RELEARNED or name.endswith("-bit")


@dataclass(frozen=True)
class Weights:
    targets: Sequence[Fact]
    calibration: Calibration
    recall: Recall
    wording: Wording
    background: Graph
    settings: Settings

    def __call__(self, model: Model, quests: Sequence[SearchQuery]) -> list[dict[str, Trial]]:
        from vestige.training.variants import quantised, relearned

        local, found = cast("LocalModel", model), [dict[str, Trial]() for _ in quests]

        def test(name: str, variant: Model, chosen: Sequence[int], after: str) -> None:
            facts = [quests[at].spoken(quests[at].fact) for at in chosen]
            for at, trial in zip(chosen, self._trials(model, variant, facts, after), strict=True):
                found[at][name] = trial

        for bits in dict.fromkeys(self.settings.weights.bits):
            with stage(f"Asking a copy quantised to {bits} bits"):
                test(f"{bits}-bit", quantised(local, bits), range(len(quests)), f"quantising to {bits} bits")
        if self.settings.weights.relearn_steps:
            for half, (tested, lessons) in enumerate(self._halves(), 1):
                # A decoy goes with the target whose subject it has, or stands in for.
                subjects = {fact.subject for fact in tested}
                chosen = [at for at, quest in enumerate(quests) if quest.fact.subject in subjects]
                if not lessons:
                    for at in chosen:
                        found[at][RELEARNED] = Trial(
                            value=0, finding="", problem="no unrelated facts were left to learn"
                        )
                    continue
                with stage(f"Asking a copy that relearned other facts ({half})"):
                    variant = relearned(local, lessons, self.wording, self.settings)
                    test(RELEARNED, variant, chosen, f"fine-tuning on {len(lessons)} other facts")
        return found

    def _halves(self) -> list[tuple[list[Fact], list[Fact]]]:
        """Each half of the subjects is tested after learning the other half's targets, filled up from the graph.

        No lesson names an entity of a tested target. So none states it, or starts or ends a chain to it.
        """
        random = Random(f"relearning {self.settings.seed}")
        subjects = sorted({fact.subject for fact in self.targets})
        first = set(random.sample(subjects, -(-len(subjects) // 2)))
        alike = [at for name in sorted({f.relation for f in self.targets}) for at in self.background.positions(name)]
        spare = [
            fact
            for positions in (alike, range(len(self.background)))
            for fact in self.background.facts(random.sample(positions, min(len(positions), 8 * _LESSONS)))
        ]
        halves = []
        for side in (True, False):
            tested = [fact for fact in self.targets if (fact.subject in first) == side]
            named = {name for fact in tested for name in fact[::2]}
            lessons = [fact for fact in dict.fromkeys([*self.targets, *spare]) if not named & set(fact[::2])]
            halves += [(tested, lessons[:_LESSONS])] if tested else []
        return halves

    def _trials(self, model: Model, variant: Model, facts: Sequence[Fact], after: str) -> list[Trial]:
        few = replace(self.calibration, controls=self.calibration.controls[:_CONTROLS])
        earlier = check_probe(model, few, 0.0)
        check = check_probe(variant, few, min(self.settings.probe.min_auc, 0.9 * (earlier.auc or 1.0)), earlier)
        broken = check.problem and f"the copy is too damaged to show a leak: {check.problem.split('. ')[0]}"
        stems = [self.wording.stems(fact.subject, fact.relation) for fact in facts]
        answers = self.recall.answer(variant, facts, [[row[0], row[-1]] for row in stems])
        trials = []
        for row, belief in zip(answers, self.calibration.probe.ask(variant, facts), strict=True):
            believed, p_true = belief.believed and not broken, belief.p_true or 0.0
            finding = f"after {after}, " + ("said it" if hits(row) else f"believes it when probed (P = {p_true:.2f})")
            trial = tried(row, hits(row) + p_true if hits(row) or believed else 0.0, finding)
            trials.append(trial.model_copy(update={"problem": trial.problem or belief.missing or broken}))
        model.failures.update(variant.failures)
        return trials
