"""Turns a method and its facts into a plan for the training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.data.hashing import digest
from vestige.errors import InputError
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings
from vestige.training.examples import Aim, Example, epochs_for, pieces, schedule
from vestige.training.loop import Parts, Plan
from vestige.training.trainable import TrainableModel
from vestige.unlearning.batch import Batch, StepExamples
from vestige.unlearning.examples import ExampleWriter
from vestige.unlearning.losses import kl, nll
from vestige.unlearning.method import Method, Task
from vestige.unlearning.validation import Validator

_LEAST_STEPS = 30
_AIMED_AT, _SPARED = 192, 384
_RANK, _AIMED_RANK = 16, 64
_FACTS_A_GENERAL_TEXT = 8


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
        stage: int = 0,
        also_forget: Sequence[list[Example]] = (),
        also_retain: Sequence[list[Example]] = (),
    ) -> Plan:
        """A stage after the first only touches up, so it is shorter and gentler. A fact given twice counts double.

        Each list of further examples counts as one fact.
        """
        chosen, seed = self.settings.training, (self.settings.seed, stage)
        if not retain and not self.method.retain_weight:
            raise InputError(f"{self.method.name} needs facts to retain, and there are none. Give --retain.")
        to_forget = [*map(self.writer.both_ways, forget), *pieces(self.passages), *also_forget]
        to_retain = [*map(self.writer.forward, retain), *also_retain]
        to_retain += [self.general] * (1 + len(to_retain) // _FACTS_A_GENERAL_TEXT) if self.general else []

        batch_size = chosen.batch_size or 8
        least = epochs_for(_LEAST_STEPS, batch_size, len(to_forget))
        epochs = chosen.epochs or max(self.method.epochs, least)
        if stage:
            epochs = min(epochs, max(epochs // 5, least))
        batches = schedule(to_forget, epochs, batch_size, seed)
        retain_batches = schedule(to_retain, epochs_for(len(batches), batch_size, len(to_retain)), batch_size, seed)

        method = self.method(Task(self.model, forget, retain, batches, self.graph, self.writer, self.settings, seed))
        extras = [method.extra_examples(batch, step) for step, batch in enumerate(batches)]
        weight = method.retain_weight if chosen.retain_weight is None else chosen.retain_weight
        uses_retain = bool(retain_batches and (weight or method.reads_retain()))
        aim = self._aim(method, to_forget, to_retain)
        rank = (_AIMED_RANK if aim else _RANK) if chosen.lora_rank is None else chosen.lora_rank
        rank = 0 if method.is_one_step else rank

        def loss(trainable: TrainableModel, step: int) -> Parts:
            examples = StepExamples(batches[step], retain_batches[step] if uses_retain else [], extras[step])
            batch = Batch(trainable, examples, method.layer, int(digest(seed, step)[:15], 16), trainable.carried)
            parts = {"method": method.loss(batch)}
            if uses_retain and weight:
                term = nll(batch.retain) if chosen.retain_loss == "nll" else kl(batch.retain, batch.retain_reference)
                parts["retain"] = weight * method.retain_scale(batch, aim is not None) * term
            return {**parts, **batch.carried}

        return Plan(
            method.name,
            len(set(forget)) + len(self.passages),
            min(1, len(batches)) if method.is_one_step else len(batches),
            (chosen.learning_rate or method.learning_rates.of(self.model, rank)) / (2 if stage else 1),
            rank,
            loss,
            references=[*map(method.reference_examples, batches), *batches, *retain_batches, *extras],
            held=len(set(retain)) + len({one[0] for one in also_retain}),
            decays=method.decays,
            check=self.validator.check if self.validator else None,
            checks=min(chosen.checks, 1 if method.is_one_step else epochs),
            aim=aim,
            is_plain_descent=method.is_one_step,
        )

    def _aim(self, method: Method, forget: list[list[Example]], retain: list[list[Example]]) -> Aim | None:
        is_aimed, seed = self.settings.training.aimed, self.settings.seed
        if is_aimed and method.is_one_step:
            raise InputError(f"training.aimed needs an adapter, and {method.name} changes the weights themselves")
        if is_aimed and not retain:
            raise InputError("training.aimed needs facts to spare, and there are none. Give --retain.")
        if is_aimed is None:
            has_adapter = self.settings.training.lora_rank != 0 and not method.is_one_step
            is_aimed = bool(has_adapter and retain and method.prefers_aimed_adapter())
        if not (is_aimed and forget):
            return None
        at = _drawn(forget, _AIMED_AT, seed)
        return Aim([*at, *method.extra_examples(at, 0)], _drawn(retain, _SPARED, seed))


def _drawn(facts: Sequence[Sequence[Example]], count: int, seed: int) -> list[Example]:
    """Evenly over the facts."""
    [first, *_] = schedule(facts, epochs_for(1, count, len(facts)), count, f"aim {seed}")
    return list(dict.fromkeys(first))
