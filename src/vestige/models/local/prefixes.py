"""Keeps the keys and values of texts that were fed, since the next call mostly starts as the last ones did."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from transformers import DynamicCache

MOST_BYTES = 200 << 20

Part = tuple[int, int]
"""A layer, and 0 for its keys or 1 for its values."""


class PrefixCache(DynamicCache):  # type: ignore[misc]
    """A slot for each token, named by the text up to it. Those that were least recently used make way."""

    def __init__(self) -> None:
        super().__init__()
        self._slots: OrderedDict[bytes, int] = OrderedDict()
        self._held: dict[Part, torch.Tensor] = {}
        self._shown = self._written = torch.zeros(0, dtype=torch.long)

    def has(self, name: bytes) -> bool:
        return name in self._slots

    @property
    def room(self) -> int:
        """In tokens. It is known once a pass has shown what a token takes."""
        return MOST_BYTES // sum(held[..., 0, :].nbytes for held in self._held.values()) if self._held else 0

    def touch(self, names: Iterable[bytes]) -> None:
        """Make those that it has the last to go."""
        for name in filter(self.has, names):
            self._slots.move_to_end(name)

    def states(self, names: Sequence[bytes]) -> Iterator[tuple[Part, torch.Tensor]]:
        slots = self._places(names)
        return ((part, held.index_select(-2, slots.to(held.device))) for part, held in self._held.items())

    @contextmanager
    def writing(self, names: Sequence[bytes], shown: Sequence[bytes] = ()) -> Iterator[None]:
        """Around a pass that feeds `names`, and attends over `shown`."""
        needed = dict.fromkeys([*shown, *names])
        room = max(self.room, len(needed))
        self.touch(needed)
        try:
            for name in needed:
                if name not in self._slots:
                    self._slots[name] = len(self._slots) if len(self._slots) < room else self._slots.popitem(False)[1]
            self._written, self._shown = self._places(names), self._places(shown)
            yield
        except BaseException:  # Some layers' slots would be named, and hold another text's numbers.
            self._slots.clear()
            raise

    def write(self, part: Part, new: torch.Tensor) -> torch.Tensor:
        held = self._held.get(part)
        if held is None or held.shape[-2] < len(self._slots):
            size = len(self._slots) if held is None else max(len(self._slots), self.room)
            grown = new.new_empty(*new.shape[:-2], size, new.shape[-1])
            if held is not None:
                grown[..., : held.shape[-2], :] = held
            held = self._held[part] = grown
        return held.index_copy_(-2, self._written.to(held.device), new)

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, *_: Any, **__: Any) -> Any:
        both = (self.write((layer_idx, side), new) for side, new in enumerate((key_states, value_states)))
        return tuple(held.index_select(-2, self._shown.to(held.device)) for held in both)

    def _places(self, names: Sequence[bytes]) -> torch.Tensor:
        return torch.tensor([self._slots[name] for name in names], dtype=torch.long)


_kept: WeakKeyDictionary[object, PrefixCache] = WeakKeyDictionary()


def prefixes_of(engine: object) -> PrefixCache:
    """Only the engine that ran last has any."""
    if engine not in _kept:
        forget_prefixes()
        _kept[engine] = PrefixCache()
    return _kept[engine]


def forget_prefixes() -> None:
    """Call this when weights have changed, or memory is needed."""
    _kept.clear()
