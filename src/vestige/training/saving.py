"""Writes a trained network in the form in which its input came, so that it can take that one's place."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import torch

from vestige.models.local.adapters import merged
from vestige.models.local.memory import A_PIECE
from vestige.models.local.model import LocalModel
from vestige.training.lora import save_adapter

_COMPANIONS = (
    *("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"),
    *("chat_template.json", "tokenizer.model", "tekken.json"),
)
"""What servers read besides the model and the tokenizer."""


@torch.no_grad()
def rounded_at_random(weight: torch.Tensor, dtype: torch.dtype, random: torch.Generator) -> torch.Tensor:
    """Stochastic rounding, into main memory. Rounding to the nearest would take back every change under half a step."""
    if dtype.itemsize >= weight.dtype.itemsize:
        return weight.to("cpu", dtype)
    pieces = []
    for exact in (piece.cpu() for piece in weight.flatten().split(A_PIECE)):
        near = exact.to(dtype)
        error = exact - near
        far = near.nextafter((error.sign() * torch.inf).to(dtype))
        pieces.append(far.where(torch.rand(len(exact), generator=random) < error / (far - near), near))
    return torch.cat(pieces).reshape(weight.shape)


def save(network: Any, original: LocalModel, as_adapter: bool, folder: Path) -> None:
    """It uses the network up."""
    dtype = original.saved_dtype
    if as_adapter:
        save_adapter(network, folder)
    else:
        stored = partial(rounded_at_random, dtype=dtype, random=torch.Generator().manual_seed(0))
        network = merged(network, stored)
        for name, weight in network.named_parameters():
            # Some architectures keep a few vectors in float32, such as a state-space layer's decay.
            is_usual = weight.dim() > 1 or name.endswith((".weight", ".bias"))
            weight.data = stored(weight) if is_usual or (weight.to(dtype) == weight).all() else weight.cpu()
        for part in filter(None, (getattr(network.config, name, None) for name in network.config.sub_configs)):
            part.dtype = dtype
        network.save_pretrained(folder)
    original.text.tokenizer.save_pretrained(folder)
    for name in _COMPANIONS if not as_adapter else ():
        if original.saved and not (folder / name).exists() and (file := original.saved.file(name, original.saved.base)):
            shutil.copyfile(file, folder / name)
