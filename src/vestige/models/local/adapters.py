"""peft adapters: loading one onto its base, and merging one into it."""

from collections.abc import Callable
from typing import Any

import torch
from peft import PeftModel, load_peft_weights
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import ModulesToSaveWrapper, TrainableTokensWrapper

from vestige.errors import ModelError
from vestige.models.local.four_bits import has_bitsandbytes
from vestige.models.local.memory import is_plain
from vestige.models.local.networks import base_of, has_prompt_adapter


def adapter_shapes(name: str) -> dict[str, torch.Size]:
    return {key: weight.shape for key, weight in load_peft_weights(name, device="cpu").items()}


def with_adapter(network: Any, name: str, shapes: dict[str, torch.Size], tokens: int) -> Any:
    """It is not merged: that would round it, or change the output layer along with tied embeddings."""
    tables = (network.get_input_embeddings(), network.get_output_embeddings())
    names = [f"{name}." for name, module in network.named_modules() if module in tables]
    saved = [
        shape[0]
        for key, shape in shapes.items()
        if key.endswith(".weight")
        and "lora_" not in key
        and key.removeprefix("base_model.model.").startswith((*names,))
    ]
    # peft saves grown embeddings whole, unless it is told to keep only the new tokens' rows.
    rows = max(saved, default=len(tables[0].weight))
    rows = max(rows, tokens) if not saved and any("trainable_tokens" in key for key in shapes) else rows
    if rows != len(tables[0].weight):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            network.resize_token_embeddings(rows, mean_resizing=False)
    has_bitsandbytes()
    adapted = PeftModel.from_pretrained(network, name, strict_adapter_check="ignore")
    if not adapted.active_peft_config.is_prompt_learning:
        # Only `load_adapter` tells which keys matched.
        report = adapted.load_adapter(name, adapted.active_adapter, strict_adapter_check="ignore")
        # Grown embeddings are saved under several names, of which peft reads one.
        spare = (*(f"base_model.model.{one}" for one in names),) if saved else ()
        if unused := sorted(key for key in report.unexpected_keys if "lora_" in key or not key.startswith(spare)):
            raise unfit(name, f"{len(unused)} of its weights match no module, such as {unused[0]}")
        if absent := sorted(report.missing_keys):
            raise unfit(name, f"it lacks {len(absent)} weights that its config names, such as {absent[0]}")
    return adapted


def unfit(name: str, problem: str) -> ModelError:
    return ModelError(f"{name}: the adapter does not fit its base model, which would be used without it: {problem}")


def adapter_layers(network: Any) -> list[Any]:
    return [module for module in network.modules() if isinstance(module, BaseTunerLayer)]


def is_mergeable(network: Any) -> bool:
    return bool(adapter_layers(network)) and not has_prompt_adapter(network)


@torch.no_grad()
def merged(network: Any, stored: Callable[[torch.Tensor], torch.Tensor] | None = None) -> Any:
    """Uses the network up, a layer at a time. Each sum is taken in float32, and then `stored` or rounded."""
    if not is_mergeable(network):
        return network
    dtype = network.dtype
    for layer in adapter_layers(network):
        base = layer.get_base_layer()
        own = [name for name, weight in base.named_parameters(recurse=False) if is_plain(weight)]
        # A weight that is tied to another, or shared with another network, must not change there too.
        for name in own:
            setattr(base, name, torch.nn.Parameter(getattr(base, name).to(torch.float32, copy=True), False))
        layer.merge()
        for name in own:
            getattr(base, name).data = stored(getattr(base, name)) if stored else getattr(base, name).to(dtype)
    network = _unwrapped(base_of(network))
    if network.get_input_embeddings().weight is not network.get_output_embeddings().weight:
        network.config.tie_word_embeddings = network.config.get_text_config().tie_word_embeddings = False
    return network


def _unwrapped(network: Any) -> Any:
    """As peft's `unload`, which a network lacks if transformers has put the adapter into it."""
    vars(network).pop("peft_config", None)
    if vars(network).pop("_hf_peft_config_loaded", False):
        network._weight_conversions = None  # They would save every weight under the adapter's prefix.
    for name, child in network.named_children():
        if isinstance(child, ModulesToSaveWrapper):
            child = child.modules_to_save[child.active_adapters[0]]
        elif isinstance(child, TrainableTokensWrapper):
            child = child.token_adapter
        setattr(network, name, _unwrapped(child.get_base_layer() if isinstance(child, BaseTunerLayer) else child))
    return network
