"""Finds out which kinds of pass an architecture can take, by trying each against plain batches."""

from typing import Any, NamedTuple

import numpy as np
import torch

from vestige.models.local.engine import Engine, Query
from vestige.models.local.lockstep import Steps
from vestige.models.local.networks import decoder_of, has_prompt_adapter
from vestige.models.local.text import Span


class Passes(NamedTuple):
    """As `Engine` has them."""

    packs: bool
    steps: Steps
    obstacle: str | None = None
    """Why it can take neither."""


def check_passes(network: Any) -> Passes:
    if has_prompt_adapter(network):
        return Passes(False, "none", "its adapter adds tokens of its own")
    vocabulary = network.get_input_embeddings().weight.shape[0]
    # The last tokens may stand for pictures.
    draw = np.random.default_rng(0).integers(0, vocabulary // 2, size=(4, 12)).tolist()
    sequences = [draw[0], draw[0][:3] + draw[1][:6], draw[0][:7] + draw[2][:4], draw[3][:5]]
    queries = [Query.of(Span(tokens, 1)) for tokens in sequences]
    engine = Engine(network, 10)

    def answers(packs: bool, steps: Steps) -> torch.Tensor:
        engine.packs, engine.steps = packs, steps
        found = engine.read(queries) if steps == "none" else engine.read_in_lockstep(queries)
        readings = sorted(reading for batch in found for reading in batch)
        return torch.tensor([value for reading in readings for value in reading.logprobs])

    def agrees(packs: bool, steps: Steps) -> bool:
        try:
            gap = float((answers(packs, steps) - expected).abs().max())
        except Exception:  # Each architecture refuses a tree mask or a cache in its own way.
            return False
        return not gap > (1e-3 if network.dtype in (torch.float32, torch.float64) else 0.3)

    expected = answers(False, "none")
    packs = not _hides_a_fault(network) and agrees(True, "none")
    is_mamba = any(hasattr(module, "dt_proj") for module in network.modules())
    tried: tuple[Steps, ...] = () if packs and not engine.window else ("single",) if is_mamba else ("any", "single")
    steps: Steps = next((one for one in tried if agrees(False, one)), "none")
    return Passes(packs, steps, None if packs or steps != "none" else "it takes neither a tree mask nor a shared cache")


def _hides_a_fault(network: Any) -> bool:
    """What a short trial would miss, above all in half precision: local attention that counts packed tokens, and layers
    that carry a state from token to token."""
    is_local = "local" in (getattr(network.config, "attention_layers", None) or ())
    return is_local or any(isinstance(module, torch.nn.Conv1d) for module in decoder_of(network).modules())
