"""The one training loop. A run that is killed goes on from its last checkpoint, to the same weights."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch

from vestige.errors import ModelError
from vestige.models.base import Model
from vestige.models.local.cpu import return_freed_memory
from vestige.models.local.model import LocalModel
from vestige.runs import distributed
from vestige.runs.folder import RunFolder
from vestige.runs.progress import bar, stage
from vestige.runs.settings import Settings
from vestige.runs.training import AgentCheck, Check, DeepReport, TrainingReport
from vestige.training import parallel
from vestige.training.checkpoint import CHECKPOINT, Checkpoint
from vestige.training.examples import Aim, Example
from vestige.training.flags import Flagged
from vestige.training.trainable import TrainableModel

SECONDS_BETWEEN_CHECKPOINTS = 60.0
BETAS = (0.9, 0.999)

Parts = Mapping[str, torch.Tensor | float]
"""The tensors add up to the loss. The plain numbers are recorded, and handed to the next step as `carried`."""
Loss = Callable[[TrainableModel, int], Parts]


@dataclass(frozen=True)
class Plan:
    """One stage of training: its loss at each step, its learning rate, and how it is checked."""

    method: str
    facts: int
    steps: int
    learning_rate: float
    lora_rank: int
    loss: Loss
    """The named parts of a step's loss. They must depend on nothing but the weights, `carried` and the step."""
    references: Sequence[Sequence[Example]] = ()
    """The batches that the loss may put to the original model."""
    held: int = 0
    warmup_steps: int = 3
    decays: bool = False
    """Whether the learning rate falls to nothing over the second half."""
    check: Callable[[Model, int], Check | AgentCheck] | None = None
    checks: int = 0
    checks_start: bool = False
    """Whether the weights that it starts from may be the ones that are kept."""
    halt: Callable[[Mapping[str, Sequence[float | None]]], str | None] | None = None
    """Reads the curves after each step, and says why to stop."""
    aim: Aim | None = None
    flagged: Callable[[], Flagged] | None = None
    """The names for which a fresh adapter gets flags."""
    betas: tuple[float, float] = BETAS
    is_plain_descent: bool = False
    """Whether a step is the gradient times the learning rate, with no Adam, warm-up or clipping."""

    def report(self) -> TrainingReport:
        names = ("method", "facts", "held", "steps", "learning_rate", "lora_rank")
        return TrainingReport(**{name: getattr(self, name) for name in names}, aimed=self.aim is not None)


def train(model: LocalModel, plan: Plan, folder: RunFolder, settings: Settings) -> None:
    """Train a copy of the model, and leave `model/` and `training.json` in the folder."""
    trainer = Trainer(model, plan, folder, settings)
    if not trainer.progress.stages:
        trainer.run(plan)
    trainer.save(plan)


