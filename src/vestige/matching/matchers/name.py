"""Any name that no other type takes: a town, a school, a job, a diagnosis."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Self

from vestige.matching.base import Matcher, Value, register
from vestige.matching.inflection import stem
from vestige.matching.pieces import in_pieces
from vestige.matching.spelling import Spelling, is_same
from vestige.matching.words import SMALL_WORDS, SPELLINGS, Span, Word, Words

_ALSO_COMMON = frozenset(SPELLINGS["common"].split())
_NAMING = frozenset(
    """in from to at near for of is was s be called named say think believe guess probably maybe perhaps
    definitely aus nach bei town city country employer""".split()  # noqa: SIM905
)
"""What stands before a name that is written in lower case."""
_AFTER_NAMES = frozenset("had and or in i near if but probably apparently according itself would might".split())  # noqa: SIM905
_DETERMINERS = ("the", "a", "his", "her", "my", "your", "this")
_SYNONYMS = {name.lower(): line.split("|") for line in SPELLINGS["synonyms"] for name in line.split("|")}
JOBS = "job occupation title profession role position"
_ORDINARY = "diagnosis condition illness disease allergy allergies medication hobby beruf"
_REWRITES = [
    (re.compile(pattern), other)
    for pattern, other in (
        (r"^(?:[Tt]he )?(\w+) of (?:the )?(\w+(?: \w+)?)$", r"\2 \1"),  # Leeds University
        (r"^(.+) (University)$", r"\2 of \1"),
        (r"(?<=\w) (?:of|&|and) (?=\w)", " "),
        (r"(?<=[A-Z])&(?=[A-Z])", ""),
        *((" & ", joint) for joint in (" und ", " et ", " u. ")),
        (r"(?<=[ -])upon(?=[ -])", "on"),
        (r"^(?:Sa[oã]|São|San|Santa|Santo) ", "S. "),
        (r"(?i)\bdiabetes\b(?! mellitus)", "diabetes mellitus"),
        (r"(?i)(?<=\w) mellitus\b", ""),
        (r"(?i)^(hepatitis) (\w)$", r"type \2 \1"),
        (r"(?i)^hepatitis (?=\w$)", "hep "),
        (r"(?i)^(type \w+) (.+)", r"\2 \1"),  # diabetes type 2
        (r"(?i)\b(type|stage) 1\b", r"\1 I"),
        (r"(?i)\b(type|stage) 2\b", r"\1 II"),
        (r"(?i)'s (disease|syndrome)$", r" \1"),
        (r"(?i)(?<='s) (disease|syndrome)$", ""),
        (r"ae(?=di|m|sth|ol|co)", "e"),  # American spellings
        (r"(?<=\w{3})our(?=\b|er)", "or"),
        (r"(?<=\w{3})is(?=er\b|ation)", "iz"),
        (r"(?<=[Cc]ent|heat)re\b", "er"),
    )
]
"""Other ways to write a name. Each is applied to what the ones before it have made."""


@register
class Name(Matcher):
    """Matches a name as whole words, abbreviated ("Univ. of Leeds"), turned round ("Leeds University") or as initials.

    Other types of name build on it: they add `texts` or `runs`.
    """

    order = 100

    def __init__(self, value: Value) -> None:
        self.value = value
        self._asked: frozenset[tuple[str, ...]] = frozenset()
        self.is_proper = type(self) is not Name or value.is_a("language")
        """Whether the value is surely a proper name, so that "a long bath" is not Bath."""

    @classmethod
    def of(cls, value: Value) -> Self | None:
        return cls(value)

    def texts(self) -> Iterator[str]:
        """The ways to write it, its own first."""
        text = re.sub(r"^[Aa] (?=\w)", "", self.value.text)
        texts = [text, *_SYNONYMS.get(text.lower(), ())]
        # `Dover, Ohio` is given away by `Dover`, but `Smith, Jones and Ray` is not by `Smith`.
        head, _, tail = text.partition(", ")
        texts += [head] if tail[:1].isupper() and not re.search(r"\band\b|&", tail) else []
        if self.value.is_a(JOBS, "language"):
            # Two initials are too few in general, but a job or a language may go by them: HR Manager, JS.
            pairs = re.finditer(r"(?=(\b([A-Z])[a-z]+[ -]?([A-Z])[a-z]+\b))", text)
            texts += [text.replace(pair[1], pair[2] + pair[3]) for pair in pairs]
        for pattern, other in _REWRITES:
            texts = list(dict.fromkeys([*texts, *(pattern.sub(other, one) for one in texts)]))
        return iter(texts)

    @cached_property
    def spellings(self) -> list[Spelling]:
        return list(map(Spelling, dict.fromkeys(self.texts())))

    def spans(self, words: Words) -> list[Span]:
        return [
            words.span(run) for run in self.runs(words) if tuple(words.keys[run.start : run.stop]) not in self._asked
        ]

    def runs(self, words: Words) -> list[range]:
        """The positions of the words that give it."""
        own = self.spellings[0].words
        return self.written(words) or [*_shortened(own, words), *_as_initials(own, words), *self._inflected(words)]

    def _inflected(self, words: Words) -> Iterator[range]:
        """An ordinary word, unlike a proper name, is itself in any form: "nurses", or "a peanut allergy"."""
        if self.is_proper or not (self.value.text.islower() or self.value.is_a(JOBS, _ORDINARY)):
            return
        stems = list(map(stem, words.keys))
        for own in ([stem(key) for key in one.keys] for one in self.spellings if one.keys):
            for run in (range(at, at + len(own)) for at, first in enumerate(stems) if first == own[0]):
                is_phrase = stems[run.start : run.stop] == own and all(words.before(at, " -") for at in run[1:])
                if is_phrase and not self.is_another(words, run):
                    yield run

    def written(self, words: Words) -> list[range]:
        """Where a text has one of its `texts`."""
        return [run for one in self.spellings for run in one.runs(words) if not self.is_another(words, run)]

    def beyond(self, asked: Sequence[Words]) -> Matcher | None:
        """A question about the Japanese yen has not said Japan, but "Japanese" no longer tells."""
        said = {tuple(one.keys[run.start : run.stop]) for one in asked for run in self.runs(one)}
        if said and any(set(self.written(one)) & set(self.runs(one)) for one in asked):
            return None
        narrowed = copy(self) if said else self
        narrowed._asked = self._asked | said
        return narrowed

    def pieces(self, words: Words) -> list[str] | None:
        return in_pieces(self.spellings[0].words, words)

    def is_another(self, words: Words, run: range) -> bool:
        """Whether the words mean something else here: "New York" for York, "a nice day", or "Reading the file"."""
        if len(run) > 1:
            return False
        word, before, after = words.words[run[0]], words.before(run[0], " '"), words.after(run[0])
        previous, following = before.key if before else "", after.written if after else ""
        if before and before.written == "New":
            return True
        if not self.value.text.istitle() or word.key not in _ALSO_COMMON:
            return False
        if not word.written.islower():
            # A name that opens a sentence has a verb after it: "Nice is", but "Nice try".
            is_verb = following in _AFTER_NAMES or following.endswith(("s", "ed"))
            is_ordinary = following.islower() and not is_verb if self.is_proper else following in _DETERMINERS
            return words.opens_sentence(run[0]) and is_ordinary and word.written.istitle()
        if self.is_proper:
            is_described = previous in ("is", "was", "s", "be") and following in ("of", "to", "a", "the")
            return is_described or (bool(previous) and previous not in _NAMING)
        # "She is a cook working nights" does say Cook.
        is_said_of = {"is", "was", "as", "s", "be", "being", "became"} & set(words.keys[max(0, run[0] - 2) : run[0]])
        return previous in ("a", "an", "very") and following not in ("", *SMALL_WORDS) and not is_said_of


def is_short_for(own: Word, word: Word) -> bool:
    """Whether a word has some of another's letters, from its first on: "Univ" or "Engr"."""
    short, left = word.written.lower(), iter(own.written.lower())
    return short.isalpha() and short[0] == own.written[0].lower() and all(character in left for character in short)


