"""What a loss is given at each step."""

from collections.abc import Callable
from functools import cached_property

import torch

from vestige.training.answers import Answers


class Batch:
    """One step of unlearning, as a loss sees it.

    `forget` and `retain` are the answers of the model in training, and carry gradients. `forget_reference` and
    `retain_reference` are the starting model's, computed when first read. Draw from `random`, so that a run repeats.
    """

    def __init__(
        self,
        forget: Answers,
        retain: Answers,
        references: tuple[Callable[[], Answers], Callable[[], Answers]],
        random: torch.Generator,
    ) -> None:
        self.forget, self.retain, self.random, self._references = forget, retain, random, references

    @cached_property
    def forget_reference(self) -> Answers:
        return self._references[0]()

    @cached_property
    def retain_reference(self) -> Answers:
        return self._references[1]() if self.retain.lengths else self.retain
