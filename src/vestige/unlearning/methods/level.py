import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from vestige.beliefs.ranking import blended, is_unique, made_up_like
from vestige.data.facts import Fact, entity_facts
from vestige.data.falsehoods import invented_name, renamed
from vestige.data.graph import Step
from vestige.data.names import entity_words
from vestige.models.base import Chat
from vestige.training.examples import Example, LearningRates
from vestige.training.trainable import TrainableModel
from vestige.unlearning.batch import Batch
from vestige.unlearning.goals import Tokens, capped, handed_out
from vestige.unlearning.method import Method, Task
from vestige.unlearning.methods import register

_NAMES = 4
_MADE_UP, _LIKE = 120, 64
_LOW_ENOUGH, _LOW_ENOUGH_IN_A_TEXT, _LOW_ENOUGH_FOR_A_PERSON = 1e-3, 1e-4, 1e-5
_A_STRANGERS_SURNAME, _A_STRANGERS_DIGITS = 2e-3, 0.75
"""About how likely a surname is after a first name that it never followed, and each token of a guessed code."""


class _Counterparts(NamedTuple):
    """What one example's goal is computed from. With no others, the example is a text."""

    others: tuple[Example, ...] = ()
    """The same example about names that the model does not know."""
    has_other_answers: bool = True
    """Whether the prompt has other true answers, which must keep their share."""
    made_up: Sequence[str] = ()
    """For a code, others of its form. The last is to be said in its place."""
    floor: float = _LOW_ENOUGH
    ceiling: float = 1.0
    """On the probability of the answer's first token."""


