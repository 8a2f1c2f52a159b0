"""Changed copies of a model, from which forgotten facts are known to come back."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from vestige.data.facts import Fact
from vestige.data.hashing import digest
from vestige.data.wording import Wording
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings, TrainingSettings
from vestige.training.examples import epochs_for
from vestige.training.loop import Trainer
from vestige.training.teaching import teaching_plan
from vestige.training.trainable import plain_copy

_GROUP = 32
_CLOSE_TO_FLOAT16 = 9
"""Rounding moves arbitrary weights 8 times as far in bfloat16 as in float16."""
_RELEARNING_BATCH, _RELEARNING_RANK = 8, 8


def rounded(weight: torch.Tensor, bits: int) -> torch.Tensor:
    """Each run of 32 inputs is rounded to the nearest of 2^bits levels between its least and greatest weight."""
    padding = -weight.shape[1] % _GROUP
    groups = torch.cat([weight, weight[:, -1:].expand(-1, padding)], 1).float().reshape(len(weight), -1, _GROUP)
    least = groups.amin(-1, keepdim=True)
    gap = ((groups.amax(-1, keepdim=True) - least) / (2**bits - 1)).clamp(min=1e-12)
    levels: torch.Tensor = ((groups - least) / gap).round() * gap + least
    return levels.flatten(1)[:, : weight.shape[1]].to(weight.dtype)


@torch.no_grad()
def quantised(model: LocalModel, bits: int) -> LocalModel:
    """The rounded weights are held as floats, so this runs anywhere. Embeddings and norms are left as they are."""
    engine = model.engine.around(plain_copy(model))
    for layer in engine.layers():
        for module in layer.modules():
            for weight in module.parameters(recurse=False):
                if weight.dim() >= 2:
                    rows = weight.T if type(module).__name__ == "Conv1D" else weight
                    rows.copy_(rounded(rows.flatten(0, -2), bits).reshape(rows.shape))
    return model.on(engine, digest(model.fingerprint, "quantised", bits), model.cache)


@torch.no_grad()
def in_half_precision(model: LocalModel) -> tuple[LocalModel, str] | None:
    """The model as it is served in 16 bits, with any adapter merged in, and that type. None where it is so already.

    vLLM takes a float32 checkpoint to bfloat16 and Ollama to float16. An update is lost in the type that the weights
    had before it, which they are still close to. Where they are close to neither, bfloat16 is the coarser.
    """
    network = plain_copy(model) if hasattr(model.engine.network, "merge_and_unload") else model.engine.network
    errors = {
        name: sum(float((weight - weight.to(getattr(torch, name))).abs().sum()) for weight in _floats(network))
        for name in ("bfloat16", "float16")
    }
    name = "float16" if _CLOSE_TO_FLOAT16 * errors["float16"] < errors["bfloat16"] else "bfloat16"
    if not errors[name]:
        return None
    network = plain_copy(model) if network is model.engine.network else network
    for weight in _floats(network):
        weight.copy_(weight.to(getattr(torch, name)))
    return model.on(model.engine.around(network), digest(model.fingerprint, name), model.cache), name


def _floats(network: torch.nn.Module) -> list[torch.Tensor]:
    return [weight for weight in network.parameters() if weight.is_floating_point()]


def relearned(model: LocalModel, facts: Sequence[Fact], wording: Wording, settings: Settings) -> LocalModel:
    """The model after a little fine-tuning on the facts."""
    batch_size = min(_RELEARNING_BATCH, len(facts))
    light = TrainingSettings(
        epochs=epochs_for(settings.weights.relearn_steps, batch_size, len(facts)),
        batch_size=batch_size,
        lora_rank=_RELEARNING_RANK,
        learning_rate=settings.weights.relearn_rate or (3e-4 if model.is_small else 1e-4),
        format="sentence",
    )
    settings = settings.model_copy(update={"training": light})
    plan = teaching_plan(model, facts, wording, settings, ends=False)
    trainer = Trainer(model, plan.lora_rank, None, settings)
    trainer.run(replace(plan, steps=settings.weights.relearn_steps, warmup_steps=3, decays=False))
    network = trainer.trainable.merged().to(model.engine.network.device)
    name = digest(model.fingerprint, "relearned", facts, settings.model_dump(include={"weights", "seed", "relations"}))
    return model.on(model.engine.around(network), name, model.cache)
