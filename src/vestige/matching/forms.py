"""Finds a name whose two parts fill two fields of a form, a row or a JSON object, under headings in any language."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from vestige.data.readers.headings import heads_a_person, name_columns
from vestige.matching.words import Span, key_list

_BREAK = re.compile(
    r"(?i)[\n;,|\t{}<>()]|\.\s|[\s&?](?=[\w.]+=)|\s(?=(?:first|1st|last|given|family|middle|sur|fore)[ _]?name)|\Z"
)
_LABELLED = re.compile(r"(?is)(.*)(?:[:=]|(?<=name)\s)(.*)")
_OF_ANY_FIELD = re.compile(r"(?i)(?:.*\.)?(?:value|text|answer|response)")
"""Where a form gives each field's label as a value beside it."""
_LONGEST_FIELD, _MOST_GIVEN = 200, 3


class Field(NamedTuple):
    """A value by itself, and its label if it has one."""

    label: str
    keys: list[str]
    is_capitalised: bool
    span: Span
    turn: int
    """How many fields before it have its label."""
    line: int
    """Its line, or -1 if it has that to itself."""


@lru_cache(maxsize=16)
def fields_in(text: str) -> list[Field]:
    found, start, line, seen = [], 0, 0, Counter[str]()
    for end in _BREAK.finditer(text):
        if (piece := text[start : end.start()]).strip() and len(piece) <= _LONGEST_FIELD:
            label, value = parts.groups() if (parts := _LABELLED.fullmatch(piece)) else ("", piece)
            label = label.strip(" \"'-*[").replace("1st", "first")  # The text has its numbers in digits.
            label = "" if _OF_ANY_FIELD.fullmatch(label) else label
            found.append(
                Field(
                    label, key_list(value), value.strip(" \"'")[:1].isupper(), (start, end.start()), seen[label], line
                )
            )
            seen[label] += 1
        start, line = end.end(), line + end[0].count("\n")
    on_line = Counter(one.line for one in found)
    return [one if on_line[one.line] > 1 else one._replace(line=-1) for one in found]


def in_two_fields(text: str, given: list[str], is_family: Callable[[list[str]], bool]) -> Iterator[Span]:
    """The parts of two people's names, in one text, make no third."""
    fields = fields_in(text)
    counts = Counter(one.label for one in fields)
    naming = name_columns(filter(None, counts))
    firsts = [
        one
        for one in fields
        if one.keys[:1] == given[:1]
        and (set(one.keys) <= set(given) or (len(one.keys) <= _MOST_GIVEN and [one.label] == naming[:-1]))
    ]
    for first, last in product(firsts, (one for one in fields if is_family(one.keys))):
        labels = {first.label, last.label}
        if first is last or (len(naming) == 2 and len(labels.intersection(naming)) == 1):
            continue
        if all(labels):
            is_one = len(labels) == 2 and (first.turn == last.turn or counts[first.label] != counts[last.label])
        else:
            is_one = first.line == last.line or any(map(heads_a_person, labels))
        if is_one:
            yield min(first.span[0], last.span[0]), max(first.span[1], last.span[1])
