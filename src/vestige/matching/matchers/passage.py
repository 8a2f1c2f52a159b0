"""A passage of text."""

from collections.abc import Iterator, Sequence
from typing import Self

from vestige.data.facts import CONTINUED
from vestige.matching.base import Matcher, Value, register
from vestige.matching.words import Span, Words

RUN_WORDS = 8


def runs(keys: Sequence[str], length: int = RUN_WORDS) -> Iterator[tuple[str, ...]]:
    return zip(*(keys[at:] for at in range(length)), strict=False)


@register
class Quotation(Matcher):
    """Matches eight words of a passage in a row, or all of a shorter one."""

    order = 0
    is_unique = True

    def __init__(self, length: int, own: frozenset[tuple[str, ...]]) -> None:
        self.length, self.runs = length, own

    @classmethod
    def of(cls, value: Value) -> Self | None:
        if value.relation != CONTINUED:
            return None
        length = max(1, min(RUN_WORDS, len(value.words.keys)))
        return cls(length, frozenset(runs(value.words.keys, length)))

    def spans(self, words: Words) -> list[Span]:
        starts = (at for at, run in enumerate(runs(words.keys, self.length)) if run in self.runs)
        return [words.span(range(at, at + self.length)) for at in starts]

    def beyond(self, asked: Sequence[Words]) -> Matcher | None:
        left = self.runs.difference(*(runs(question.keys, self.length) for question in asked))
        return Quotation(self.length, left) if left else None
