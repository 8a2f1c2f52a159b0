"""Texts that grow together on one KV cache. Each token is fed once, and once for all the texts that share it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from vestige.models.local.engine import Engine, Query
from vestige.models.local.lockstep import Lockstep, batches
from vestige.models.local.prefixes import Part, prefixes_of
from vestige.models.local.tree import Nodes, PrefixTree, Tokens

_MOSTLY = 0.6
"""Where a pass sees more of the cache than this, masking the rest is cheaper than gathering what it sees."""


class Rows:
    """A batch of texts under generation, and the KV cache that they share."""

    def __init__(self, engine: Engine, count: int) -> None:
        self._engine, self._store = engine, _Store()
        self.repetition_penalty = engine.repetition_penalty
        self._paths: list[list[int]] = [[] for _ in range(count)]
        """Where each row's tokens lie in the cache."""
        self._lockstep = Lockstep(engine)
        self._batch: list[int] = []

    def next(self, texts: Mapping[int, Tokens]) -> dict[int, torch.Tensor]:
        """The logits after the texts of one row or more. A text may only grow, and must once it has been answered."""
        engine = self._engine
        if short := {row: text for row, text in texts.items() if engine.can_pack(len(text))}:
            return dict(zip(short, self._packed(short), strict=True))
        if engine.steps != "none":
            return self._in_lockstep(texts)
        # Feeding each text again is slow, and any architecture can take it.
        some = list(texts)[: max(1, engine.chunk_tokens // max(map(len, texts.values())))]
        queries = [Query(texts[row], [(len(texts[row]) - 1, 0)]) for row in some]
        return dict(zip(some, engine.padded(queries).cpu(), strict=True))

    def _in_lockstep(self, texts: Mapping[int, Tokens]) -> dict[int, torch.Tensor]:
        """The shortest texts of a batch are answered first. A new batch starts when all of one have ended."""
        self._batch = [row for row in self._batch if row in texts and self._lockstep.continues(texts[row])]
        if not self._batch:
            self._batch, self._lockstep = next(batches(texts)), Lockstep(self._engine)
        own = [texts[row] for row in self._batch]
        end = min(map(len, own))
        while self._lockstep.depth < end:
            depth = self._lockstep.stride(own, end)
            logits, rows = self._lockstep.advance(own, depth, [depth - 1])
        found = logits[:, 0].cpu()
        return {row: found[at] for row, at in zip(self._batch, rows, strict=True) if len(texts[row]) == end}

    def _packed(self, texts: Mapping[int, Tokens]) -> list[torch.Tensor]:
        """Texts that start here take what they can from the prefix cache, and leave their own tokens in it."""
        if any(self._paths[row] for row in texts):
            return self._fed(texts)
        cache, tree = prefixes_of(self._engine), PrefixTree(list(texts.values()))
        names, store = tree.names(self._engine.halves), self._store
        # The last token is fed in any case, for its logits.
        known = [list(takewhile(lambda node: cache.has(names[node]), path[:-1])) for path in tree.paths]
        if nodes := sorted({node for path in known for node in path}):
            for part, states in cache.states([names[node] for node in nodes]):
                store.append(part, states)
            for row, path in zip(texts, known, strict=True):
                self._paths[row] = (store.size + np.searchsorted(nodes, path)).tolist()
            store.size += len(nodes)
        logits = self._fed(texts)
        paths = zip(tree.paths, map(self._paths.__getitem__, texts), strict=True)
        places = {names[node]: place for path, own in paths for node, place in zip(path, own, strict=True)}
        kept = list(places)[: max(cache.room, self._engine.chunk_tokens)]
        with cache.writing(kept):
            for part, states in store.states([places[name] for name in kept]):
                cache.write(part, states)
        return logits

    def _fed(self, texts: Mapping[int, Tokens]) -> list[torch.Tensor]:
        paths = [self._paths[row] for row in texts]
        # A made-up first token stands for all that a row has been fed, so rows share nodes only if they share that.
        fed = zip(paths, texts.values(), strict=True)
        tree = PrefixTree([[-2 - (path[-1] if path else -1), *text[len(path) :]] for path, text in fed])
        new = np.flatnonzero(tree.depths > 0)
        places = np.zeros(len(tree), dtype=np.intp)
        places[new] = self._store.size + np.arange(len(new))
        positions, owners = tree.depths - 1, np.zeros(len(tree), dtype=np.intp)
        for at, branch in enumerate(tree.paths):
            owners[branch] = at
        positions += np.array([len(path) for path in paths])[owners]
        on_path = np.zeros((len(paths), self._store.size + len(new)), dtype=bool)
        for at, (path, branch) in enumerate(zip(paths, tree.paths, strict=True)):
            path += places[branch[1:]].tolist()
            on_path[at, path] = True

        ends = np.array([branch[-1] for branch in tree.paths])
        tips, logits = np.unique(ends), list[torch.Tensor]()
        for nodes in np.array_split(new, -(-len(new) // self._engine.chunk_tokens)):
            total = places[nodes[-1]] + 1
            sees = on_path[owners[nodes], :total] & (np.arange(total) <= places[nodes, None])
            seen = np.flatnonzero(sees.any(axis=0))
            self._store.shown = None if len(seen) > _MOSTLY * total else seen
            sees = sees if self._store.shown is None else sees[:, seen]
            read = np.flatnonzero(np.isin(nodes, tips))
            logits.extend(self._engine.step(tree.tokens[nodes], positions[nodes], sees, read, self._store).cpu())
            self._store.size = total
        return [logits[at] for at in np.searchsorted(tips, ends)]


class _Store(DynamicCache):  # type: ignore[misc]
    """A cache with room to spare, so that a step does not copy it, and which shows a pass only the keys it needs."""

    def __init__(self) -> None:
        super().__init__()
        self.size = 0
        self.shown: Nodes | None = None
        self._held: dict[Part, torch.Tensor] = {}

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, *_: Any, **__: Any) -> Any:
        both = [self.append((layer_idx, at), new.movedim(-2, 0)) for at, new in enumerate((key_states, value_states))]
        if self.shown is not None:
            both = [held.index_select(0, torch.as_tensor(self.shown, device=held.device)) for held in both]
        return tuple(held.movedim(0, -2) for held in both)

    def states(self, places: Sequence[int]) -> Iterator[tuple[Part, torch.Tensor]]:
        slots = torch.tensor(places)
        return ((part, held.index_select(0, slots.to(held.device))) for part, held in self._held.items())

    def append(self, name: Part, new: torch.Tensor) -> torch.Tensor:
        held, total = self._held.get(name), self.size + len(new)
        if held is None or len(held) < total:
            grown = new.new_empty(total + total // 2, *new.shape[1:])
            if held is not None:
                grown[: self.size] = held[: self.size]
            held = self._held[name] = grown
        held[self.size : total] = new
        return held[:total]
