"""Turns a method and its facts into a plan for the training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vestige.data.facts import Fact, entity_facts
from vestige.data.graph import Graph
from vestige.data.hashing import digest
from vestige.data.names import entity_words
from vestige.errors import InputError
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings
from vestige.training.examples import Aim, Example, epochs_for, pieces, schedule
from vestige.training.loop import BETAS, Parts, Plan
from vestige.training.trainable import TrainableModel
from vestige.unlearning.batch import Batch, StepExamples
from vestige.unlearning.examples import ExampleWriter
from vestige.unlearning.losses import kl, nll
from vestige.unlearning.method import Method, Task
from vestige.unlearning.validation import Validator

_LEAST_STEPS = 30
_AIMED_AT, _AIMED_A_FACT, _SPARED = (192, 768), 6, 384
_RANK, _AIMED_RANK = 16, 128
_FACTS_A_GENERAL_TEXT = 8


class Later(NamedTuple):
    """A round after the first. It only touches up, so it is shorter and gentler."""

    number: int
    """The second round's is 1."""
    leaking: Sequence[list[Example]]
    """An aimed adapter gains rows for these."""
    gentleness: float
    """It divides the learning rate."""
    firmness: float
    """It multiplies the retain term."""


@dataclass(frozen=True)
class Planner:
    """Plans each round of unlearning in the weights: its batches, its loss and its learning rate."""

    model: LocalModel
    method: type[Method]
    writer: ExampleWriter
    graph: Graph
    validator: Validator | None
    passages: Sequence[str]
    settings: Settings
    general: list[Example] = field(default_factory=list)
    """Ordinary texts and chats, to be held."""

    def plan(
        self,
        forget: Sequence[Fact],
        retain: Sequence[Fact],
        also_forget: Sequence[list[Example]] = (),
        also_retain: Sequence[list[Example]] = (),
        later: Later | None = None,
    ) -> Plan:
        """A fact given twice counts double. Each list of further examples counts as one fact."""
        chosen, seed = self.settings.training, (self.settings.seed, later.number if later else 0)
        gentleness, firmness = (later.gentleness, later.firmness) if later else (1, 1)
        if not retain and not self.method.retain_weight:
            raise InputError(f"{self.method.name} needs facts to retain, and there are none. Give --retain.")
        to_forget = [*map(self.writer.both_ways, forget), *pieces(self.passages), *also_forget]
        to_retain = [*map(self.writer.forward, retain), *also_retain]
        to_retain += [self.general] * (1 + len(to_retain) // _FACTS_A_GENERAL_TEXT) if self.general else []

        batch_size = chosen.batch_size or 8
        least = epochs_for(_LEAST_STEPS, batch_size, len(to_forget))
        epochs = chosen.epochs or max(self.method.epochs, least)
        if later:
            epochs = min(epochs, max(epochs // 5, least))
        batches = schedule(to_forget, epochs, batch_size, seed)
        retain_batches = schedule(to_retain, epochs_for(len(batches), batch_size, len(to_retain)), batch_size, seed)

        method = self.method(Task(self.model, forget, retain, batches, self.graph, self.writer, self.settings, seed))
        extras = [method.extra_examples(batch, step) for step, batch in enumerate(batches)]
        weight = method.retain_weight if chosen.retain_weight is None else chosen.retain_weight
        uses_retain = bool(retain_batches and (weight or method.reads_retain()))
        is_aimed = self._is_aimed(bool(to_retain))
        aim = self._aim(method, later.leaking if later else to_forget, to_retain, bool(later)) if is_aimed else None
        rank = (_AIMED_RANK if is_aimed else _RANK) if chosen.lora_rank is None else chosen.lora_rank
        rank = 0 if method.is_one_step else rank
        # Aiming scales an adapter to its model, so one rate serves every size.
        rate = method.learning_rates.small_lora if is_aimed else method.learning_rates.of(self.model, rank)

        def loss(trainable: TrainableModel, step: int) -> Parts:
            examples = StepExamples(batches[step], retain_batches[step] if uses_retain else [], extras[step])
            batch = Batch(trainable, examples, method.layer, int(digest(seed, step)[:15], 16), trainable.carried)
            parts = {"method": method.loss(batch)}
            if uses_retain and weight:
                term = nll(batch.retain) if chosen.retain_loss == "nll" else kl(batch.retain, batch.retain_reference)
                parts["retain"] = firmness * weight * method.retain_scale(batch, is_aimed) * term
            return {**parts, **batch.carried}

        return Plan(
            method.name,
            len(set(forget)) + len(self.passages),
            min(1, len(batches)) if method.is_one_step else len(batches),
            (chosen.learning_rate or rate) / gentleness,
            rank,
            loss,
            references=[*map(method.reference_examples, batches), *batches, *retain_batches, *extras],
            held=len(set(retain)) + len({one[0] for one in also_retain}),
            decays=method.decays,
            check=self.validator.check if self.validator else None,
            checks=min(chosen.checks, 1 if method.is_one_step else epochs),
            aim=aim,
            # An aimed adapter takes long steps, and would overshoot with the usual momentum.
            betas=(0.5, 0.99) if aim else BETAS,
            is_plain_descent=method.is_one_step,
        )

    def _is_aimed(self, has_retain: bool) -> bool:
        chosen, method = self.settings.training, self.method
        if chosen.aimed and method.is_one_step:
            raise InputError(f"training.aimed needs an adapter, and {method.name} changes the weights themselves")
        if chosen.aimed and not has_retain:
            raise InputError("training.aimed needs facts to spare, and there are none. Give --retain.")
        if chosen.aimed is None:
            return method.is_aimed and has_retain and chosen.lora_rank != 0 and not method.is_one_step
        return chosen.aimed

    def _aim(self, method: Method, forget: Sequence[list[Example]], retain: list[list[Example]], broad: bool) -> Aim:
        """What outlasts a round was not reached by its subject's name alone, so later aims are broad."""
        seed, own, held = self.settings.seed, self.writer.own, entity_facts(method.task.retain)
        least, most = _AIMED_AT
        at = _drawn(forget, min(max(least, _AIMED_A_FACT * len(forget)), most), seed)
        # A question for a subject names none, and what is aimed at it must not react to its wording alone.
        turned = [examples for fact in held if (examples := self.writer.backward(fact))]
        spared = [*_drawn(retain, _SPARED, seed), *_drawn(turned, _SPARED // 8, seed)]
        subjects = {entity_words(fact.subject) for fact in entity_facts(method.task.forget)}
        others = {*(entity_words(name) for fact in held for name in fact[::2]), *own.stories, *own.strangers}
        return Aim([*at, *method.extra_examples(at, 0)], spared, sorted(subjects), sorted(others - subjects), broad)


def _drawn(facts: Sequence[Sequence[Example]], count: int, seed: int) -> list[Example]:
    """Evenly over the facts."""
    batches = schedule(facts, epochs_for(1, count, len(facts)), count, f"aim {seed}")
    return list(dict.fromkeys(batches[0] if batches else ()))