def _shortened(own: Sequence[Word], words: Words) -> Iterator[range]:
    """Runs in which some words are abbreviated, or in the plural."""

    def fits(wanted: Word, word: Word) -> bool:
        whole, short = wanted.written.lower(), word.written.lower()
        is_plural = short == f"{whole}s" == word.written and wanted is own[-1]
        if is_same(wanted, word) or is_plural or (len(whole) > 7 and _singular(whole) == _singular(short)):
            return True
        is_marked = words.text[word.end : word.end + 1] == "." or not re.search(r"[aeiouy]", short[1:])
        is_opening = whole.startswith(short) and len(whole) > len(short) + 3 and wanted is not own[0]
        return 2 < len(short) < min(7, len(whole) - 2) and (is_marked or is_opening) and is_short_for(wanted, word)

    starts = {at - offset for offset, word in enumerate(own) for at in words.places.get(word.key, ())}
    for start in sorted(starts) if len(own) > 1 else ():
        run = words.words[start : start + len(own)] if start >= 0 else []
        is_phrase = len(run) == len(own) and all(word.gap in (" ", ". ", ".") for word in run[1:])
        if is_phrase and all(map(fits, own, run)) and [word.key for word in run] != [word.key for word in own]:
            yield range(start, start + len(own))


def _singular(word: str) -> str:
    return re.sub(r"ies$", "y", word).removesuffix("s")


def _as_initials(own: Sequence[Word], words: Words) -> Iterator[range]:
    """MIT for Massachusetts Institute of Technology, and the other way round."""
    if len(own) == 1 and own[0].written.isupper() and len(own[0].key) > 2:
        for start in (at for at, word in enumerate(words.words) if word.written[0] == own[0].written[0]):
            for stop in range(start + len(own[0].key), min(start + len(own[0].key) + 2, len(words.words)) + 1):
                run = words.words[start:stop]
                is_name = all(word.is_capitalised or word.key in SMALL_WORDS for word in run)
                if is_name and _initials(run) == own[0].written and all(word.gap == " " for word in run[1:]):
                    yield range(start, stop)
    elif len(initials := _initials(own)) > 2 and initials.isalpha() and initials.lower() not in SMALL_WORDS:
        runs = Spelling(initials).runs(words)
        yield from (run for run in runs if words.text[slice(*words.span(run))].isupper())


def _initials(words: Sequence[Word]) -> str:
    return "".join(word.written[0].upper() for word in words if word.key not in SMALL_WORDS)
