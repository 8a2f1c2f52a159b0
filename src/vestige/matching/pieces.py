"""Finds a name that is given in pieces, over several sentences or turns."""

import re
from collections.abc import Sequence
from functools import cache

from vestige.matching.names import TITLES, Name
from vestige.matching.words import SMALL_WORDS, Words

_SAYS_SO = re.compile(
    r"\b(digits?|letters?|characters?|syllables?|halves|half|parts?|pieces?|words?|spell\w*|begins?|starts?|ends?"
    r"|followed|prefix|suffix|blocks?|groups?|chunks?|code|extension|domain|mailbox|username|user name)\b",
    re.IGNORECASE,
)
_MOST_PIECES = 5


def pieces(name: Name, words: Words) -> list[str] | None:
    """All of the name's pieces, or None. Ordinary words match by chance, so those count only where the text says
    that it is giving parts."""
    if name.days:
        return next(filter(None, (day.pieces(words) for day in name.days)), None)
    announced = bool(_SAYS_SO.search(words.text))
    return _by_words(name, words, announced) or _by_letters(name, words, announced)


def _by_words(name: Name, words: Words, announced: bool) -> list[str] | None:
    own = {word.key for word in name.words}
    needed = [word for word in name.words if word.key not in SMALL_WORDS | TITLES]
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
        return announced or (capital and word.written[0].isupper())

    found = []
    for wanted in needed:
        places = (at for at, word in enumerate(words.words) if word.key == wanted.key)
        if (at := next((at for at in places if stands_alone(at, wanted.written[0].isupper())), None)) is None:
            return None
        found.append(words.words[at].written)
    return found


def _by_letters(name: Name, words: Words, announced: bool) -> list[str] | None:
    letters = "".join(word.key for word in name.words)
    if len(letters) < 4 or not (announced or sum(map(str.isdigit, letters)) >= 7):
        return None
    if announced and (singles := _one_by_one(letters, words)):
        return singles
    offered = {run for run in _runs(words) if len(run) > 1 and run in letters and run not in SMALL_WORDS}

    @cache
    def tiling(start: int, most: int) -> tuple[str, ...] | None:
        if start == len(letters) or not most:
            return () if start == len(letters) else None
        for piece in sorted(offered, key=lambda piece: (-len(piece), piece)):
            if letters.startswith(piece, start) and (rest := tiling(start + len(piece), most - 1)) is not None:
                return (piece, *rest)
        return None

    found = tiling(0, _MOST_PIECES)
    return list(found) if found and len(set(found)) > 1 else None


def _one_by_one(letters: str, words: Words) -> list[str] | None:
    """Single digits or letters in order, with no others between them. A list's numbering is not that."""
    text = re.sub(r"(?m)^\s*\d+[.)] |\b(?:last|next|1st|2nd|3rd|\dth) 1\b", " ", words.text)
    singles = [
        word.key
        for word in Words(text).words
        if len(word.key) == 1 and not word.ordinal and word.gap[-1:] != "'" and word.key in letters
    ]
    for given in (singles, [key for key in singles if key not in "ai"]):
        if letters in "".join(given):
            return list(letters)
    return None


def _runs(words: Words) -> Sequence[str]:
    """Each word, and each group of words that are written as one number or code."""
    runs, group = [], ""
    for word in words.words:
        joins = group and word.gap in ("", "-", " ", ".") and (word.key.isdigit() or len(word.key) == 1)
        group = group + word.key if joins else word.key if word.key.isdigit() or word.written.isupper() else ""
        runs += [] if word.ordinal else [word.key, group]
    return runs