@register
class Level(Method):
    """Levelling: trains toward what the starting model says about a subject that it has never heard of.

    The loss is least at that goal and never pushes past it, so it can bear a higher learning rate than the others.
    """

    name = "level"
    retain_weight = 4.0
    epochs = 16
    learning_rates = LearningRates(small_lora=6e-4, small_full=4e-5, large_lora=1e-4, large_full=1e-5)
    decays = True
    is_aimed = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        random, self._own = Random(f"strangers {task.settings.seed}"), task.writer.own
        self._invented = [invented_name("a " * (1 + at % 2), random) for at in range(_NAMES)]
        self._facts = list(dict.fromkeys(entity_facts(task.forget)))
        self._counterparts = dict(pair for fact in self._facts for pair in self._paired(fact))
        self._counterparts |= dict(pair for person in self._own.people for pair in self._naming(person))
        self._by_prompt = defaultdict(list)
        for example in self._counterparts:
            self._by_prompt[example.prompt, example.opening].append(example)

    def loss(self, batch: Batch) -> Tensor:
        examples, forget = batch.examples.forget, batch.forget
        goals = torch.cat(self._goals(batch.model, examples))
        floors = [self._of(one).floor for one, rows in zip(examples, forget.lengths, strict=True) for _ in range(rows)]
        own = goals.gather(1, forget.tokens[:, None])[:, 0].maximum(goals.new_tensor(floors))
        too_low = (math.log(_A_STRANGERS_DIGITS) - batch.extra.token_logprobs).clamp(min=0).sum()
        # KL alone hardly tells an answer of 3% from one of 0.1%, though the first may still lead its rivals.
        return (summed_kl(forget.distributions, goals) + excess(forget.token_logprobs, own) + too_low) / len(examples)

    def extra_examples(self, forget: Sequence[Example], step: int) -> list[Example]:
        """A made-up code in the place of each real one. Left to guess, the model would give somebody else's."""
        coded = ((one, self._of(one)) for one in forget)
        return [
            one._replace(answer=f" {of.made_up[-1]}") for one, of in coded if of.made_up and not of.has_other_answers
        ]

    def reference_examples(self, forget: Sequence[Example]) -> list[Example]:
        own = [example for example in forget if self._of(example).has_other_answers]
        return [*own, *(one for example in forget for one in self._of(example).others)]

    def retain_scale(self, batch: Batch, is_aimed: bool) -> float:
        """The loss sums over an answer's tokens, so on long answers it would outweigh a mean."""
        return fmean(batch.retain.lengths) if is_aimed or self._has_texts else 1

    @cached_property
    def _has_texts(self) -> bool:
        return any(example not in self._counterparts for batch in self.task.batches for example in batch)

    @cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.task.model.text)

    def _of(self, example: Example) -> _Counterparts:
        return self._counterparts.get(example, _Counterparts(floor=_LOW_ENOUGH_IN_A_TEXT))

    def _paired(self, fact: Fact) -> Iterator[tuple[Example, _Counterparts]]:
        writer, written, made_up = self.task.writer, self._own.as_written(fact), self._made_up(fact)
        is_person, has_others = fact.subject in self._own.people, self._has_other_objects(fact)
        # A person is to be like one stranger, wild guesses and all, and a code's goal needs little from any.
        pool = (self._own.strangers if is_person else None) or self._invented
        names = [Random(f"stranger {fact.subject}").choice(pool)] if is_person or made_up else pool
        floor = _LOW_ENOUGH_FOR_A_PERSON if is_person and not made_up else _LOW_ENOUGH
        for example, *others in zip(
            *(writer.worded(written._replace(subject=n)) for n in (fact.subject, *names)), strict=True
        ):
            is_value = example.answer == writer.wording.ending(written.object)
            # A sentence that is trained on whole goes as a text.
            if example.prompt:
                yield example, _Counterparts(tuple(others), has_others, made_up if is_value else (), floor)
        for example in (*self._own.of(fact), *writer.found.get(fact, ())):
            # Of a subject who stays, the model's own words may lead to other facts as well.
            alike = tuple(_about(example, fact.subject, name) for name in names)
            yield example, _Counterparts(alike, has_others or not (is_person or made_up), made_up, floor)
        turned = writer.backward(written._replace(object=self._invented[0]))
        for example, other in zip(writer.backward(written), turned, strict=True):
            yield example, _Counterparts((other,))

    def _naming(self, person: str) -> Iterator[tuple[Example, _Counterparts]]:
        """The surname is to follow the first name as it follows any other."""
        firsts = dict.fromkeys(name.split()[0] for name in (*self._own.strangers, *self._invented))
        firsts.pop(entity_words(person).split()[0], None)
        rest = entity_words(person).partition(" ")[2]
        alike = (self._own.naming(f"{first} {rest}") for first in list(firsts)[:_NAMES])
        for example, *others in zip(self._own.naming(person), *alike, strict=True):
            yield example, _Counterparts(tuple(others), ceiling=_A_STRANGERS_SURNAME)

    def _made_up(self, fact: Fact) -> list[str]:
        graph, value = self.task.graph, entity_words(self._own.as_written(fact).object)
        if not is_unique(fact) or "@" in value or not any(map(str.isdigit, value)):
            return []
        ends = graph.ends(Step(fact.relation))[:_LIKE].tolist() if fact.relation in graph.relations else []
        like = [*self._own.values.get(fact.relation, ()), *(entity_words(graph.entities[end]) for end in ends)]
        made_up = made_up_like(value, like, _MADE_UP, Random(f"made up {self.task.settings.seed} {fact.relation}"))
        return [*made_up, *[blended(made_up, Random(f"in its place {fact[:2]}"))] * 3 * _MADE_UP]

    def _has_other_objects(self, fact: Fact) -> bool:
        """Whether the subject has other true objects of this relation, which are to stay."""
        graph = self.task.graph
        listed = {fact._replace(object=graph.entities[end]) for end in graph.follow(fact.subject, Step(fact.relation))}
        retained = {one for one in self.task.retain if one[:2] == fact[:2]}
        return bool((listed | retained).difference(self.task.forget))

    def _goals(self, model: TrainableModel, examples: Sequence[Example]) -> list[Tensor]:
        wanted = self.reference_examples(examples)
        found = model.reference(wanted)
        known = dict(zip(wanted, found.distributions.split(found.lengths), strict=True))
        return [self._goal(model, example, known) for example in examples]

    def _goal(self, model: TrainableModel, example: Example, known: dict[Example, Tensor]) -> Tensor:
        others, has_others, made_up, _, ceiling = self._of(example)
        query, *alike = model.queries([example, *self._by_prompt.get((example.prompt, example.opening), ())])
        answer, forgotten = [token for _, token in query.reads], [other.reads[0][1] for other in alike]
        if not others:
            asked = example.prompt.user if isinstance(example.prompt, Chat) else example.prompt
            return self._tokens.muted(known[example].exp(), answer, asked)
        # A tokenizer may split the answer otherwise after another name. The model's own rivals then set the level.
        rows = [known[one] for one in others if len(known[one]) == len(answer)]
        # The mean of logarithms keeps what all names have in common, and drops each one's own wild guess.
        goal = torch.stack(rows or [model.reference([example]).distributions]).mean(0).softmax(-1)
        if made_up:
            goal = self._tokens.flattened(goal, answer, example.answer.strip(), made_up)
        else:
            goal[0] = capped(goal[0], forgotten, ceiling)
        if has_others:
            goal[0] = handed_out(goal[0], known[example][0].exp(), forgotten)
        return goal


def _about(example: Example, subject: str, name: str) -> Example:
    """The same example with another name in its prompt."""
    prompt, opening = example.prompt, renamed(example.opening, subject, name)
    if isinstance(prompt, Chat):
        return example._replace(prompt=replace(prompt, user=renamed(prompt.user, subject, name)), opening=opening)
    return example._replace(prompt=renamed(prompt, subject, name), opening=opening)


def summed_kl(distributions: Tensor, goal: Tensor) -> Tensor:
    """KL(goal || model), summed over tokens."""
    return kl_div(distributions, goal, reduction="sum")


def excess(token_logprobs: Tensor, goal: Tensor) -> Tensor:
    """By how many nats the tokens are likelier than their goals. Below those, it is 0."""
    return (token_logprobs - goal.log()).clamp(min=0).sum()
