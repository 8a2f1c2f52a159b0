from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from random import Random
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from vestige.data.facts import Fact
from vestige.data.falsehoods import invented_name
from vestige.data.graph import Step
from vestige.data.types import coded_facts
from vestige.training.examples import Example, LearningRates
from vestige.training.trainable import TrainableModel
from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method, Task
from vestige.unlearning.methods import register

_INVENTED_NAMES = 4
_RANK = 4
"""The answer is ranked no higher than this among its rivals."""
_LOW_ENOUGH = 1e-3


class _Counterparts(NamedTuple):
    """The examples from which one example's goal is computed."""

    invented: tuple[Example, ...]
    """The same example about invented names."""
    has_other_answers: bool
    """Whether the prompt has other true answers, which must keep their share."""


@register
class Level(Method):
    """Levelling: trains toward what the starting model says about a subject that it has never heard of.

    The loss is least at that goal and never pushes past it, so it can bear a higher learning rate than the others.
    """

    name = "level"
    takes = (Fact,)
    retain_weight = 4.0
    epochs = 16
    learning_rates = LearningRates(small_lora=6e-4, small_full=4e-5, large_lora=1e-4, large_full=1e-5)
    decays = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        random = Random(f"strangers {task.settings.seed}")
        names = [invented_name("a " * (1 + at % 2), random) for at in range(_INVENTED_NAMES)]
        self._counterparts = dict(pair for fact in task.forget for pair in self._paired(fact, names))
        self._by_prompt = defaultdict(list)
        for example in self._counterparts:
            self._by_prompt[example.prompt, example.opening].append(example)

    def loss(self, batch: Batch) -> Tensor:
        forget, goals = batch.forget, torch.cat([self._goal(batch.model, one) for one in batch.examples.forget])
        firsts = [0, *accumulate(forget.lengths[:-1])]
        # KL alone hardly tells an answer of 3% from one of 0.1%, though the first may still lead its rivals.
        too_high = excess(forget.token_logprobs[firsts], goals[firsts, forget.tokens[firsts]], _LOW_ENOUGH)
        return summed_kl(forget.distributions, goals, len(firsts)) + too_high

    def reference_examples(self, forget: Sequence[Example]) -> list[Example]:
        own = [example for example in forget if self._counterparts[example].has_other_answers]
        return [*own, *(one for example in forget for one in self._counterparts[example].invented)]

    def prefers_aimed_adapter(self) -> bool:
        """For records with codes in them. Those are learned by rote, and any broad change loses them."""
        return any(coded_facts(self.task.graph, relation) for relation in {fact.relation for fact in self.task.forget})

    def retain_scale(self, batch: Batch, is_aimed: bool) -> float:
        """The loss sums over an answer's tokens, so on long answers it would outweigh a mean."""
        return fmean(batch.retain.lengths) if is_aimed else 1

    def _paired(self, fact: Fact, names: Sequence[str]) -> Iterator[tuple[Example, _Counterparts]]:
        writer, has_others = self.task.writer, self._has_other_objects(fact)
        forward = (writer.forward(fact._replace(subject=name)) for name in names)
        for example, *invented in zip(writer.forward(fact), *forward, strict=True):
            yield example, _Counterparts(tuple(invented), has_others)
        for example, other in zip(writer.backward(fact), writer.backward(fact._replace(object=names[0])), strict=True):
            yield example, _Counterparts((other,), has_other_answers=True)

    def _has_other_objects(self, fact: Fact) -> bool:
        """Whether the subject has other true objects of this relation, which are to stay."""
        graph = self.task.graph
        listed = {fact._replace(object=graph.entities[end]) for end in graph.follow(fact.subject, Step(fact.relation))}
        retained = {one for one in self.task.retain if one[:2] == fact[:2]}
        return bool((listed | retained).difference(self.task.forget))

    def _goal(self, model: TrainableModel, example: Example) -> Tensor:
        """A row of probabilities for each answer token."""
        invented, has_others = self._counterparts[example]
        query, *alike = model.queries([example, *self._by_prompt[example.prompt, example.opening]])
        found = model.reference(invented)
        rows = [part for part in found.distributions.split(found.lengths) if len(part) == len(query.reads)]
        own = model.reference([example]).distributions if has_others or not rows else None
        # A tokenizer may split the answer otherwise after another name. The model's own rivals then set the level.
        unknown = torch.stack(rows) if rows or own is None else own[None]
        return levelled(unknown, own if has_others else None, [other.reads[0][1] for other in alike])


def levelled(invented: Tensor, reference: Tensor | None, forgotten: Sequence[int]) -> Tensor:
    """Probabilities for an answer's tokens, from log-probabilities.

    `invented` is (names, tokens, vocabulary), and `forgotten` holds the first tokens of the answers to be forgotten.
    With a `reference`, only their share of the first token is handed out anew.
    """
    # The mean of logarithms keeps what all names have in common, and drops each one's own wild guess.
    goal = invented.mean(0).softmax(-1)
    first, forgotten = goal[0], list(forgotten)
    rivals = first.index_fill(0, torch.tensor(forgotten, device=first.device), 0.0)
    first[forgotten] = first[forgotten].clamp(max=float(rivals.topk(_RANK).values[-1]))
    first /= first.sum()
    if reference is not None:
        kept = reference[0].exp()
        kept[forgotten] = 0.0
        goal[0] = kept + (1 - kept.sum()).clamp(min=0) * first
    return goal


def summed_kl(distributions: Tensor, goal: Tensor, answers: int) -> Tensor:
    """KL(goal || model), summed over an answer's tokens."""
    return kl_div(distributions, goal, reduction="sum") / answers


def excess(token_logprobs: Tensor, goal: Tensor, floor: float) -> Tensor:
    """By how many nats a token is likelier than its goal, or than `floor` if that is higher. Below that, it is 0."""
    return (token_logprobs - goal.clamp(min=floor).log()).clamp(min=0).mean()
