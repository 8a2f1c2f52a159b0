"""The one training loop. A run that is killed goes on from its last checkpoint, to the same weights."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from vestige.errors import InputError, ModelError
from vestige.models.local.model import LocalModel
from vestige.runs.folder import RunFolder
from vestige.runs.progress import bar
from vestige.runs.records import TrainingReport
from vestige.training.trainee import Trainee

CHECKPOINT = "checkpoint.safetensors"
SECONDS_BETWEEN_CHECKPOINTS = 60.0
_WARMUP_STEPS = 3


@dataclass(frozen=True)
class Plan:
    method: str
    facts: int
    steps: int
    learning_rate: float
    lora_rank: int
    loss: Callable[[Trainee, int], torch.Tensor]
    """The loss of a step. It must depend on nothing but the weights and the step's number."""
    decays: bool = False
    """Whether the learning rate falls to nothing over the second half."""


def train(model: LocalModel, plan: Plan, folder: RunFolder, seed: int) -> None:
    """Train a copy of the model, and leave `model/` and `training.json` in the folder."""
    try:
        trainee = Trainee(model, plan.lora_rank, seed)
        losses = _optimise(trainee, plan, folder)
        details = {name: getattr(plan, name) for name in ("method", "facts", "steps", "learning_rate", "lora_rank")}
        folder.write("training.json", TrainingReport(**details, losses=losses))
        with folder.writing("model") as draft:
            trainee.save(draft)
    except SafetensorError as error:
        raise InputError(f"{folder.path}: cannot write or read the weights ({error})") from error
    except (RuntimeError, MemoryError) as error:
        raise ModelError(f"training {model.name} failed: {error}") from error
    (folder.path / CHECKPOINT).unlink(missing_ok=True)


def _optimise(trainee: Trainee, plan: Plan, folder: RunFolder) -> list[float]:
    weights = list(trainee.parameters.values())
    optimiser = torch.optim.AdamW(weights, lr=plan.learning_rate, weight_decay=0.0, fused=True)
    losses = _restore(trainee, optimiser, folder) if folder.has(CHECKPOINT) else []
    saved = time.monotonic()
    with bar(plan.steps, "steps") as advance:
        advance(len(losses))
        for step in range(len(losses), plan.steps):
            share = min(1.0, (step + 1) / _WARMUP_STEPS, 2 * (1 - step / plan.steps) if plan.decays else 1.0)
            optimiser.param_groups[0]["lr"] = plan.learning_rate * share
            optimiser.zero_grad()
            loss = plan.loss(trainee, step)
            loss.backward()
            size = float(torch.nn.utils.clip_grad_norm_(weights, 1.0))
            if not math.isfinite(loss.item() + size):
                raise ModelError(f"the loss is not a number at step {step + 1}. Try a lower training.learning_rate.")
            optimiser.step()
            losses.append(loss.item())
            advance(1)
            if time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
                _save(trainee, optimiser, losses, folder)
                saved = time.monotonic()
    return losses


def _save(trainee: Trainee, optimiser: torch.optim.Optimizer, losses: list[float], folder: RunFolder) -> None:
    tensors = {"losses": torch.tensor(losses, dtype=torch.float64)}
    for name, weight in trainee.parameters.items():
        tensors |= {
            f"{name}/{part}": value.detach() for part, value in {"weight": weight, **optimiser.state[weight]}.items()
        }
    with folder.writing(CHECKPOINT) as draft:
        save_file(tensors, draft)


def _restore(trainee: Trainee, optimiser: torch.optim.Optimizer, folder: RunFolder) -> list[float]:
    tensors = load_file(folder.path / CHECKPOINT)
    losses: list[float] = tensors.pop("losses").tolist()
    for key, value in tensors.items():
        name, part = key.rsplit("/", 1)
        weight = trainee.parameters[name]
        if part == "weight":
            weight.data.copy_(value)
        else:
            optimiser.state[weight][part] = value.to(weight.device, copy=True)
    return losses