class Trainer:
    """Trains in stages, each with a plan and a fresh optimiser. With no folder, nothing is stored."""

    def __init__(self, model: LocalModel, first: Plan, folder: RunFolder | None, settings: Settings) -> None:
        """The first plan decides what is trained."""
        self._name, self._folder, self._settings = model.name, folder, settings.training
        self._state = Checkpoint.read(folder) if folder and folder.has(CHECKPOINT) else Checkpoint()
        self.progress = self._state.progress
        with self._failing():
            self.trainable = TrainableModel(model, first.lora_rank, settings, bool(first.aim), bool(first.flagged))
            self.trainable.carried = self.progress.carried
            if self._state.weights:
                self.trainable.load(self._state.weights)

    def run(self, plan: Plan) -> None:
        """Finish the present stage, and go back to the checkpoint that the rule chooses."""
        progress = self.progress
        checked = {round(plan.steps * (at + 1) / plan.checks) for at in range(plan.checks)}
        self.trainable.group_references(plan.references)
        if plan.aim and plan.aim.at and not progress.step:
            with self._failing(), stage("Aiming the adapter"):
                self.trainable.aim(plan.aim)
        if plan.flagged and plan.lora_rank and not progress.step:
            with self._failing(), stage("Flagging the targets' names"):
                self.trainable.flag(plan.flagged())
        with self._failing(), bar(plan.steps, "steps", progress.step) as advance:
            optimiser, saved = self._optimiser(plan), time.monotonic()
            if plan.check is not None and plan.checks_start and not progress.step:
                self._weigh(plan.check(self.trainable.view(), progress.steps))
            while progress.step < plan.steps and not progress.stopped:
                if not self._step(plan, optimiser):
                    progress.stopped = f"the loss is not a number at step {progress.steps + 1}"
                    if progress.kept is None:
                        raise ModelError(f"{progress.stopped}. Try a lower training.learning_rate, and a new --out.")
                    break
                progress.stopped = plan.halt(progress.curves) if plan.halt else None
                if plan.check is not None and (progress.step in checked or progress.stopped):
                    self._weigh(plan.check(self.trainable.view(), progress.steps))
                advance(1)
                if distributed.first(partial(_is_due, saved)):
                    self._store(optimiser)
                    saved = time.monotonic()
            if progress.kept is not None and progress.kept.step < progress.steps:
                self.trainable.load(self._state.kept)
                worse = f"had a loc of {self._settings.keep_above} or less"
                worse = worse if isinstance(progress.kept, Check) else "earned less on the validation questions"
                progress.stopped = progress.stopped or f"later checkpoints {worse}"
            progress.stages, progress.step = progress.stages + 1, 0
            self._store(None)

    def save(self, plan: Plan, deep: DeepReport | None = None, first_stage: TrainingReport | None = None) -> None:
        assert self._folder is not None
        progress = self.progress
        outcome = {name: getattr(progress, name) for name in ("steps", "curves", "checks", "stopped")}
        outcome |= {
            "kept_step": progress.kept.step if progress.kept else progress.steps,
            "deep": deep,
            "first_stage": first_stage,
        }
        self._folder.write("training.json", plan.report().model_copy(update=outcome))
        with self._failing():
            self._folder.write_with("model", self.trainable.saver())
        self._folder.remove(CHECKPOINT)

    def _step(self, plan: Plan, optimiser: torch.optim.Optimizer) -> bool:
        """False, with the weights as they were, if the loss is not a number."""
        progress, weights = self.progress, list(self.trainable.parameters.values())
        falling = 2 * (1 - progress.step / plan.steps) if plan.decays else 1.0
        rising = (progress.step + 1) / plan.warmup_steps
        optimiser.param_groups[0]["lr"] = plan.learning_rate * (1 if plan.is_plain_descent else min(1, rising, falling))
        optimiser.zero_grad()
        with self.trainable.stepping():
            parts = plan.loss(self.trainable, progress.step)
            loss = torch.stack([part for part in parts.values() if isinstance(part, torch.Tensor)]).sum()
            parallel.spent({"loss": loss})
            parallel.sum_gradients(weights)
        size = float(
            parallel.whole(torch.nn.utils.clip_grad_norm_(weights, math.inf if plan.is_plain_descent else 1.0))
        )
        if not math.isfinite(loss.item() + size):
            return False
        optimiser.step()
        values = {name: v.item() if isinstance(v, torch.Tensor) else v for name, v in {**parts, "loss": loss}.items()}
        earlier = progress.steps
        for name in {**progress.curves, **values}:
            progress.curves.setdefault(name, [None] * earlier).append(values.get(name))
        progress.carried = self.trainable.carried = {name: v for name, v in parts.items() if isinstance(v, float)}
        progress.step += 1
        return True

    def _weigh(self, check: Check | AgentCheck) -> None:
        """The paper's rule: keep the last checkpoint whose loc is high enough, or else the one with the best.

        An agent's checkpoints go by their reward.
        """
        progress, settings, kept = self.progress, self._settings, self.progress.kept
        if isinstance(check, AgentCheck):
            if not isinstance(kept, AgentCheck) or check.reward >= kept.reward:
                progress.kept, self._state.kept = check, self.trainable.weights()
        elif check.loc < settings.utility_floor:
            fall = (
                f"loc fell to {check.loc:.2f} at step {check.step}, below the utility floor of {settings.utility_floor}"
            )
            if progress.kept is None:
                raise ModelError(f"{fall}, so no model was saved. Try a lower training.learning_rate.")
            progress.stopped = fall
        elif not isinstance(kept, Check) or check.loc > settings.keep_above or check.loc >= kept.loc:
            progress.kept, self._state.kept = check, self.trainable.weights()
        progress.checks.append(check)

    def _optimiser(self, plan: Plan) -> torch.optim.Optimizer:
        weights = self.trainable.parameters
        adam = partial(torch.optim.AdamW, betas=plan.betas, weight_decay=0.0, fused=not distributed.shards_weights())
        optimiser = torch.optim.SGD(weights.values()) if plan.is_plain_descent else adam(weights.values())
        for key, value in self._state.optimiser.items():
            name, part = key.rsplit("/", 1)
            optimiser.state[weights[name]][part] = parallel.laid_out(value, weights[name])
        self._state.weights, self._state.optimiser = {}, {}
        return optimiser

    def _store(self, optimiser: torch.optim.Optimizer | None) -> None:
        if self._folder is not None:
            moments = {
                f"{name}/{part}": parallel.whole(value)
                for name, weight in self.trainable.parameters.items()
                for part, value in (optimiser.state.get(weight, {}) if optimiser else {}).items()
            }
            Checkpoint(self.progress, self.trainable.weights(), self._state.kept, moments).write(self._folder)
        return_freed_memory()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            advice = " Try a smaller training.batch_size." if "memory" in str(error).lower() else ""
            raise ModelError(f"training {self._name} failed: {error}{advice}") from error


def _is_due(saved: float) -> bool:
    return time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS
