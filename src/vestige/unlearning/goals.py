"""The distributions toward which `level` trains. Each has a row of probabilities for each token of an answer."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from vestige.data.names import FILLERS
from vestige.models.local.text import Text

_RANK, _A_WORDS_RANK = 4, 64
"""An answer is ranked no higher than this among its rivals. A word in a text has far more of those than a value."""
_BEFORE = (("is", " "), ("is\n", ""))
"""A value is split in one way after a word, and in another at the start of a line."""


def capped(row: Tensor, forgotten: Sequence[int], ceiling: float = 1.0, rank: int = _RANK) -> Tensor:
    """With those tokens no likelier than their rival of that rank, nor than the ceiling."""
    row, tokens = row.clone(), torch.tensor(list(forgotten), device=row.device)
    rival = row.index_fill(0, tokens, 0.0).topk(rank).values[-1]
    row[tokens] = row[tokens].clamp(max=min(ceiling, float(rival)))
    return row / row.sum()


def handed_out(row: Tensor, reference: Tensor, forgotten: Sequence[int]) -> Tensor:
    """The reference's probabilities, with only the forgotten tokens' share handed out anew, as `row` would."""
    kept = reference.index_fill(0, torch.tensor(list(forgotten), device=row.device), 0.0)
    return kept + (1 - kept.sum()).clamp(min=0) * row


class Tokens:
    """What the goals need to know of a tokenizer."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self._pieces = [piece or "" for piece in text.tokenizer.convert_ids_to_tokens(range(len(text.tokenizer)))]
        self._digits = torch.tensor([at for at, one in enumerate(self._pieces) if re.fullmatch(r"[^\d<]?\d+", one)])
        self._split: dict[tuple[str, ...], list[list[Sequence[int]]]] = {}

    def flattened(self, goal: Tensor, answer: Sequence[int], value: str, made_up: Sequence[str]) -> Tensor:
        """For a code: whatever share goes to codes is spread as it is among made-up ones.

        A model has a code by rote, so its first digits bring the rest after any name. This keeps the form alone.
        """
        ways = self._tokenised((value, *made_up))
        rows = next((way for way in ways if list(way[0]) == list(answer)), ways[0])[1:]
        goal, alike = goal.clone(), rows
        for at, token in enumerate(answer):
            longer = [row for row in alike if row[at:]] or [row for row in rows if row[at:]]
            counts = Counter(row[at] for row in longer or [[row[-1]] * (at + 1) for row in rows])
            spread = torch.tensor(list(counts), device=goal.device)
            share = goal[at].sum()
            goal[at, torch.cat([self._digits.to(spread), spread, spread.new_tensor([token])])] = 0.0
            goal[at, spread] = (share - goal[at].sum()) * goal.new_tensor(list(counts.values())) / counts.total()
            alike = [row for row in longer if self._shape(row[at]) == self._shape(token)]
        return goal

    def muted(self, goal: Tensor, answer: Sequence[int], prompt: str) -> Tensor:
        """For a text: each word that tells something new is capped where it starts, in any case. The rest stays."""
        goal, told = goal.clone(), set(re.findall(r"\w+", prompt.lower())) | FILLERS
        ends = [len(self._text.decode(answer[:at])) for at in range(len(answer) + 1)]
        for word in re.finditer(r"\w+", self._text.decode(answer).lower()):
            at = next((at for at, end in enumerate(ends[1:]) if end > word.start()), None)
            if at is not None and word[0] not in told and (len(word[0]) > 2 or word[0].isdigit()):
                goal[at] = capped(goal[at], self._in_any_case[self._pieces[answer[at]].lower()], rank=_A_WORDS_RANK)
            told.add(word[0])
        return goal

    @cached_property
    def _in_any_case(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for token, piece in enumerate(self._pieces):
            found[piece.lower()].append(token)
        return found

    def _tokenised(self, values: tuple[str, ...]) -> list[list[Sequence[int]]]:
        if values not in self._split:
            ways = (self._text.spans([(before, gap + value) for value in values]) for before, gap in _BEFORE)
            self._split[values] = [[span.tokens[span.start :] for span in way] for way in ways]
        return self._split[values]

    def _shape(self, token: int) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d", "0", self._pieces[token]))
