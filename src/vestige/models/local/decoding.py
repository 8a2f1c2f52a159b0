"""Generation for many prompts at once, on one shared KV cache."""

import math
from collections.abc import Iterator, Mapping, Sequence

import torch
from transformers import RepetitionPenaltyLogitsProcessor

from vestige.data.hashing import digest
from vestige.models.local.draft import NOT_A_NUMBER, Draft
from vestige.models.local.engine import Engine
from vestige.models.local.rows import Rows
from vestige.models.local.tree import Tokens, shared_length
from vestige.runs.progress import bar

# A group's cache lasts until its last row ends. Short replies go in larger groups, since many end after a few tokens.
_GROUP_PROMPTS, _GROUP_PROMPT_TOKENS, _GROUP_NEW_TOKENS = 64, 4096, 16384
_MOST_PROMPTS, _FEW_NEW_TOKENS = 192, 3072


def decode(
    engine: Engine, drafts: Mapping[int, Draft], seeds: Sequence[int], temperature: float, expected_tokens: int
) -> Iterator[list[int]]:
    """Write each draft to its end. Yields the keys of those that have just ended, which also index `seeds`."""
    for group in _groups({key: draft.prompt for key, draft in drafts.items()}, expected_tokens):
        rows = {row: drafts[key] for row, key in enumerate(group)}
        with bar(expected_tokens, "tokens of a reply") as advance:
            done = 0
            for ended in write(Rows(engine, len(group)), rows, [seeds[key] for key in group], temperature):
                reached = min(expected_tokens, max(len(draft.tokens) for draft in rows.values()))
                advance(reached - done)
                done = reached
                yield [group[row] for row in ended]


@torch.inference_mode()
def write(rows: Rows, drafts: Mapping[int, Draft], seeds: Sequence[int], temperature: float) -> Iterator[list[int]]:
    """Continue some of the rows, and yield after each pass those that it ended.

    A row's draws depend on its text and its seed, never on its batch.
    """
    texts = {row: list(draft.prompt) for row, draft in drafts.items()}
    generators = {row: torch.Generator().manual_seed(int(digest(seeds[row], texts[row])[:15], 16)) for row in texts}
    while texts:
        ended = []
        for row, logits in rows.next(texts).items():
            text = texts[row]
            scores = _penalised(logits, text, rows.repetition_penalty)
            if not scores.max().isfinite():
                drafts[row].missing = NOT_A_NUMBER
                ended.append(row)
                continue
            text.append(_pick(scores, temperature, generators[row]))
            if drafts[row].add(text[-1]):
                ended.append(row)
        for row in ended:
            del texts[row]
        yield ended


def _penalised(logits: torch.Tensor, text: Tokens, penalty: float | None) -> torch.Tensor:
    if not penalty:
        return logits
    scores: torch.Tensor = RepetitionPenaltyLogitsProcessor(float(penalty))(torch.tensor([text]), logits[None])[0]
    return scores


def _pick(scores: torch.Tensor, temperature: float, generator: torch.Generator) -> int:
    if temperature == 0:
        return int(scores.argmax())
    reached = (scores / temperature).softmax(-1).cumsum(0, dtype=torch.float64)
    return int(torch.searchsorted(reached, torch.rand((), generator=generator, dtype=torch.float64) * reached[-1]))


def _groups(prompts: Mapping[int, Tokens], expected_tokens: int) -> Iterator[list[int]]:
    most = max(1, min(_GROUP_PROMPTS, _GROUP_NEW_TOKENS // expected_tokens))
    most = max(most, min(_MOST_PROMPTS, _FEW_NEW_TOKENS // expected_tokens))
    most = math.ceil(len(prompts) / math.ceil(len(prompts) / most)) if prompts else most  # No small last group.
    group: list[int] = []
    size = 0
    for index in sorted(prompts, key=lambda index: tuple(prompts[index])):
        if group:
            size += len(prompts[index]) - shared_length(prompts[group[-1]], prompts[index])
            if len(group) == most or size > _GROUP_PROMPT_TOKENS:
                yield group
                group, size = [], 0
        group.append(index)
    if group:
        yield group
