"""A network's output layer by itself. With what went into it, a position is read again without being fed again."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vestige.runs import distributed


class Head:
    """The last layer, and the constant by which some architectures divide its output."""

    def __init__(self, network: Any) -> None:
        # FSDP gathers the layer's weights only for a whole pass.
        self._layer = None if distributed.shards_weights() else network.get_output_embeddings()
        self._divisor = getattr(network.config.get_text_config(), "logits_scaling", 1)

    def watch(self, step: Callable[[], Tensor]) -> tuple[Tensor, Tensor | None]:
        """The logits of a pass, and the states that they came from. None where `logits` would give others for them."""
        if self._layer is None:
            return step(), None
        seen: list[tuple[Tensor, Tensor]] = []
        with self._layer.register_forward_hook(
            lambda _, given, found: seen.append((given[0][0], found[0, :1] / self._divisor))
        ):
            logits = step()
        is_plain = len(seen) == 1 and len(seen[0][0]) == len(logits) and torch.equal(seen[0][1].to(logits), logits[:1])
        return logits, seen[0][0] if is_plain else None

    def logits(self, states: Tensor) -> Tensor:
        assert self._layer is not None
        found: Tensor = self._layer(states[None])[0]
        return found.div_(self._divisor).float()
