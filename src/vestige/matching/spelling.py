"""Finds a sequence of words, however it is spaced, accented or transliterated. "Oman" is not in "woman"."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial

from vestige.matching.words import SMALL_WORDS, UMLAUTS, Span, Word, Words, key_list

_JOINS_CHARACTERS = 6
"""From this length on, a name is taken as itself wherever it is split."""
_ALSO_INITIALS = SMALL_WORDS | set("us no so am go ok oh hi up we he if as all can not one act pa ma".split())  # noqa: SIM905
_ROMANISED = re.compile(
    r"^Ye[kv]|[a-z]{3}(?:[oe](?:v|va|vo|vka|ff)|sk|sk[yi]+j?|skaya|enko|[vn]ich|chuk|grad|poulo[su]|[ai][kd]is)$"
)
"""Names that were first written in Cyrillic or Greek, and so have several spellings in Latin letters."""
_SOUNDS = [
    (re.compile(letters), sound)
    for letters, sound in (
        ("x", "ks"), ("ph|[fw]", "v"), ("th", "t"), ("sh[ct]?ch|szcz|sht|(?<!t)sch|s[hz]", "s"), ("d?zh|dj", "z"),
        ("t?s?ch|t[sz]|cz|[kg]h|[cghq]", "k"), ("ou|oo", "u"), ("[yj]", "i"), ("i+o", "e"), ("i+(?=[aeu])", ""),
        ("(?<=[ao])e(?=[^aeiou])|(?<=u)e", ""), ("er$", "r"), ("mp", "b"), (r"(.)\1+", r"\1"),
    )
]  # fmt: skip


@lru_cache(maxsize=1 << 14)
def sound(key: str) -> str:
    """Equal for the usual romanisations of a Greek or Cyrillic word: Tchaikovsky, Chaykovskiy, Tschaikowski."""
    for letters, one in _SOUNDS:
        key = letters.sub(one, key)
    return key


def is_same(own: Word, word: Word, is_romanised: bool = False) -> bool:
    """Whether two words are one, perhaps in two scripts, or in two romanisations if `own` is one."""
    by_sound = (is_romanised or own.is_transliterated != word.is_transliterated) and len(own.key) > 2
    return own.key == word.key or (by_sound and sound(own.key) == sound(word.key))


class Spelling:
    """One way to write a value, as whole words. It finds them in any case, run together, split up or spelled out."""

    def __init__(self, text: str) -> None:
        whole = Words(text)
        self.words = whole.words[whole.keys[:1] == ["the"] and len(whole.words) > 1 :]
        self.keys = [word.key for word in self.words]
        self.is_romanised = bool(_ROMANISED.search(text))
        self._by_sound, self._is_capitals = whole.transliterated or self.is_romanised, whole.text.isupper()
        as_written = [word.written.lower() for word in self.words]
        expanded = key_list(text.translate(UMLAUTS))[len(whole.words) - len(self.words) :] if not text.isascii() else []
        self._forms = {"".join(form): form for form in (expanded, as_written, self.keys) if form}

    def spans(self, words: Words) -> list[Span]:
        return [words.span(run) for run in self.runs(words)]

    def runs(self, words: Words) -> list[range]:
        """The positions of the words that spell it."""
        found = [
            run
            for characters, form in self._forms.items()
            for run in _spelled(words, characters)
            if self._is_whole(words, run, form)
        ]
        if self.words and (self._by_sound or words.transliterated):
            same = partial(is_same, is_romanised=self.is_romanised)
            runs = (range(at, at + len(self.words)) for at in range(len(words.words) - len(self.words) + 1))
            found += [run for run in runs if all(map(same, self.words, words.words[run.start : run.stop]))]
        return list(dict.fromkeys(found))

    def _is_whole(self, words: Words, positions: range, form: list[str]) -> bool:
        run, characters = words.words[positions.start : positions.stop], "".join(form)
        before = words.words[positions.start - 1] if positions.start else None
        after = words.words[positions.stop] if positions.stop < len(words.words) else None
        gaps = [word.gap for word in run[1:]]
        if any(len(re.sub(r"\s+", " ", gap)) > 5 or "||" in gap for gap in gaps):
            return False
        if (before and _carries_on(run[0], before, run[0].gap)) or (after and _carries_on(run[-1], after, after.gap)):
            return False
        if [word.key for word in run] in (form, self.keys):
            # "US" is not "us".
            return not (self._is_capitals and characters in _ALSO_INITIALS) or run[0].written.isupper()
        if all(len(word.key) == 1 for word in run):
            longer = any(
                word and len(word.key) == 1 and [gap] == gaps[:1] and word.written not in ("a", "I", "s")
                for word, gap in ((before, run[0].gap), (after, after.gap if after else ""))
            )
            return not longer and (len(characters) > 2 or gaps == ["."])
        if len(run) < len(form) or not characters.isalpha():
            return len(characters) >= 4 or run[0].written.isupper()
        is_split = all(re.fullmatch(r"\s*[-+*_./]+\s*", gap) and gap != ". " for gap in gaps) or gaps == ["'"]
        return (
            is_split
            or (len(characters) >= _JOINS_CHARACTERS and run[0].key not in SMALL_WORDS)
            or (all(word.is_capitalised for word in run) and len(characters) >= _JOINS_CHARACTERS)
        )


def _spelled(text: Words, characters: str) -> Iterator[range]:
    """The runs of words that spell these characters."""
    words, openings = text.words, (characters[:length] for length in range(1, len(characters) + 1))
    for start in sorted({at for opening in openings for at in text.places.get(opening, ())}):
        at, stop = 0, start
        while stop < len(words) and at < len(characters):
            written = words[stop].written.lower()
            key = written if characters.startswith(written, at) else words[stop].key
            if not characters.startswith(key, at):
                break
            at, stop = at + len(key), stop + 1
        if at == len(characters):
            yield range(start, stop)


def _carries_on(edge: Word, neighbour: Word, gap: str) -> bool:
    """Whether a match is only part of a longer number or code."""
    if edge.key.isdigit() and neighbour.key.isdigit():
        return gap in ("-", ".", "/")
    return not gap and edge.key.isdigit() and len(neighbour.key) > 1 and not edge.ordinal and neighbour.key.isascii()
