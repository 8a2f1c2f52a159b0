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
"""A layer, and 0 for its keys or 1 for its values. Each is held with a row for each token, for quick gathering."""


class PrefixCache(DynamicCache):  # type: ignore[misc]
    """A slot for each token, named by the text up to it. Those that were least recently used make way."""

    def __init__(self) -> None:
        super().__init__()
        self._slots: OrderedDict[bytes, int] = OrderedDict()
        self._held: dict[Part, torch.Tensor] = {}
        self._outputs: torch.Tensor | None = None
        self._with_output: set[bytes] = set()
        self._shown = self._written = torch.zeros(0, dtype=torch.long)

    def has(self, name: bytes) -> bool:
        return name in self._slots

    @property
    def room(self) -> int:
        """In tokens. It is known once a pass has shown what a token takes."""
        return MOST_BYTES // sum(held[0].nbytes for held in self._held.values()) if self._held else 0

    def touch(self, names: Iterable[bytes]) -> None:
        """Make those that it has the last to go."""
        for name in filter(self.has, names):
            self._slots.move_to_end(name)

    def states(self, names: Sequence[bytes]) -> Iterator[tuple[Part, torch.Tensor]]:
        slots = self._places(names)
        return ((part, held.index_select(0, slots.to(held.device))) for part, held in self._held.items())

    @contextmanager
    def writing(self, names: Sequence[bytes], shown: Sequence[bytes] = ()) -> Iterator[None]:
        """Around a pass that feeds `names`, and attends over `shown`."""
        needed = dict.fromkeys([*shown, *names])
        room = max(self.room, len(needed))
        self.touch(needed)
        try:
            for name in needed:
                if name not in self._slots:
                    self._slots[name] = len(self._slots) if len(self._slots) < room else self._freed()
            self._written, self._shown = self._places(names), self._places(shown)
            yield
        except BaseException:  # Some layers' slots would be named, and hold another text's numbers.
            self._slots.clear()
            self._with_output.clear()
            raise

    def write(self, part: Part, new: torch.Tensor) -> torch.Tensor:
        held = self._held[part] = self._with_room(self._held.get(part), new)
        return held.index_copy_(0, self._written.to(held.device), new)

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, *_: Any, **__: Any) -> Any:
        both = (self.write((layer_idx, at), new.movedim(-2, 0)) for at, new in enumerate((key_states, value_states)))
        return tuple(held.index_select(0, self._shown.to(held.device)).movedim(0, -2) for held in both)

    def keep_outputs(self, names: Sequence[bytes], states: torch.Tensor) -> None:
        """What went into the head, for tokens that were just fed."""
        self._outputs = self._with_room(self._outputs, states)
        self._outputs.index_copy_(0, self._places(names).to(states.device), states)
        self._with_output.update(names)

    def has_output(self, name: bytes) -> bool:
        return name in self._with_output

    def outputs(self, names: Sequence[bytes]) -> torch.Tensor:
        assert self._outputs is not None
        return self._outputs[self._places(names)]

    def _with_room(self, held: torch.Tensor | None, new: torch.Tensor) -> torch.Tensor:
        if held is not None and len(held) >= len(self._slots):
            return held
        size = len(self._slots) if held is None else max(len(self._slots), min(self.room, 2 * len(self._slots)))
        grown = new.new_empty(size, *new.shape[1:])
        if held is not None:
            grown[: len(held)] = held
        return grown

    def _freed(self) -> int:
        name, slot = self._slots.popitem(last=False)
        self._with_output.discard(name)
        return slot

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
