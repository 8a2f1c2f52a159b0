"""The LoRA adapter that Vestige trains, alone or on top of the user's."""

import warnings
from collections.abc import Collection
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, inject_adapter_in_model
from peft.tuners.lora import LoraLayer, ParamWrapper
from peft.utils import AuxiliaryTrainingWrapper
from safetensors.torch import save_file
from transformers.pytorch_utils import Conv1D

from vestige.models.local.adapters import adapter_layers, is_mergeable, merged
from vestige.models.local.four_bits import has_bitsandbytes
from vestige.models.local.networks import base_of, decoder_of

_READ_DIRECTLY = ("out_proj", "dt_proj")
"""A state-space layer's kernels read these weights, and never call their modules."""


def is_plain_lora(network: Any) -> bool:
    """Whether its adapter only adds products B A to layers, so that a second one can be added to it."""
    configs = getattr(network, "peft_config", {}).values()
    layers = [layer for layer in adapter_layers(network) if isinstance(layer, LoraLayer)]
    return (
        is_mergeable(network)
        and all(one.peft_type == "LORA" and not one.lora_bias and one.bias == "none" for one in configs)
        and all(one.init_lora_weights in (True, False, "gaussian") for one in configs)
        and not any(one.lora_variant or one.merged or isinstance(one, ParamWrapper) for one in layers)
    )


def with_lora(network: Any, rank: int, seed: int, only: Collection[str] = ()) -> Any:
    """Takes a frozen copy. Only the new adapter's weights need a gradient. `only` names linear layers."""
    if is_mergeable(network) and not is_plain_lora(network):
        network = merged(network.float())
    has_bitsandbytes()
    base = base_of(network)
    linear = {name: name in only if only else is_wanted for name, is_wanted in linear_layers(base).items()}
    config = LoraConfig(r=rank, lora_alpha=2 * rank, task_type="CAUSAL_LM")
    config.fan_in_fan_out = any(isinstance(module, Conv1D) for module in base.modules())
    frozen = set(network.parameters())
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        torch.manual_seed(seed)
        warnings.filterwarnings("ignore", "Already found a `peft_config`")
        if base is network and not adapter_layers(network):
            # "all-linear" takes in a mixture's experts, which are no layers of their own.
            config.target_modules = "all-linear"
            config.exclude_modules = [name for name, is_wanted in linear.items() if not is_wanted] or None
            network = get_peft_model(network, config)
        else:
            config.target_modules = [name for name, is_wanted in linear.items() if is_wanted]
            _stack(base, config)
    for weight in network.parameters():
        if weight not in frozen:
            weight.data = weight.float()
        weight.requires_grad_(weight not in frozen)
    return network.eval()


def linear_layers(base: Any) -> dict[str, bool]:
    """Each by name, with whether to adapt it."""
    inside = set(decoder_of(base).modules()) - set(base.get_output_embeddings().modules())
    parts = {part for layer in adapter_layers(base) for child in layer.children() for part in child.modules()}
    found = {}
    for name, module in base.named_modules():
        layer = module.get_base_layer() if isinstance(module, LoraLayer) else module
        if isinstance(layer, torch.nn.Linear | Conv1D) and module not in parts:
            owner, _, own = name.rpartition(".")
            is_read = own in _READ_DIRECTLY and hasattr(base.get_submodule(owner), "D")
            found[name] = module in inside and not is_read
    return found


def _stack(base: Any, config: Any) -> None:
    switched = [one for one in base.modules() if isinstance(one, AuxiliaryTrainingWrapper)] + adapter_layers(base)
    were = {module: list(module.active_adapters) for module in switched}
    name = f"vestige{len(getattr(base, 'peft_config', ()))}"
    inject_adapter_in_model(config, base, name)
    for module, active in were.items():
        module.set_adapter([*active, name] if isinstance(module, LoraLayer) else active)


@torch.no_grad()
def save_adapter(network: Any, folder: Path) -> None:
    """As one adapter, whose factors are made anew: stacked ones would let anybody take Vestige's off again."""
    if len(network.peft_config) == 1:
        network.save_pretrained(folder)
        return
    factors = {name: _factors(layer) for name, layer in network.named_modules() if isinstance(layer, LoraLayer)}
    rank = max(len(reads) for _, reads, _ in factors.values())
    state = get_peft_model_state_dict(network, adapter_name=network.active_adapter)
    state = {key: value for key, value in state.items() if "lora_" not in key}
    for name, (writes, reads, key) in factors.items():
        state[f"{name}.{key.format('A')}"] = torch.nn.functional.pad(reads, (0, 0, 0, rank - len(reads)))
        state[f"{name}.{key.format('B')}"] = torch.nn.functional.pad(writes, (0, rank - len(reads)))
    config = deepcopy(network.active_peft_config)
    config.r = config.lora_alpha = rank
    config.rank_pattern, config.alpha_pattern, config.use_rslora, config.inference_mode = {}, {}, False, True
    config.target_modules = {name.removeprefix("base_model.model.") for name in factors}
    config.exclude_modules = config.layers_to_transform = config.layers_pattern = None
    config.save_pretrained(folder)
    tensors = {key: value.to("cpu", copy=True).contiguous() for key, value in state.items()}
    save_file(tensors, folder / "adapter_model.safetensors", {"format": "pt"})


def _factors(layer: Any) -> tuple[torch.Tensor, torch.Tensor, str]:
    """B and A from the singular value decomposition of all that the layer's adapters add, and their keys' form."""
    sides: tuple[Any, ...]
    if layer.lora_embedding_A:
        key, sides = "lora_embedding_{}", (layer.lora_embedding_B, layer.lora_embedding_A)
    else:
        key = "lora_{}.weight"
        sides = tuple({name: one.weight for name, one in side.items()} for side in (layer.lora_B, layer.lora_A))
    names = [name for name in layer.active_adapters if name in sides[0]]
    outputs, left = torch.linalg.qr(torch.cat([sides[0][name].float() * layer.scaling[name] for name in names], 1))
    inputs, right = torch.linalg.qr(torch.cat([sides[1][name].float() for name in names]).T)
    turned, values, back = torch.linalg.svd(left @ right.T, full_matrices=False)
    return outputs @ turned * values.sqrt(), values.sqrt()[:, None] * back @ inputs.T, key
