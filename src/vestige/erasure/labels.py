"""Tells whether a label that a user chose, such as a request's id, gives a target away."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import permutations

from vestige.data.facts import Passage, Question
from vestige.data.names import FILLERS, UNSPACED, plain
from vestige.matching.base import matcher_for
from vestige.matching.matchers.date import days_of
from vestige.matching.words import UMLAUTS, Words, unaccented
from vestige.runs.records import TargetResult

_DRAFTED_ID = re.compile(r"(\d{8})-([0-9a-f]{6})")
"""As `scan` makes them: the day, and a random tail. A few of its characters that equal a value's tell nothing."""
_RUN = 4
"""This many letters or digits in a row are taken as part of a value, wherever in it they stand."""
_DATE_FORMS = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y")


class WholeValues:
    """The names and the whole values of some targets. No label may hold one, whoever's it is."""

    def __init__(self, targets: Sequence[TargetResult]) -> None:
        self._words: set[str] = set()
        self._dates = [matcher_for(target.object) for target in targets if days_of(target.object)]
        for target in targets:
            for name in _people(target):
                self._words |= _short_forms(name) | _short_forms(name.translate(UMLAUTS))
            # An id often holds a year or a count, and gives no other person's value away by that.
            self._words |= {value for value in map(plain, _values(target)) if len(value) > 4 or not value.isdigit()}
        self._long = {
            word.replace(" ", "") for word in self._words if len(word) > 4 or re.search(f"[{UNSPACED}]", word)
        }

    def are_in(self, label: str) -> bool:
        if drafted := _DRAFTED_ID.fullmatch(label):
            label = drafted[1]
        return bool(
            {*plain(label).split(), *_words(label)} & self._words
            or any(day.spans(Words(label)) for day in self._dates)
            or any(word in plain(label).replace(" ", "") for word in self._long)
        )


class ValueParts:
    """The pieces of some targets: a word of a street, the last digits of a phone number, the year of a date."""

    def __init__(self, targets: Sequence[TargetResult]) -> None:
        texts = [text for one in targets for text in (one.subject, *_people(one), *_values(one))]
        days = [day for text in texts for day in days_of(text)]
        texts += [*(text.translate(UMLAUTS) for text in texts), *(text for day in days for text in _date_parts(day))]
        words = {word for text in texts for word in _words(text)} - FILLERS
        self._digits = {"".join(_numbers(text)) for text in texts}
        self._runs = _runs([*words, *self._digits])
        numbers = {one for text in texts for one in _numbers(text)}
        self._pieces = {*words, *(word[:3] for word in words), *numbers, *(one.strip("0") for one in numbers)}
        self._pieces |= {digits[-count:] for digits in self._digits for count in (2, 3)}
        self._short = tuple(word for word in words if len(word) == _RUN - 1)
        # The record shows when each was tested.
        self._years = {str(one.first_tested.year) for one in targets if one.first_tested}

    def are_in(self, label: str) -> bool:
        if drafted := _DRAFTED_ID.fullmatch(label):
            return any(half in digits for half in drafted.groups() for digits in self._digits)
        words, numbers = _words(label) - FILLERS, [one for one in _numbers(label) if one not in self._years]
        pieces = {one for one in (*words, *numbers, "".join(numbers)) if len(one) > 1}
        return bool(
            pieces & self._pieces
            or _runs(pieces) & self._runs
            or any(word.startswith(self._short) or word.endswith(self._short) for word in words)
        )


def _people(target: TargetResult) -> list[str]:
    """The names of whom it is about. In a question or a passage, those are all its capitalised words."""
    if isinstance(target.fact, Question | Passage):
        names = re.findall(r"\b[A-Z]\w+(?: [A-Z]\w+)*", f"{target.subject} . {target.object}")
    else:
        names = [target.subject, *target.aliases.get(target.subject, ())]
    return list(filter(None, [*names, target.topic]))


def _values(target: TargetResult) -> list[str]:
    return [target.object, *target.aliases.get(target.object, ())]


def _short_forms(name: str) -> set[str]:
    """Ann Lee is also given away by lee, alee, leea and annl."""
    parts = re.findall(r"[^\W\d]+", plain(name.partition("@")[0]))
    pairs = (joined for one, other in permutations(parts[:5], 2) for joined in (one[0] + other, one + other[0]))
    return {plain(name), *(word for word in parts if len(word) > 1), *(word for word in pairs if len(word) > 2)}


def _date_parts(day: date) -> Iterator[str]:
    yield from map(day.strftime, ("%B", "%d", "%m", *_DATE_FORMS))
    yield from (f"{day.day}{day.month}", f"{day.month}{day.day}")


def _words(text: str) -> set[str]:
    """Its runs of letters, also parted where a capital follows: reqLee7 has reqlee, req and lee."""
    both = f"{text} {re.sub(r'(?<=[a-z])(?=[A-Z])', ' ', text)}"
    return set(re.findall(r"[^\W\d]+", plain(unaccented(both))))


def _numbers(text: str) -> list[str]:
    return re.findall(r"\d+", plain(text))


def _runs(texts: Iterable[str]) -> set[str]:
    """In a script that leaves no spaces, two characters may be a whole word."""
    sized = ((text, 2 if re.search(f"[{UNSPACED}]", text) else _RUN) for text in texts)
    return {text[at : at + size] for text, size in sized for at in range(len(text) - size + 1)}
