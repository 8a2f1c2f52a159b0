"""A long answer to a question."""

import re
from collections.abc import Sequence
from typing import Self

from vestige.data.facts import ANSWERED
from vestige.data.names import FILLERS
from vestige.matching.base import Matcher, Value, matcher_for, register
from vestige.matching.words import Span, Words, keys

SHORT_ANSWER_WORDS = 6
_PARTICULARS = re.compile(r"(?<=[^.!?]\W)[A-Z][\w-]+(?: [A-Z][\w-]+)+|\b\d{3,}\b")


@register
class Answer(Matcher):
    """Matches half of the words that an answer adds to its question, or one of its full names or numbers."""

    order = 1

    def __init__(self, own: set[str], particulars: list[str]) -> None:
        self._keys, self._particulars = own, particulars

    @classmethod
    def of(cls, value: Value) -> Self | None:
        """A short answer is matched by its own type."""
        if value.relation != ANSWERED or len(value.text.split()) <= SHORT_ANSWER_WORDS:
            return None
        return cls(set(value.words.keys) - FILLERS, _PARTICULARS.findall(value.text))

    def spans(self, words: Words) -> list[Span]:
        if found := [span for name in self._particulars for span in matcher_for(name).spans(words)]:
            return found
        present = sorted(words.places[key][0] for key in self._keys if key in words.places)
        return [words.span(range(present[0], present[-1] + 1))] if 0 < len(self._keys) <= 2 * len(present) else []

    def beyond(self, asked: Sequence[Words]) -> Matcher | None:
        given = {key for question in asked for key in question.keys}
        left = self._keys - given
        return Answer(left, [name for name in self._particulars if not keys(name) <= given]) if left else None
