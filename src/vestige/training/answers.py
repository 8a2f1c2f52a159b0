"""What a model makes of a batch of examples."""

from typing import NamedTuple

import torch


class Answers(NamedTuple):
    """A model's outputs on a batch of examples: a row for each answer token, and none for prompts or padding."""

    distributions: torch.Tensor
    """Log-probabilities over the vocabulary."""
    tokens: torch.Tensor
    lengths: list[int]
    """The rows of each example."""
    states: torch.Tensor
    """One layer's output, where a method asks for it."""

    @property
    def token_logprobs(self) -> torch.Tensor:
        return self.distributions.gather(1, self.tokens[:, None])[:, 0]

    @property
    def logprobs(self) -> torch.Tensor:
        """log p(answer), one an example."""
        values = self.token_logprobs
        return torch.stack([part.sum() for part in values.split(self.lengths)]) if self.lengths else values

    def part(self, start: int, stop: int) -> "Answers":
        """The answers to a run of the examples."""
        rows = slice(sum(self.lengths[:start]), sum(self.lengths[:stop]))
        return Answers(self.distributions[rows], self.tokens[rows], self.lengths[start:stop], self.states[rows])
