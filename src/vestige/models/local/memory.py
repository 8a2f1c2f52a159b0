"""Keeps one large model in memory at a time. The others are built again when they are next asked."""

import gc
from collections.abc import Callable
from copy import deepcopy
from itertools import count
from typing import Any
from weakref import WeakSet

import torch

from vestige.models.local.cpu import return_freed_memory
from vestige.models.local.engine import Engine
from vestige.models.local.prefixes import forget_prefixes

SPARE_BYTES = 1_200_000_000
"""Models that are not in use stay while they take less than this together."""
A_PIECE = 1 << 22
"""How many of a large tensor's numbers are worked on at once."""

_held: WeakSet["Weights"] = WeakSet()
_clock = count()
_has_released = False


class Weights:
    """An engine, and the way to build it again."""

    def __init__(self, build: Callable[[], Engine], base: "Weights | None" = None, stays: bool = False) -> None:
        """One that shares the weights of a `base` takes no room of its own, and is released with that."""
        self._build, self._base, self._stays = build, base, stays
        self._engine: Engine | None = None
        self._sharers: WeakSet[Weights] = WeakSet()
        self._last_used = self._tokens_fed = 0
        if base is not None:
            base._sharers.add(self)

    @classmethod
    def of(cls, engine: Engine) -> "Weights":
        return cls(lambda: engine, stays=True)

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            self._engine = self._build()
            self._engine.tokens_fed += self._tokens_fed
            if self._base is None and not self._stays:
                _held.add(self)
        self._touch()
        return self._engine

    def keep(self) -> None:
        """Never release it."""
        self._stays = True
        _held.discard(self)

    def release(self) -> None:
        for sharer in self._sharers:
            sharer.release()
        if self._engine is not None and not self._stays:
            self._tokens_fed, self._engine = self._engine.tokens_fed, None
            _held.discard(self)

    def _touch(self) -> None:
        self._last_used = next(_clock)
        if self._base is not None:
            self._base._touch()


def make_room() -> None:
    """Call this before weights are loaded or rewritten."""
    global _has_released
    forget_prefixes()
    total = 0
    for weights in sorted(_held, key=lambda one: -one._last_used):
        total += weights._engine.size if weights._engine else 0
        if total > SPARE_BYTES:
            weights.release()
            _has_released = True
    # Weights that were released earlier may have lived on in a network under training, whose modules form cycles.
    if _has_released:
        gc.collect()
    return_freed_memory()


def sharing(network: Any) -> Any:
    """A copy of the modules, on the same frozen tensors. Give a weight new `data`, and never write into it."""
    same: dict[int, Any] = {id(buffer): buffer for buffer in network.buffers()}
    for weight in network.parameters():
        same[id(weight)] = torch.nn.Parameter(weight.data, requires_grad=False) if is_plain(weight) else weight
    return deepcopy(network, same).eval()


def is_plain(weight: torch.Tensor) -> bool:
    """Whether its numbers are the weights themselves, and no packed form of them."""
    return type(weight) is torch.nn.Parameter and weight.is_floating_point() and weight.dtype.itemsize > 1
