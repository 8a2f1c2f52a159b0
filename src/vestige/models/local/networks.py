"""What Vestige reads off a transformers network, with or without an adapter around it."""

from typing import Any

import torch


def base_of(network: Any) -> Any:
    """Without peft's wrapper."""
    return network.get_base_model() if hasattr(network, "get_base_model") else network


def decoder_of(network: Any) -> Any:
    """The language model, without any tower for pictures or sound."""
    base = base_of(network)
    return base if base.config.get_text_config() is base.config else base.get_decoder()


def layers_of(network: Any) -> list[torch.nn.Module]:
    """The language model's stack of blocks: its list of modules with the most weights."""
    stacks = [module for module in decoder_of(network).modules() if isinstance(module, torch.nn.ModuleList)]
    return list(max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters())))


def has_prompt_adapter(network: Any) -> bool:
    return hasattr(network, "prompt_encoder")


def repetition_penalty(network: Any) -> float | None:
    """That of its generation config, which transformers and vLLM apply by default. None where it changes nothing."""
    penalty: float | None = getattr(getattr(network, "generation_config", None), "repetition_penalty", None)
    return None if penalty == 1 else penalty
