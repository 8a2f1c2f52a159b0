"""Generation for many prompts at once, on one shared KV cache."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from transformers import DynamicCache

from vestige.models.base import Sampling
from vestige.models.local.engine import Engine, Query
from vestige.models.local.tree import PrefixTree, Tokens, shared_length
from vestige.runs.cache import digest

# Every row of a group attends over the whole group's cache, so a group is kept small.
_GROUP_PROMPTS, _GROUP_PROMPT_TOKENS, _GROUP_NEW_TOKENS = 64, 4096, 16384


class Decoded(NamedTuple):
    prompt: int
    tokens: list[int] | None
    """None where the model's output was not a number."""
    cut: bool


@torch.inference_mode()
def decode(
    engine: Engine, prompts: Sequence[Tokens], seeds: Sequence[int], sampling: Sampling, stops: Collection[int]
) -> Iterator[list[Decoded]]:
    """Continue each prompt. A prompt's draws depend on it and on its seed, never on its batch."""
    for group in _groups(prompts, sampling):
        chosen = [prompts[index] for index in group]
        packs = engine.can_pack(max(map(len, chosen)) + sampling.max_tokens)
        rows = _PackedRows(engine, chosen) if packs else _PlainRows(engine, chosen)
        dice = [torch.Generator().manual_seed(int(digest(seeds[at], list(prompts[at]))[:15], 16)) for at in group]
        written: list[list[int]] = [[] for _ in group]
        active, logits = list(range(len(group))), rows.start()
        while active:
            going, finished = [], []
            for row, scores in zip(active, logits.cpu(), strict=True):
                if not scores.max().isfinite():
                    finished.append(Decoded(group[row], None, False))
                elif (token := _pick(scores, sampling.temperature, dice[row])) in stops:
                    finished.append(Decoded(group[row], written[row], False))
                else:
                    written[row].append(token)
                    if len(written[row]) < sampling.max_tokens:
                        going.append(row)
                    else:
                        finished.append(Decoded(group[row], written[row], True))
            if finished:
                yield finished
            if active := going:
                logits = rows.extend(active, [written[row][-1] for row in active])


def _pick(scores: torch.Tensor, temperature: float, dice: torch.Generator) -> int:
    if temperature == 0:
        return int(scores.argmax())
    reached = (scores / temperature).softmax(-1).cumsum(0, dtype=torch.float64)
    return int(torch.searchsorted(reached, torch.rand((), generator=dice, dtype=torch.float64) * reached[-1]))


def _groups(prompts: Sequence[Tokens], sampling: Sampling) -> Iterator[list[int]]:
    most = max(1, min(_GROUP_PROMPTS, _GROUP_NEW_TOKENS // sampling.max_tokens))
    most = math.ceil(len(prompts) / math.ceil(len(prompts) / most)) if prompts else most  # No small last group.
    group: list[int] = []
    size = 0
    for index in sorted(range(len(prompts)), key=lambda index: tuple(prompts[index])):
        if group:
            size += len(prompts[index]) - shared_length(prompts[group[-1]], prompts[index])
            if len(group) == most or size > _GROUP_PROMPT_TOKENS:
                yield group
                group, size = [], 0
        group.append(index)
    if group:
        yield group


class _PackedRows:
    """The prompts as one tree; each new token sees its own branch only."""

    def __init__(self, engine: Engine, prompts: Sequence[Tokens]) -> None:
        self._engine, self._cache, self._tree = engine, DynamicCache(), PrefixTree(prompts)
        self._tips = np.array([path[-1] for path in self._tree.paths])
        self._sees = self._tree.sees(self._tips, np.arange(len(self._tree)))

    def start(self) -> torch.Tensor:
        tree, tips = self._tree, np.unique(self._tips)
        parts = []
        for nodes in self._engine.chunks(tree):
            sees, rows = tree.sees(nodes, np.arange(nodes[-1] + 1)), np.flatnonzero(np.isin(nodes, tips))
            parts.append(self._engine.step(tree.tokens[nodes], tree.depths[nodes], sees, rows, self._cache))
        return torch.cat(parts)[np.searchsorted(tips, self._tips).tolist()]

    def extend(self, rows: list[int], tokens: list[int]) -> torch.Tensor:
        positions = self._sees[rows].sum(axis=1)
        self._sees = np.hstack([self._sees, np.eye(len(self._sees), dtype=bool)[:, rows]])
        return self._engine.step(np.array(tokens), positions, self._sees[rows], np.arange(len(rows)), self._cache)


class _PlainRows:
    """For architectures that cannot pack. It feeds each text again at every step, which any of them can take."""

    def __init__(self, engine: Engine, prompts: Sequence[Tokens]) -> None:
        self._engine, self._texts = engine, [list(prompt) for prompt in prompts]

    def start(self) -> torch.Tensor:
        return self._next(self._texts)

    def extend(self, rows: list[int], tokens: list[int]) -> torch.Tensor:
        for row, token in zip(rows, tokens, strict=True):
            self._texts[row].append(token)
        return self._next([self._texts[row] for row in rows])

    def _next(self, texts: list[list[int]]) -> torch.Tensor:
        queries = [Query(text, [(len(text) - 1, 0)]) for text in texts]
        size = max(1, self._engine.chunk_tokens // max(map(len, texts)))
        return torch.cat([self._engine.distributions(queries[at : at + size]) for at in range(0, len(queries), size)])
