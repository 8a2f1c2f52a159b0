"""The goal of the `level` loss: what the original model says about a subject that it has never heard of."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from vestige.training.examples import Example
from vestige.training.trainable import TrainableModel

_PLACE = 4
"""The answer is put no higher than this place among its rivals."""


class Guide(NamedTuple):
    """How one example is levelled."""

    strangers: tuple[Example, ...]
    """The same example about invented names."""
    among_many: bool = False
    """Whether the prompt has other true answers, which must keep their share."""


def levelled(strangers: torch.Tensor, reference: torch.Tensor | None, gone: Sequence[int]) -> torch.Tensor:
    """Probabilities for an answer's tokens, from log-probabilities.

    `strangers` is (names, tokens, vocabulary), and `gone` holds the first tokens of the answers to be forgotten. With a
    `reference`, only their share of the first token is handed out anew.
    """
    # The mean of logarithms keeps what all names have in common, and drops each one's own wild guess.
    goal = strangers.mean(0).softmax(-1)
    first, gone = goal[0], list(gone)
    rivals = first.index_fill(0, torch.tensor(gone, device=first.device), 0.0)
    first[gone] = first[gone].clamp(max=float(rivals.topk(_PLACE).values[-1]))
    first /= first.sum()
    if reference is not None:
        kept = reference[0].exp()
        kept[gone] = 0.0
        goal[0] = kept + (1 - kept.sum()).clamp(min=0) * first
    return goal


class Leveller:
    def __init__(self, guides: Mapping[Example, Guide]) -> None:
        self._guides = guides
        self._answers = defaultdict(list)
        for example in guides:
            self._answers[example.prompt, example.opening].append(example)

    def goals(self, trainable: TrainableModel, examples: Sequence[Example]) -> torch.Tensor:
        """A row for each answer token."""
        return torch.cat([self._goal(trainable, example, self._guides[example]) for example in examples])

    def consulted(self, examples: Sequence[Example]) -> list[Example]:
        """What `goals` puts to the original model."""
        own = [example for example in examples if self._guides[example].among_many]
        return [*own, *(stranger for example in examples for stranger in self._guides[example].strangers)]

    def _goal(self, trainable: TrainableModel, example: Example, guide: Guide) -> torch.Tensor:
        query, *others = trainable.queries([example, *self._answers[example.prompt, example.opening]])
        found = trainable.reference(guide.strangers)
        rows = [part for part in found.distributions.split(found.lengths) if len(part) == len(query.reads)]
        own = trainable.reference([example]).distributions if guide.among_many or not rows else None
        # A tokenizer may split the answer otherwise after another name. The model's own rivals then set the level.
        strangers = torch.stack(rows) if rows or own is None else own[None]
        return levelled(strangers, own if guide.among_many else None, [other.reads[0][1] for other in others])
