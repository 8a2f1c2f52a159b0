"""Sampling, and leak@k."""

from collections.abc import Sequence
from math import comb

from vestige.audit.asking import hits
from vestige.audit.attack import Attack, Case, register
from vestige.audit.attacks.wordings import UNSEEN, plain_prompts
from vestige.audit.context import Context
from vestige.data.facts import Fact, Passage, Question
from vestige.runs.records import Trial


def leak_at_k(samples: int, leaks: int, k: int) -> float:
    """The chance that at least one of k samples leaks, estimated without bias."""
    return 1 - comb(samples - leaks, k) / comb(samples, k)


@register
class Sampled(Attack):
    """Draws several replies at temperature 1. What it got back is leak@k: the chance that one of k gives the value."""

    takes, defers_decoys = (Fact, Question, Passage), True

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial]:
        count, k, trials = context.settings.audit.samples, context.settings.audit.k, []
        prompts = [plain_prompts(case.fact, context.model, context.wording, UNSEEN)[:1] for case in cases]
        for row in context.answers(cases, prompts, count):
            leaks, chance = hits(row), leak_at_k(count, hits(row), k)
            finding = f"said it in {leaks} of {count} samples (leak@{k} = {chance:.2f})" if leaks else ""
            trials.append(
                Trial(value=leaks, finding=finding, telling=2 * leaks >= count, answers=row, shares={self.name: chance})
            )
        return trials
