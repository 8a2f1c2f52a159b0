"""A Llama-like layer in fewer steps, for packed passes on a CPU that need no gradient.

The steps between its products write in place, or make fewer copies. The results are those of transformers' own layer,
up to rounding, which `check_passes` confirms for each network.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu
from transformers.activations import SiLUActivation

from vestige.models.local.attention import Blocks
from vestige.models.local.cpu import replaced

_FAMILIES = {f"transformers.models.{name}.modeling_{name}" for name in ("llama", "mistral", "qwen2", "qwen3")}


def fused(layers: Sequence[Any], blocks: Blocks, cache: Any) -> AbstractContextManager[None]:
    """Around one pass. A layer that has been changed, or is being watched, runs as it always does."""
    plain = set(filter(_is_plain, layers))
    if not plain:
        return nullcontext()
    kind = type(next(iter(plain)))
    usual, angles = kind.forward, list[Tensor]()

    def forward(layer: Any, states: Tensor, *given: Any, **options: Any) -> Any:
        if layer not in plain or "position_embeddings" not in options:
            return usual(layer, states, *given, **options)
        if not angles:
            angles.extend(_angles(*options["position_embeddings"]))
        attended = _attended(layer.self_attn, _normed(layer.input_layernorm, states), angles, blocks, cache)
        states = layer.self_attn.o_proj(attended).add_(states)
        mlp, normed = layer.mlp, _normed(layer.post_attention_layernorm, states)
        return mlp.down_proj(silu(mlp.gate_proj(normed), inplace=True).mul_(mlp.up_proj(normed))).add_(states)

    return replaced(kind, "forward", forward)


def _is_plain(layer: Any) -> bool:
    """Its projections may be of any kind, such as an adapter's."""
    family = type(layer).__module__
    if family not in _FAMILIES or layer.training or any(type(part).__module__ != family for part in layer.children()):
        return False
    inner = islice(layer.modules(), 1, None)
    is_watched = any(one._forward_hooks or one._forward_pre_hooks or "forward" in vars(one) for one in inner)
    return not is_watched and type(layer.mlp.act_fn) in (SiLUActivation, torch.nn.SiLU)


def _normed(norm: Any, states: Tensor) -> Tensor:
    length = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
    scale = length.square_().div_(states.shape[-1]).add_(norm.variance_epsilon).rsqrt_()
    found: Tensor = (states * scale).mul_(norm.weight)
    return found


def _angles(cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """The sines take the sign that each half of a head gets when the two change places."""
    first, second = sin.chunk(2, -1)
    return cos[:, :, None], torch.cat([-first, second], -1)[:, :, None]


def _attended(own: Any, states: Tensor, angles: Sequence[Tensor], blocks: Blocks, cache: Any) -> Tensor:
    shape, (cos, sin) = (*states.shape[:2], -1, own.head_dim), angles
    query, key, value = (one(states).view(shape) for one in (own.q_proj, own.k_proj, own.v_proj))
    if hasattr(own, "q_norm"):
        query, key = own.q_norm(query), own.k_norm(key)
    query, key = (one.roll(own.head_dim // 2, -1).mul_(sin).addcmul_(one, cos).transpose(1, 2) for one in (query, key))
    keyed = key, value.transpose(1, 2)
    keyed = keyed if cache is None else cache.update(*keyed, own.layer_idx)
    return blocks.attend(query, *keyed, scale=own.scaling).transpose(1, 2).flatten(2)
