"""What goes into some of a model's layers at given tokens. It is kept in a file, since it is larger than the model."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple
from weakref import finalize

import numpy as np
import torch
from torch import Tensor

from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.models.local.networks import base_of
from vestige.runs.progress import bar
from vestige.training.places import Place

_A_PASS = 512


class _Stored(NamedTuple):
    """Where a layer's input lies in a file, with a row a token."""

    file: IO[bytes]
    start: int
    shape: tuple[int, ...]

    @classmethod
    def write(cls, rows: Tensor, file: IO[bytes]) -> "_Stored":
        place = cls(file, file.seek(0, os.SEEK_END), rows.shape)
        file.write(rows.to("cpu", torch.bfloat16).contiguous().view(torch.uint8).numpy().tobytes())
        return place

    def read(self) -> Tensor:
        self.file.seek(self.start)
        numbers = np.frombuffer(self.file.read(2 * math.prod(self.shape)), np.int16)
        return torch.tensor(numbers).view(torch.bfloat16).reshape(self.shape)


class Seen(NamedTuple):
    """One layer, at some places."""

    inputs: list[_Stored]
    outputs: list[Tensor]
    """The root mean square of each."""

    def rows(self, device: torch.device) -> Tensor:
        return torch.cat([part.read() for part in self.inputs]).to(device).float()


class _Finished(Exception):
    """Ends a pass once it has gone through all the layers that are wanted."""


class Activations:
    """A group of places is fed once, and apart from others, so that it gives the same numbers in a resumed run."""

    def __init__(self, model: LocalModel, layers: Collection[str]) -> None:
        self.model, self.layers = model, layers
        self._seen: dict[tuple[Place, ...], dict[str, Seen]] = {}

    def at(self, groups: Sequence[Sequence[Place]]) -> list[dict[str, Seen]]:
        """For each group, by layer, but for the layers that its tokens never pass through."""
        new = [group for group in dict.fromkeys(map(tuple, groups)) if group not in self._seen]
        with bar(sum(map(len, new)), "tokens") as advance:
            self._seen |= {group: self._fed(group, advance) for group in new}
        return [self._seen[tuple(group)] for group in groups]

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        finalize(self, file.close)
        return file

    def _fed(self, places: Sequence[Place], advance: Callable[[int], None]) -> dict[str, Seen]:
        found: dict[str, Seen] = defaultdict(lambda: Seen([], []))
        model, base, due = self.model, base_of(self.model.engine.network), set[str]()

        def keep(name: str, at: tuple[list[int], list[int]], _: Any, given: tuple[Tensor, ...], output: Tensor) -> None:
            # Some families hand their MLP the whole batch as one flat list.
            fed, put_out = (one.reshape(max(at[0]) + 1, -1, one.shape[-1])[at] for one in (given[0], output))
            found[name].inputs.append(_Stored.write(fed, self._file))
            found[name].outputs.append(put_out.float().square().mean(-1).sqrt())
            due.discard(name)
            if not due:
                raise _Finished

        for start in range(0, len(places), _A_PASS):
            queries = _joined(places[start : start + _A_PASS])
            due.update(self.layers)
            with ExitStack() as stack, model.running(), suppress(_Finished):
                rows = model.engine.places(queries)
                for name in self.layers:
                    stack.enter_context(base.get_submodule(name).register_forward_hook(partial(keep, name, rows)))
                model.engine.distributions([Query(query.tokens, query.reads[:1]) for query in queries])
            advance(sum(len(query.reads) for query in queries))
        return dict(found)


def _joined(places: Sequence[Place]) -> list[Query]:
    """Sorted places, as few queries: one that starts another is read on the way."""
    reads: dict[Place, list[tuple[int, int]]] = {}
    whole: Place = ()
    for place in reversed(places):
        whole = whole if whole[: len(place)] == place else place
        reads.setdefault(whole, []).append((len(place) - 1, 0))
    return [Query(*one) for one in reads.items()]
