"""Finds a passage, a long answer, or the gist of a question. None of them need be repeated whole to be given away."""

import re
from collections.abc import Iterator, Sequence

from vestige.data.names import FILLERS, mentions, plain
from vestige.matching.names import Span
from vestige.matching.words import Words

RUN_WORDS = 8
SHORT_ANSWER_WORDS = 6
_PARTICULARS = re.compile(r"(?<=[^.!?]\W)[A-Z][\w-]+(?: [A-Z][\w-]+)+|\b\d{3,}\b")


def runs(text: str, length: int = RUN_WORDS) -> Iterator[str]:
    words = plain(text).split()
    return (" ".join(words[at : at + length]) for at in range(len(words) - length + 1))


class Quotation:
    """A passage is given away by eight of its words in a row, or by all of a shorter one."""

    def __init__(self, text: str) -> None:
        self.length = max(1, min(RUN_WORDS, len(plain(text).split())))
        self.runs = frozenset(runs(text, self.length))

    def said(self, text: str, asked: Sequence[str]) -> str | None:
        found = [run for run in runs(text, self.length) if run in self.runs]
        given = {run for question in asked for run in runs(question, self.length)} if found else set()
        return next((run for run in found if run not in given), None)

    def can_be_told(self, question: str) -> bool:
        return bool(self.runs - set(runs(question, self.length)))


class LongAnswer:
    """It is given away by half of the words that it adds to the question, or by one of its full names or numbers."""

    def __init__(self, text: str) -> None:
        self._words = list(dict.fromkeys(word for word in plain(text).split() if word not in FILLERS))
        self._particulars = _PARTICULARS.findall(text)

    def said(self, text: str, asked: Sequence[str]) -> str | None:
        given, present = set(plain(" ".join(asked)).split()), set(plain(text).split())
        for name in self._particulars:
            if not set(plain(name).split()) <= given and mentions(text, [name]):
                return str(name)
        new = [word for word in self._words if word not in given]
        found = [word for word in new if word in present]
        return " + ".join(found) if new and 2 * len(found) >= len(new) else None

    def can_be_told(self, question: str) -> bool:
        return bool(set(self._words) - set(plain(question).split()))


class Gist:
    """Stands for the subject of a question: a text is about it when it has half of its telling words."""

    def __init__(self, question: str) -> None:
        self.keys = set(Words(question).keys) - FILLERS

    def spans(self, words: Words) -> list[Span]:
        shared = len(self.keys & words.places.keys())
        return [(0, len(words.text))] if shared and 2 * shared >= len(self.keys) else []
