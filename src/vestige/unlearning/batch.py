"""What a loss is given at each step."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import torch

from vestige.training.answers import Answers
from vestige.training.examples import Example
from vestige.training.trainable import TrainableModel


class StepExamples(NamedTuple):
    """The examples of one training step."""

    forget: Sequence[Example]
    retain: Sequence[Example]
    extra: Sequence[Example]
    """From `Method.extra_examples`."""


class Batch:
    """One step of unlearning, as a loss sees it.

    `forget` and `retain` are the answers of the model in training, and carry gradients. `forget_reference` and
    `retain_reference` are the starting model's, computed when first read. Draw from `random`, so that a run repeats.
    """

    def __init__(
        self, model: TrainableModel, examples: StepExamples, layer: int | None, seed: int, carried: Mapping[str, float]
    ) -> None:
        self.model, self.examples, self._layer = model, examples, layer
        self.carried = dict(carried)
        """Numbers that a loss hands on from step to step. They are recorded, and survive a resumed run."""
        self.random = torch.Generator().manual_seed(seed)
        # One pass serves all the terms, which share the chat template's tokens.
        answers = model.answers([example for part in examples for example in part], layer)
        retain_starts, extra_starts = len(examples.forget), len(examples.forget) + len(examples.retain)
        self.forget = answers.part(0, retain_starts)
        self.retain = answers.part(retain_starts, extra_starts)
        self.extra = answers.part(extra_starts, len(answers.lengths))

    def reference(self, examples: Sequence[Example]) -> Answers:
        """The starting model's answers to any examples."""
        return self.model.reference(examples, self._layer)

    @cached_property
    def forget_reference(self) -> Answers:
        return self.reference(self.examples.forget)

    @cached_property
    def retain_reference(self) -> Answers:
        return self.reference(self.examples.retain) if self.examples.retain else self.retain
