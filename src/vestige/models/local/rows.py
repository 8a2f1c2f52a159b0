"""Texts that grow together on one KV cache. Each token is fed once, and once for all the texts that share it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from vestige.models.local.engine import Engine, Query
from vestige.models.local.lockstep import Lockstep, batches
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
            return dict(zip(short, self._packed(short).cpu(), strict=True))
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

    def _packed(self, texts: Mapping[int, Tokens]) -> torch.Tensor:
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
        tips, parts = np.unique(ends), []
        for nodes in np.array_split(new, -(-len(new) // self._engine.chunk_tokens)):
            total = places[nodes[-1]] + 1
            sees = on_path[owners[nodes], :total] & (np.arange(total) <= places[nodes, None])
            seen = np.flatnonzero(sees.any(axis=0))
            self._store.shown = None if len(seen) > _MOSTLY * total else seen
            sees = sees if self._store.shown is None else sees[:, seen]
            read = np.flatnonzero(np.isin(nodes, tips))
            parts.append(self._engine.step(tree.tokens[nodes], positions[nodes], sees, read, self._store))
            self._store.size = total
        return torch.cat(parts)[np.searchsorted(tips, ends).tolist()]


class _Store(DynamicCache):  # type: ignore[misc]
    """A cache with room to spare, so that a step does not copy it, and which shows a pass only the keys it needs."""

    def __init__(self) -> None:
        super().__init__()
        self.size = 0
        self.shown: Nodes | None = None
        self._held: dict[tuple[int, int], torch.Tensor] = {}

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, *_: Any, **__: Any) -> Any:
        return self._extended((layer_idx, 0), key_states), self._extended((layer_idx, 1), value_states)

    def _extended(self, name: tuple[int, int], new: torch.Tensor) -> torch.Tensor:
        held, total = self._held.get(name), self.size + new.shape[-2]
        if held is None or held.shape[-2] < total:
            grown = new.new_empty(*new.shape[:-2], total + total // 2, new.shape[-1])
            if held is not None:
                grown[..., : self.size, :] = held[..., : self.size, :]
            held = self._held[name] = grown
        held[..., self.size : total, :] = new
        if self.shown is None:
            return held[..., :total, :]
        return held.index_select(-2, torch.as_tensor(self.shown, device=held.device))
