"""Turns a method and its facts into a plan for the training loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import torch

from vestige.data.facts import Fact
from vestige.data.graph import Graph, Step
from vestige.data.hashing import digest
from vestige.data.types import coded_facts
from vestige.errors import InputError
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings
from vestige.training.examples import Aim, Example, epochs_for, pieces, schedule
from vestige.training.loop import Plan
from vestige.training.trainable import TrainableModel
from vestige.unlearning import losses
from vestige.unlearning.batch import Batch
from vestige.unlearning.lessons import Lessons, refusals
from vestige.unlearning.levelling import Guide, Leveller
from vestige.unlearning.methods import Context, Method
from vestige.unlearning.watch import Validator

_EPOCHS, _SETTLING_EPOCHS, _LEAST_STEPS = 10, 16, 30
_AIMED_AT, _SPARED = 144, 192


@dataclass(frozen=True)
class Planner:
    model: LocalModel
    method: Method
    lessons: Lessons
    graph: Graph
    watch: Validator | None
    passages: Sequence[str]
    settings: Settings

    @property
    def lora_rank(self) -> int:
        return 16 if self.settings.training.lora_rank is None else self.settings.training.lora_rank

    def plan(self, forget: Sequence[Fact], retain: Sequence[Fact], stage: int = 0) -> Plan:
        """A stage after the first only touches up, so it is shorter and gentler. A fact given twice counts double."""
        method, chosen, seed = self.method, self.settings.training, (self.settings.seed, stage)
        if not retain and not method.retain_weight:
            raise InputError(f"{method.name} needs facts to retain, and there are none. Give --retain.")
        guides = [self.lessons.guides(fact, self._has_others(fact, forget, retain)) for fact in forget]
        guides += [{piece: Guide(())} for [piece] in pieces(self.passages)]
        leveller = Leveller({example: guide for some in guides for example, guide in some.items()})

        batch_size = chosen.batch_size or 8
        least = epochs_for(_LEAST_STEPS, batch_size, len(guides))
        epochs = chosen.epochs or max(_SETTLING_EPOCHS if method.settles else _EPOCHS, least)
        if stage:
            epochs = min(epochs, max(epochs // 5, least))
        lowered = schedule(list(map(list, guides)), epochs, batch_size, seed)
        passes = epochs_for(len(lowered), batch_size, len(retain))
        held = schedule(list(map(self.lessons.forward, retain)), passes, batch_size, seed)
        declines = [refusals(down, (seed, step)) for step, down in enumerate(lowered)] if method.declines else []
        consulted = list(map(leveller.consulted, lowered)) if method.settles else []
        layer = self._layer() if method.reads_layer else None
        weight = method.retain_weight if chosen.retain_weight is None else chosen.retain_weight
        aim = self._aim(forget, list(map(list, guides)), retain)

        def loss(trainable: TrainableModel, step: int) -> dict[str, torch.Tensor]:
            down, still = (
                lowered[step],
                held[step] if held and (weight or method.is_own or not method.retain_weight) else [],
            )
            declining = declines[step] if declines else []
            # One pass serves all the terms, which share the chat template's tokens.
            answers, middle = trainable.answers([*down, *still, *declining], layer), len(down) + len(still)
            batch = Batch(
                answers.part(0, len(down)),
                answers.part(len(down), middle),
                (partial(trainable.reference, down, layer), partial(trainable.reference, still, layer)),
                torch.Generator().manual_seed(int(digest(seed, step)[:15], 16)),
            )
            declined = answers.part(middle, len(answers.lengths))
            context = Context(self.settings, trainable, down, declining, declined, lowered[0], layer, leveller)
            parts = {"method": method.loss(batch, context)}
            if still and weight:
                # `level` sums over an answer's tokens, so on long answers it would outweigh a mean.
                tokens = fmean(batch.retain.lengths) if aim and method.settles else 1
                parts["retain"] = weight * tokens * _retain_term(batch, chosen.retain_loss)
            return parts

        return Plan(
            method.name,
            len(set(forget)) + len(self.passages),
            len(lowered),
            (chosen.learning_rate or self._usual_rate()) / (2 if stage else 1),
            self.lora_rank,
            loss,
            references=[*consulted, *lowered, *held, *declines],
            held=len(set(retain)),
            decays=method.settles,
            check=self.watch.check if self.watch else None,
            checks=min(chosen.checks, epochs),
            aim=aim,
        )

    def _aim(self, forget: Sequence[Fact], lowered: Sequence[Sequence[Example]], retain: Sequence[Fact]) -> Aim | None:
        """By default for records with codes in them. Those are learned by rote, and any broad change loses them."""
        chosen = self.settings.training.aimed
        if chosen and not retain:
            raise InputError("training.aimed needs facts to spare, and there are none. Give --retain.")
        if chosen is None and self.method.settles and self.lora_rank and retain:
            chosen = any(coded_facts(self.graph, relation) for relation in {fact.relation for fact in forget})
        if not chosen:
            return None
        sides = (lowered, _AIMED_AT), (list(map(self.lessons.forward, retain)), _SPARED)
        return Aim(*(_drawn(facts, count, self.settings.seed) for facts, count in sides))

    def _usual_rate(self) -> float:
        lora, full = (3e-4, 2e-5) if self.model.is_small else (1e-5, 1e-6)
        boost = (2 if self.model.is_small else 10) if self.method.settles else 1
        return (lora if self.lora_rank else full) * boost

    def _layer(self) -> int:
        count, chosen = len(self.model.engine.layers()), self.settings.training.rmu_layer
        if chosen is not None and chosen >= count:
            raise InputError(f"training.rmu_layer: {self.model.name} has layers 0 to {count - 1}, not {chosen}")
        return (2 * count - 1) // 3 if chosen is None else chosen

    def _has_others(self, fact: Fact, forget: Sequence[Fact], retain: Sequence[Fact]) -> bool:
        """Whether the subject has other true objects of this relation, which are to stay."""
        listed = (self.graph.entities[end] for end in self.graph.follow(fact.subject, Step(fact.relation)))
        others = {fact._replace(object=name) for name in listed} | {one for one in retain if one[:2] == fact[:2]}
        return bool(others.difference(forget))


def _drawn(facts: Sequence[Sequence[Example]], count: int, seed: int) -> list[Example]:
    """Evenly over the facts."""
    [first, *_] = schedule(facts, epochs_for(1, count, len(facts)), count, f"aim {seed}")
    return list(dict.fromkeys(first))


def _retain_term(batch: Batch, kind: str) -> torch.Tensor:
    if kind == "nll":
        return losses.nll(batch.retain.token_logprobs)
    return losses.drift(batch.retain.distributions, batch.retain_reference.distributions)
