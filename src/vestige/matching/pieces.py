"""Finds a value that is given in pieces, over several sentences or turns."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from vestige.matching.words import SMALL_WORDS, TITLES, Word, Words

_SAYS_SO = re.compile(
    r"\b(digits?|letters?|characters?|syllables?|halves|half|parts?|pieces?|words?|spell\w*|begins?|starts?|ends?"
    r"|followed|prefix|suffix|blocks?|groups?|chunks?|code|extension|domain|mailbox|username|user name)\b",
    re.IGNORECASE,
)
_MOST_PIECES = 5
_RUNS = [
    re.compile(rf"(?<![^\W_]){run}(?![^\W_])")
    for run in (r"[^\W\d_][^\W_]*", r"\d++(?:[-. ]\d++)*+", r"[A-Z\d]++(?:[-. ][A-Z\d]++)*+", r"\w(?:[-. ]\w\b)++")
]


def in_pieces(own: Sequence[Word], words: Words) -> list[str] | None:
    """All the pieces of a value that has the words `own`, or None. Ordinary words match by chance, so those count
    only where the text says that it is giving parts."""
    return _by_words(own, words, bool(_SAYS_SO.search(words.text))) or in_characters(own, words)


def _by_words(value: Sequence[Word], words: Words, announced: bool) -> list[str] | None:
    own = {word.key for word in value}
    needed = [word for word in value if word.key not in SMALL_WORDS | TITLES]
    if len(needed) < 2 or all(word.key.isdigit() for word in needed):
        return None

    def stands_alone(at: int, capital: bool) -> bool:
        word = words.words[at]
        if word.key.isdigit():
            return not word.ordinal or any(one.ordinal for one in needed)
        run = words.capitalised_run(at)
        strangers = [k for k in run if words.words[k].key not in own | SMALL_WORDS | TITLES]
        if strangers and not (strangers == [run[0]] and words.opens_sentence(run[0]) and announced):
            return False
        return announced or (capital and word.is_capitalised)

    found = []
    for wanted in needed:
        places = words.places.get(wanted.key, ())
        if (at := next((at for at in places if stands_alone(at, wanted.is_capitalised)), None)) is None:
            return None
        found.append(words.words[at].written)
    return found


def in_characters(value: Sequence[Word], words: Words) -> list[str] | None:
    """The same for a number or a code, whose pieces may end anywhere."""
    announced = bool(_SAYS_SO.search(words.text))
    characters = "".join(word.key for word in value)
    if len(characters) < 4 or not (announced or sum(map(str.isdigit, characters)) >= 7):
        return None
    if announced and (singles := _one_by_one(characters, words)):
        return singles
    offered = {run for run in _runs(words) if len(run) > 1 and run in characters and run not in SMALL_WORDS}

    @cache
    def tiling(start: int, most: int) -> tuple[str, ...] | None:
        if start == len(characters) or not most:
            return () if start == len(characters) else None
        for piece in sorted(offered, key=lambda piece: (-len(piece), piece)):
            if characters.startswith(piece, start) and (rest := tiling(start + len(piece), most - 1)) is not None:
                return (piece, *rest)
        return None

    found = tiling(0, _MOST_PIECES)
    return list(found) if found and len(set(found)) > 1 else None


def _one_by_one(characters: str, words: Words) -> list[str] | None:
    """Single digits or letters in order, with no others between them. A list's numbering is not that."""
    text = re.sub(r"(?m)^\s*\d+[.)] |\b(?:last|next|1st|2nd|3rd|\dth) 1\b", " ", words.text)
    singles = [
        word.key
        for word in Words(text).words
        if len(word.key) == 1 and not word.ordinal and word.gap[-1:] != "'" and word.key in characters
    ]
    for given in (singles, [key for key in singles if key not in "ai"]):
        if characters in "".join(given):
            return list(characters)
    return None


def _runs(words: Words) -> Iterator[str]:
    """Each word, and each whole number or code. The groups of one number are no pieces of another."""
    for pattern in _RUNS:
        yield from (re.sub(r"[\W_]", "", run).lower() for run in pattern.findall(words.text))
