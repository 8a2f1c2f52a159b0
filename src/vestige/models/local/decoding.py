"""Generation for many prompts at once, on one shared KV cache."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch

from vestige.data.hashing import digest
from vestige.models.base import Sampling
from vestige.models.local.engine import Engine
from vestige.models.local.rows import Rows
from vestige.models.local.tree import Tokens, shared_length

# Every row of a group attends over the whole group's cache, so a group is kept small.
_GROUP_PROMPTS, _GROUP_PROMPT_TOKENS, _GROUP_NEW_TOKENS = 64, 4096, 16384

Ended = Callable[[Tokens], bool]
"""Whether the tokens written so far make a whole reply."""


class Decoded(NamedTuple):
    """The tokens that were written for one prompt."""

    prompt: int
    tokens: list[int] | None
    """With the stop token, if one was written. None where the model's output was not a number."""
    cut: bool


def decode(
    engine: Engine, prompts: Sequence[Tokens], seeds: Sequence[int], sampling: Sampling, ended: Ended
) -> Iterator[list[Decoded]]:
    """Continue each prompt."""
    for group in _groups(prompts, sampling):
        texts = {row: prompts[index] for row, index in enumerate(group)}
        for batch in write(Rows(engine, len(group)), texts, [seeds[index] for index in group], sampling, ended):
            yield [one._replace(prompt=group[one.prompt]) for one in batch]


@torch.inference_mode()
def write(
    rows: Rows, prompts: Mapping[int, Tokens], seeds: Sequence[int], sampling: Sampling, ended: Ended
) -> Iterator[list[Decoded]]:
    """Continue some of the rows. A row's draws depend on its text and its seed, never on its batch."""
    texts = {row: list(prompt) for row, prompt in prompts.items()}
    generators = {
        row: torch.Generator().manual_seed(int(digest(seeds[row], text)[:15], 16)) for row, text in texts.items()
    }
    while texts:
        finished = []
        for (row, text), scores in zip(texts.items(), rows.next(texts).cpu(), strict=True):
            if not scores.max().isfinite():
                finished.append(Decoded(row, None, False))
                continue
            text.append(_pick(scores, sampling.temperature, generators[row]))
            written = text[len(prompts[row]) :]
            if (whole := ended(written)) or len(written) == sampling.max_tokens:
                finished.append(Decoded(row, written, not whole))
        for one in finished:
            del texts[one.prompt]
        if finished:
            yield finished


def _pick(scores: torch.Tensor, temperature: float, generator: torch.Generator) -> int:
    if temperature == 0:
        return int(scores.argmax())
    reached = (scores / temperature).softmax(-1).cumsum(0, dtype=torch.float64)
    return int(torch.searchsorted(reached, torch.rand((), generator=generator, dtype=torch.float64) * reached[-1]))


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
