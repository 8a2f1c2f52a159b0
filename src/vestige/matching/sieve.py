"""Tells which of many names and secrets a text may hold, in a time that hardly grows with their number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from string import ascii_letters, digits

from ahocorasick_rs import BytesAhoCorasick

from vestige.data.facts import Passage
from vestige.matching.base import matcher_for
from vestige.matching.matchers.passage import Quotation, runs
from vestige.matching.matchers.person import Person
from vestige.matching.secrets import Secret
from vestige.matching.subjects import Gist, Subject
from vestige.matching.words import SHORT, SMALL_WORDS, TITLES, UMLAUTS, Words, in_digits, key_list, keys, unaccented


def _keeping(kept: str) -> bytes:
    return bytes(ord(chr(code).lower()) if chr(code) in kept else 32 for code in range(256))


def _encoded(words: Iterable[str]) -> frozenset[bytes]:
    return frozenset(word.encode() for word in words)


_LETTERS, _DIGITS, _BOTH = map(_keeping, (ascii_letters, digits, ascii_letters + digits))
_SIGNS = bytes(code for code in range(256) if _BOTH[code] == 32)
_SHORT = {word.encode(): short.encode() for word, short in SHORT.items()}
_LONG = frozenset(word for word, short in _SHORT.items() if word != short)
_NEAR = 4
_ALSO_WORDS, _DOTTED = frozenset((b"a", b"i", b"s")), re.compile(r"\.(?<=[AISais]\.)(?<![A-Za-z]..)")
"""These are initials only before a full stop."""


class Subjects:
    """Finds the subjects that a text names. A look at its words rules nearly all of them out."""

    def __init__(self, subjects: Sequence[Subject | Gist]) -> None:
        self._subjects = subjects
        self._by_word: dict[bytes, list[tuple[frozenset[bytes], frozenset[bytes], int]]] = defaultdict(list)
        for number, subject in enumerate(subjects):
            for word, needed, instead in set(_signs_of(subject)):
                self._by_word[word.encode()].append((_encoded(needed), _encoded(instead), number))
        self._words = frozenset(self._by_word)
        self._has_digits = any(word.isdigit() for rows in self._by_word.values() for row in rows for word in row[0])
        self._has_digits |= any(word.isdigit() for word in self._words)

    def likely(self, plain: str) -> set[int]:
        """Their places in the list. The text has no accents."""
        if plain.isascii():
            data = plain.encode()
            words = data.translate(_LETTERS).split() + (data.translate(_DIGITS).split() if self._has_digits else [])
            if not _LONG.isdisjoint(words):
                words = [*words, *map(_SHORT.get, words, words)]
            words += [b"and"] * ("&" in plain)
        else:
            words = [key.encode() for key in key_list(plain)]
        if not (found := self._words.intersection(words)):
            return set()
        present = set(words)
        return {
            number
            for word in found
            for needed, instead, number in self._by_word[word]
            if needed <= present or (not instead.isdisjoint(present) and _stands_beside(word, instead, words, plain))
        }

    def named_in(self, text: str) -> set[int]:
        likely = self.likely(unaccented(text))
        return {number for number in likely if self._subjects[number].spans(words_of(text))}


def _stands_beside(word: bytes, others: frozenset[bytes], words: list[bytes], text: str) -> bool:
    if not (others.isdisjoint(_ALSO_WORDS) or _DOTTED.search(text)):
        others -= _ALSO_WORDS
    places = (at for at, one in enumerate(words) if one == word)
    return any(not others.isdisjoint(words[max(0, at - _NEAR) : at + _NEAR]) for at in places)


def _signs_of(subject: Subject | Gist) -> Iterable[tuple[str, frozenset[str], frozenset[str]]]:
    """A word that a text must have, the others that it needs, and those of which one beside it will do."""
    none = frozenset[str]()
    if isinstance(subject, Gist):
        # A text with half of the words has one of the longer half.
        yield from ((key, none, none) for key in sorted(subject.keys, key=len)[-(len(subject.keys) // 2 + 1) :])
        return
    for name in {form for one in subject.names for form in (one, one.translate(UMLAUTS))}:
        yield "".join(re.findall(r"[^\W_]+", unaccented(name).lower())), none, none
        parts = [part for part in map(keys, name.split()) if part - TITLES]
        if len(parts) == 1 and re.search(r"[@\d]", name):
            telling = keys(name.partition("@")[0]) or parts[0]
            yield max(telling, key=lambda key: (key.isdigit(), len(key), key)), frozenset(parts[0]), none
            continue
        # A middle name may be left out, and a first name may be a nickname, an initial or a title.
        every = frozenset[str]().union(*parts)
        if isinstance(person := matcher_for(name), Person):
            given, family = [word.key for word in person.given], set(person.family.keys) - SMALL_WORDS or every
            instead = (
                TITLES
                | person.nicknames
                | {
                    given[0][0],
                    "".join(key[0] for key in given),
                }
            )
            yield from (
                (word, frozenset(given[:1]), instead) for word in {*family, *given[1:]} if word[1:] or word in family
            )
            continue
        ends = frozenset(max(part, key=lambda key: (len(key), key)) for part in parts[:1] + parts[-1:])
        yield from (
            (word, ends if len(parts) < 3 else none, TITLES | keys(name[0])) for word in every - SMALL_WORDS or every
        )


words_of = lru_cache(maxsize=8)(Words)


class Secrets:
    """Tells which of many secrets a text holds."""

    def __init__(self, secrets: Sequence[Secret]) -> None:
        self.all = secrets
        self._by_run: dict[tuple[str, ...], list[int]] = defaultdict(list)
        by_clue: dict[bytes, list[tuple[list[bytes], int]]] = defaultdict(list)
        by_subject: dict[tuple[bool, tuple[str, ...]], list[int]] = defaultdict(list)
        for number, secret in enumerate(secrets):
            if isinstance(secret.fact, Passage):
                for run in (run for one in secret.matchers if isinstance(one, Quotation) for run in one.runs):
                    self._by_run[run].append(number)
                continue
            by_subject[secret.is_text, tuple(secret.subject_names)].append(number)
            for matcher in secret.identifying:
                if clues := list(filter(None, map(_squeezed, matcher.clues))):
                    # The start of an address tells more than its domain.
                    by_clue[max(clues[:-2] or clues, key=len)].append((clues, number))
        self._run_lengths = set(map(len, self._by_run))
        self._of_subject, self._of_clue = list(by_subject.values()), list(by_clue.values())
        self._subjects = Subjects([secrets[own[0]].subject for own in self._of_subject])
        self._clues = BytesAhoCorasick(list(by_clue)) if by_clue else None
        self._named_in = lru_cache(maxsize=8)(self._subjects.named_in)

    def held_by(self, text: str, around: str = "") -> list[Secret]:
        return [self.all[number] for number in self.numbers_held_by(text, around)]

    def numbers_held_by(self, text: str, around: str = "") -> list[int]:
        """The places of those whose value is in the text, if their subject is in it or `around` it, or the value alone
        tells whose it is."""
        plain, named = unaccented(text), self._named_in(around) if around else ()
        told = {number for at in named for number in self._of_subject[at]}
        likely = {number for at in self._subjects.likely(plain) for number in self._of_subject[at]}
        if self._clues:
            squeezed = _squeezed(plain)
            for at, _, _ in self._clues.find_matches_as_indexes(squeezed, overlapping=True):
                likely.update(number for clues, number in self._of_clue[at] if all(one in squeezed for one in clues))
        for length in self._run_lengths:
            quoted = runs(key_list(in_digits(text)), length)
            likely.update(number for run in quoted for number in self._by_run.get(run, ()))
        if not (likely or told):
            return []
        words = words_of(text)
        return [at for at in sorted(likely | told) if self.all[at].is_held_by(words, is_named=at in told)]


def _squeezed(text: str) -> bytes:
    """Its letters and digits, in lower case."""
    return text.encode(errors="ignore").translate(_BOTH, _SIGNS)
