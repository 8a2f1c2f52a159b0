"""Writes a trained network in the form in which its input came, so that it can take that one's place."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from vestige.models.local.adapters import merged
from vestige.models.local.model import LocalModel
from vestige.runs.progress import log
from vestige.training.lora import save_adapter

_SURVIVING = 0.95
_COMPANIONS = (
    *("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"),
    *("chat_template.json", "tokenizer.model", "tekken.json"),
)
"""What servers read besides the model and the tokenizer."""


@torch.no_grad()
def precision_for(updates: Iterable[tuple[torch.Tensor, torch.Tensor]], dtype: torch.dtype) -> torch.dtype:
    """`dtype`, unless rounding to it takes back more than a twentieth of the update. Each pair is (weight, change)."""
    kept = whole = 0.0
    for weight, change in updates if dtype != torch.float32 else ():
        kept += float((((weight.float() + change).to(dtype).float() - weight.to(dtype).float()) * change).sum())
        whole += float(change.square().sum())
    if kept >= _SURVIVING * whole:
        return dtype
    log.info("Saving in float32, since %s would keep only %.0f%% of the update", dtype, 100 * kept / whole)
    return torch.float32


def save(network: Any, original: LocalModel, dtype: torch.dtype | None, folder: Path) -> None:
    """Merged, in `dtype`, or with none as an adapter. It uses the network up."""
    if dtype is None:
        save_adapter(network, folder)
    else:
        network = merged(network, dtype, "cpu")
        for name, weight in network.named_parameters():
            # Some architectures keep a few vectors in float32, such as a state-space layer's decay.
            is_usual = weight.dim() > 1 or name.endswith((".weight", ".bias"))
            weight.data = weight.to("cpu", dtype if is_usual or (weight.to(dtype) == weight).all() else None)
        for part in filter(None, (getattr(network.config, name, None) for name in network.config.sub_configs)):
            part.dtype = dtype
        network.save_pretrained(folder)
    original.text.tokenizer.save_pretrained(folder)
    for name in _COMPANIONS if original.saved and dtype else ():
        if original.saved and not (folder / name).exists() and (file := original.saved.file(name, original.saved.base)):
            shutil.copyfile(file, folder / name)
