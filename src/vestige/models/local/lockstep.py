"""Passes on an architecture's own cache, for those that cannot take a tree mask: state-space and hybrid models, and any
text that is longer than a sliding window.

All texts of a batch advance to the same depth together, so nothing is padded or masked. Texts that are equal so far are
one row, which is copied where they part, as in beam search.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import torch

from vestige.models.local.tree import Tokens, shared_length

if TYPE_CHECKING:
    from vestige.models.local.engine import Engine

Steps = Literal["any", "single", "none"]
"""How many tokens a pass may add to an architecture's own cache. Mamba forgets its state if given more than one."""

_MOST_ROWS, _MOST_CACHED = 32, 32768
_A_PASS = 64
"""How many tokens may be fed twice, to save a pass."""


class Lockstep:
    """A batch of texts at one depth, and their cache."""

    def __init__(self, engine: "Engine") -> None:
        self._engine, self.depth = engine, 0
        self._cache: Any = None
        self._rows: dict[tuple[int, ...], int] = {}

    def continues(self, text: Tokens) -> bool:
        return len(text) > self.depth and tuple(text[: self.depth]) in self._rows

    def stride(self, texts: Sequence[Tokens], limit: int) -> int:
        """How deep the next pass should go."""
        is_single = self._engine.steps == "single"
        if is_single and self.depth:
            return self.depth + 1
        distinct = sorted({tuple(text) for text in texts})
        partings = [shared_length(*pair) for pair in pairwise(distinct)]
        depth, needed = self.depth, 0
        while depth < limit:
            rows = 1 + sum(at <= depth for at in partings)
            needed += rows
            fed = rows * (depth + 1 - self.depth)
            if depth > self.depth and (fed - needed > _A_PASS or fed > self._engine.chunk_tokens):
                break
            depth += 1
        if is_single and 2 * depth < limit:
            return min(limit, *map(len, texts))
        return min(limit, max(depth, self._engine.least_first_pass))

    def advance(self, texts: Sequence[Tokens], depth: int, wanted: Sequence[int]) -> tuple[torch.Tensor, list[int]]:
        """Logits at the wanted positions, by row, and each text's row. A text that ends earlier is filled up."""
        heads = [(*text[:depth], *[0] * (depth - len(text))) for text in texts]
        rows = {head: row for row, head in enumerate(dict.fromkeys(heads))}
        parents = [self._rows[head[: self.depth]] for head in rows] if self.depth else []
        if parents != list(range(len(self._rows))):
            self._cache.reorder_cache(torch.tensor(parents))
        tokens, columns = [head[self.depth :] for head in rows], [at - self.depth for at in wanted]
        logits, self._cache = self._engine.extend(tokens, self.depth, columns, self._cache)
        self._rows, self.depth = rows, depth
        return logits, [rows[head] for head in heads]


def batches(texts: Mapping[int, Tokens]) -> Iterator[list[int]]:
    """Keys of texts that begin alike. The cache holds a shared beginning once for each row."""
    batch: list[int] = []
    for key in sorted(texts, key=lambda key: tuple(texts[key])):
        longest = max(len(texts[one]) for one in (*batch, key))
        if batch and (len(batch) == _MOST_ROWS or longest * (len(batch) + 1) > _MOST_CACHED):
            yield batch
            batch = []
        batch.append(key)
    if batch:
        yield batch
