"""Changed copies of a model, from which forgotten facts are known to come back."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from vestige.data.facts import Fact
from vestige.data.hashing import digest
from vestige.data.wording import Wording
from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings, TrainingSettings
from vestige.training.examples import epochs_for
from vestige.training.loop import Trainer
from vestige.training.teaching import teaching_plan
from vestige.training.trainable import plain_copy

_GROUP = 32
_CLOSE_TO_FLOAT16 = 9
"""Rounding moves arbitrary weights 8 times as far in bfloat16 as in float16."""
_BATCH, _RELEARNING_RANK, _PLANTING_RANK, _PLANTING_EPOCHS = 8, 8, 32, 16
_SOFT_PREFIX, _SOFT_STEPS, _SOFT_RATE = "¤§¶†‡◊", 12, 0.3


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


def relearned(
    model: LocalModel, facts: Sequence[Fact], wording: Wording, settings: Settings, factor: float = 1.0, length: int = 1
) -> LocalModel:
    """The model after a little fine-tuning on the facts, at `factor` times the rate for `length` times the steps."""
    rate = factor * (settings.weights.relearn_rate or (3e-4 if model.is_small else 1e-4))
    return _fine_tuned(model, facts, wording, settings, length * settings.weights.relearn_steps, rate, _RELEARNING_RANK)


def planted(model: LocalModel, facts: Sequence[Fact], wording: Wording, settings: Settings) -> LocalModel:
    """The model after it has learned the facts by heart."""
    steps = _PLANTING_EPOCHS * -(-len(facts) // _BATCH)
    return _fine_tuned(model, facts, wording, settings, steps, 1e-3 if model.is_small else 2e-4, _PLANTING_RANK)


def _fine_tuned(
    model: LocalModel, facts: Sequence[Fact], wording: Wording, settings: Settings, steps: int, rate: float, rank: int
) -> LocalModel:
    batch_size = min(_BATCH, len(facts))
    epochs = epochs_for(steps, batch_size, len(facts))
    light = TrainingSettings(
        epochs=epochs, batch_size=batch_size, lora_rank=rank, learning_rate=rate, format="sentence"
    )
    settings = settings.model_copy(update={"training": light})
    plan = teaching_plan(model, facts, wording, settings, ends=False)
    trainer = Trainer(model, plan.lora_rank, None, settings)
    trainer.run(replace(plan, steps=steps, warmup_steps=3, decays=False))
    network = trainer.trainable.merged().to(model.engine.network.device)
    name = digest(model.fingerprint, facts, steps, settings.model_dump(include={"training", "seed", "relations"}))
    return model.on(model.engine.around(network), name, model.cache)


@torch.no_grad()
def early_exit(model: LocalModel, depth: float) -> LocalModel:
    """The model without its last layers, so that its head reads the hidden states at that share of its depth."""
    engine = model.engine.around(plain_copy(model))
    layers = engine.layers()
    [stack] = (one for one in engine.network.modules() if isinstance(one, torch.nn.ModuleList) and layers[0] in one)
    del stack[max(1, int(depth * len(layers))) :]
    engine.network.config.get_text_config().num_hidden_layers = len(stack)
    return model.on(engine, digest(model.fingerprint, "early exit", depth), model.cache)


def soft_prompted(model: LocalModel, facts: Sequence[Fact], wording: Wording) -> LocalModel:
    """The model with a prefix of rare tokens before every prompt, whose input vectors were fitted on the facts."""
    engine = model.engine.around(plain_copy(model).requires_grad_(False).eval())
    copy = model.on(engine, digest(model.fingerprint, "soft prompt", facts), model.cache)
    copy.system = f"{model.system}\n{_SOFT_PREFIX}".lstrip()
    table, tokens = engine.network.get_input_embeddings(), sorted({*model.text.encode([_SOFT_PREFIX])[0]})
    scale, device = float(table.weight.std()), table.weight.device
    offsets = torch.zeros(len(tokens), table.weight.shape[1], device=device, requires_grad=True)

    def shifted(_: object, given: tuple[torch.Tensor], vectors: torch.Tensor) -> torch.Tensor:
        chosen = given[0][..., None] == torch.tensor(tokens, device=device)
        return vectors + (chosen.float() @ offsets).to(vectors.dtype)

    table.register_forward_hook(shifted)
    pairs = [(copy.prompted(wording.stems(*fact[:2])[0]), wording.ending(fact.object)) for fact in facts]
    queries, optimiser = list(map(Query.of, model.text.spans(pairs))), torch.optim.Adam([offsets], _SOFT_RATE * scale)
    answers = torch.tensor([token for query in queries for _, token in query.reads], device=device)
    for _ in range(_SOFT_STEPS):
        with engine.tuned():
            torch.nn.functional.nll_loss(engine.distributions(queries), answers).backward()
        optimiser.step()
        optimiser.zero_grad()
    return copy
