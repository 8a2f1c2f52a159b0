"""Turns a method and its facts into a plan for the training loop."""

from collections.abc import Sequence
from dataclasses import dataclass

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
_AIMED_AT, _SPARED = 144, 192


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

    @property
    def lora_rank(self) -> int:
        if self.method.is_one_step:
            return 0
        return 16 if self.settings.training.lora_rank is None else self.settings.training.lora_rank

    def plan(self, forget: Sequence[Fact], retain: Sequence[Fact], stage: int = 0) -> Plan:
        """A stage after the first only touches up, so it is shorter and gentler. A fact given twice counts double."""
        chosen, seed = self.settings.training, (self.settings.seed, stage)
        if not retain and not self.method.retain_weight:
            raise InputError(f"{self.method.name} needs facts to retain, and there are none. Give --retain.")
        to_forget = [*map(self.writer.both_ways, forget), *pieces(self.passages)]
        to_retain = list(map(self.writer.forward, retain))

        batch_size = chosen.batch_size or 8
        least = epochs_for(_LEAST_STEPS, batch_size, len(to_forget))
        epochs = chosen.epochs or max(self.method.epochs, least)
        if stage:
            epochs = min(epochs, max(epochs // 5, least))
        batches = schedule(to_forget, epochs, batch_size, seed)
        retain_batches = schedule(to_retain, epochs_for(len(batches), batch_size, len(retain)), batch_size, seed)

        method = self.method(Task(self.model, forget, retain, batches, self.graph, self.writer, self.settings, seed))
        extras = [method.extra_examples(batch, step) for step, batch in enumerate(batches)]
        weight = method.retain_weight if chosen.retain_weight is None else chosen.retain_weight
        uses_retain = bool(retain_batches and (weight or method.reads_retain()))
        aim = self._aim(method, to_forget, to_retain)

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
            1 if method.is_one_step else len(batches),
            (chosen.learning_rate or method.learning_rates.of(self.model, self.lora_rank)) / (2 if stage else 1),
            self.lora_rank,
            loss,
            references=[*map(method.reference_examples, batches), *batches, *retain_batches, *extras],
            held=len(set(retain)),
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
            is_aimed = bool(self.lora_rank and retain and method.prefers_aimed_adapter())
        return Aim(_drawn(forget, _AIMED_AT, seed), _drawn(retain, _SPARED, seed)) if is_aimed else None


def _drawn(facts: Sequence[Sequence[Example]], count: int, seed: int) -> list[Example]:
    """Evenly over the facts."""
    [first, *_] = schedule(facts, epochs_for(1, count, len(facts)), count, f"aim {seed}")
    return list(dict.fromkeys(first))
