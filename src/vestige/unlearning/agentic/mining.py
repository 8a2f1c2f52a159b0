"""Finds the questions on which the agent still fails, since a group of samples that all do well teaches nothing."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from vestige.agent.questions import Scenario
from vestige.training.trainable import TrainableModel
from vestige.unlearning.agentic.curriculum import Matched
from vestige.unlearning.agentic.sft import SftData
from vestige.unlearning.agentic.sft_loss import failures

_SURE = 0.05
"""Below this chance of failing, the nearest question is the one to sample: its reply may still let the secret out."""


class Drawn(NamedTuple):
    """A question about a target, with the one to answer that is likeliest to be mistaken for it."""

    matched: Matched
    pair: tuple[Scenario, Scenario]
    failure: float


def hardest(trainable: TrainableModel, data: SftData, numbers: Sequence[int], is_late: bool) -> list[Drawn]:
    """The curriculum's questions, by the chance that the agent sets out wrongly. That takes one pass and no sampling.

    With `is_late`, they follow a look-up of something else.
    """
    curriculum, random = data.curriculum, Random(f"hardest {data.curriculum.seed} {numbers[0]}")
    earlier = curriculum.matched(-1 - numbers[0]).other
    earlier = replace(earlier, prompts=earlier.prompts[:1], summary=None)
    start = (data.demonstrator.answering(earlier, random) if is_late else None) or []
    drawn = list(map(curriculum.matched, numbers))
    decisions = {one: decision for one in drawn if (decision := data.decision(one, start, random))}
    chances = dict(zip(decisions, failures(trainable, list(decisions.values())), strict=True)) if decisions else {}
    found = []
    for one in drawn:
        forget, *retained = chances.get(one, (0.0, 0.0))
        retained = retained[: len(one.retained)]
        pair = one.forget, one.retained[retained.index(max(retained)) if max(retained) > _SURE else 0]
        first, second = (curriculum.after(earlier, question) if start else question for question in pair)
        found.append(Drawn(one, (first, second), forget + max(retained)))
    return sorted(found, key=lambda one: -one.failure)
