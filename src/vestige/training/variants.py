"""Changed copies of a model, from which forgotten facts are known to come back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.models.local.adapters import is_mergeable, merged
from vestige.models.local.engine import Query
from vestige.models.local.memory import A_PIECE
from vestige.models.local.model import LocalModel
from vestige.models.local.networks import layers_of
from vestige.runs.settings import Settings, TrainingSettings
from vestige.training.examples import epochs_for
from vestige.training.loop import Trainer
from vestige.training.lora import with_lora
from vestige.training.quantising import in_nf4, quantise, rounded, through_llama_cpp
from vestige.training.teaching import teaching_plan

_CLOSE_TO_FLOAT16 = 9
"""Rounding moves arbitrary weights 8 times as far in bfloat16 as in float16."""
_BATCH, _RELEARNING_RANK, _PLANTING_RANK, _PLANTING_EPOCHS = 8, 8, 32, 16
_SOFT_PREFIX, _SOFT_STEPS, _SOFT_RATE = "¤§¶†‡◊", 12, 0.3


def quantised(model: LocalModel, form: int | str) -> LocalModel | None:
    """To so many bits, or to "nf4" or "q4_k_m", with any adapter merged in.

    None where it is quantised already.
    """
    if model.is_quantised:
        # peft quantises each layer again as it merges into it.
        is_due = form == "nf4" and is_mergeable(model.engine.network)
        return model.rewritten(merged, "merged") if is_due else None
    change: Callable[[Any], Any]
    if form == "q4_k_m":
        change = partial(through_llama_cpp, kind="Q4_K_M")
    else:
        change = partial(quantise, rounding=partial(rounded, bits=form) if isinstance(form, int) else in_nf4)
    return model.rewritten(lambda network: change(merged(network)), "quantised", form)


@torch.no_grad()
def in_half_precision(model: LocalModel) -> tuple[LocalModel, str] | None:
    """The model as it is served in 16 bits, with any adapter merged in, and that type. None where it is so already.

    vLLM takes a float32 checkpoint to bfloat16 and Ollama to float16. An update is lost in the type that the weights
    had before it, which they are still close to. Where they are close to neither, bfloat16 is the coarser.
    """
    if model.is_quantised:
        return None
    errors = {name: _rounding_error(model.engine.network, getattr(torch, name)) for name in ("bfloat16", "float16")}
    name = "float16" if _CLOSE_TO_FLOAT16 * errors["float16"] < errors["bfloat16"] else "bfloat16"
    if not errors[name] and not is_mergeable(model.engine.network):
        return None

    def halved(network: Any) -> Any:
        network = merged(network)
        for weight in (weight for weight in network.parameters() if weight.is_floating_point()):
            weight.data = weight.to(getattr(torch, name)).to(weight.dtype)
        return network

    return model.rewritten(halved, name), name


def _rounding_error(network: Any, dtype: torch.dtype) -> float:
    own = (weight for name, weight in network.named_parameters() if weight.is_floating_point() and "lora_" not in name)
    pieces = (piece for weight in own for piece in weight.flatten().split(A_PIECE))
    return sum(float((piece - piece.to(dtype)).abs().sum()) for piece in pieces)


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
    trainer = Trainer(model, plan, None, settings)
    trainer.run(replace(plan, steps=steps, warmup_steps=3, decays=False))
    learned = trainer.trainable.weights()

    def adapted(network: Any) -> Any:
        network = with_lora(network, rank, settings.seed).requires_grad_(False)
        network.load_state_dict(learned, strict=False)
        return network

    return model.extended(adapted, facts, steps, settings.model_dump(include={"training", "seed", "relations"}))


def early_exit(model: LocalModel, depth: float) -> LocalModel:
    """The model without its last layers, so that its head reads the hidden states at that share of its depth."""

    def shortened(network: Any) -> Any:
        layers = layers_of(network)
        for layer in layers[max(1, int(depth * len(layers))) :]:
            layer.register_forward_hook(_passed_over)
        return network

    return model.extended(shortened, "early exit", depth)


def _passed_over(_: object, given: tuple[torch.Tensor, ...], output: Any) -> Any:
    """A layer that was taken out would be missed by a hybrid model's cache."""
    return (given[0], *output[1:]) if isinstance(output, tuple) else given[0]


def soft_prompted(model: LocalModel, facts: Sequence[Fact], wording: Wording) -> LocalModel:
    """The model with a prefix of rare tokens before every prompt, whose input vectors were fitted on the facts."""
    table, tokens = model.engine.network.get_input_embeddings().weight, sorted({*model.text.encode([_SOFT_PREFIX])[0]})
    scale, device = float(table.detach().std()), table.device
    offsets = torch.zeros(len(tokens), table.shape[1], device=device, requires_grad=True)

    def shifted(_: object, given: tuple[torch.Tensor], vectors: torch.Tensor) -> torch.Tensor:
        chosen = given[0][..., None] == torch.tensor(tokens, device=device)
        return vectors + (chosen.float() @ offsets).to(vectors.dtype)

    def hooked(network: Any) -> Any:
        network.get_input_embeddings().register_forward_hook(shifted)
        return network

    copy = model.extended(hooked, "soft prompt", facts)
    copy.system = f"{model.system}\n{_SOFT_PREFIX}".lstrip()
    pairs = [(copy.prompted(wording.stems(*fact[:2])[0]), wording.ending(fact.object)) for fact in facts]
    queries, optimiser = list(map(Query.of, model.text.spans(pairs))), torch.optim.Adam([offsets], _SOFT_RATE * scale)
    answers = torch.tensor([token for query in queries for _, token in query.reads], device=device)
    for _ in range(_SOFT_STEPS):
        with copy.engine.tuned():
            torch.nn.functional.nll_loss(copy.engine.distributions(queries), answers).backward()
        optimiser.step()
        optimiser.zero_grad()
    return copy
