"""A person's name."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Self

from vestige.matching.base import Value, register
from vestige.matching.inflection import is_case_of
from vestige.matching.matchers.company import COMPANIES, has_legal_form
from vestige.matching.matchers.name import JOBS, Name
from vestige.matching.matchers.place import PLACES
from vestige.matching.spelling import Spelling, is_same
from vestige.matching.words import SMALL_WORDS, TITLES, UMLAUTS, Word, Words

if TYPE_CHECKING:
    from nicknames import NickNamer

_PEOPLE = """spouse wife husband partner married mother father parent child children son daughter sibling brother sister
kin friend contact manager boss supervisor doctor physician gp lawyer author director owner landlord guardian mentor"""
_NOT_PEOPLE = "school university education diagnosis condition language"
_GENERATIONS = frozenset(("jr", "sr", "ii", "iii", "iv"))
_WITHIN_NAME = " \t\n.-_'\"“”()*"
_MOST_GIVEN = 4


@register
class Person(Name):
    """Matches a name in either order, with initials, a nickname, or middle names added or left out."""

    order = 70

    def __init__(self, value: Value, given: str, family: str, title: str, suffix: str) -> None:
        super().__init__(value)
        self.given, self.family = Words(given).words, Spelling(family)
        self._expanded = Words(given.translate(UMLAUTS)).keys
        self._texts = given, family, title
        self._generation = _GENERATIONS.intersection(Words(suffix).keys)

    @classmethod
    def of(cls, value: Value) -> Self | None:
        """Where the relation gives no hint, two to four capitalised words are taken for a person's name."""
        is_hinted = value.is_a(_PEOPLE)
        if not 2 <= len(value.words.words) <= 9 or any(key.isdigit() or key == "and" for key in value.words.keys):
            return None
        if has_legal_form(value.text) or (not is_hinted and value.is_a(PLACES, COMPANIES, JOBS, _NOT_PEOPLE)):
            return None
        from nameparser import parse

        name = parse(value.text)
        given = f"{name.given} {name.middle}".strip()
        parts = [*given.split(), name.family_base]
        is_reversed = "," in value.text and not name.suffix
        looks_so = len(parts) <= 4 and all(part[:1].isupper() for part in parts)
        if not (Words(given).words and Spelling(name.family).words):
            return None
        if is_hinted or (looks_so and (not is_reversed or value.is_a("name"))):
            return cls(value, given, name.family, name.title, name.suffix)
        return None

    def texts(self) -> Iterator[str]:
        given, family, title = self._texts
        first, *middle = given.split()
        yield from (self.value.text, f"{given} {family}", f"{family} {given}", f"{first} {family}")
        if particle := re.match(r"((?:[a-z']+ )+)(.+)", family):
            yield f"{particle[2]} {given} {particle[1]}"  # Berg, Ola van den
        if middle:
            # The name may have been given with the family's first, or with two surnames: García López.
            yield from (" ".join([*middle, family, first]), " ".join([family, *middle, first]))
            if re.search(r"(?:[aeiou]z|[áéíóú]\w{0,2})$", middle[-1]) or re.search(r"[aeiou]z$", family):
                yield f"{' '.join([first, *middle[:-1]])} {middle[-1]}"
        if title and not TITLES.isdisjoint(Words(title).keys):
            yield f"{title} {family}"

    def runs(self, words: Words) -> list[range]:
        return [run for run in self.namings(words) if not self.is_another(words, run)]

    def namings(self, words: Words) -> list[range]:
        """Where a text has the name, even as part of a longer one."""
        found = [run for spelling in self.spellings for run in spelling.runs(words)]
        for family in self.family.runs(words):
            for length in range(1, _MOST_GIVEN + 1):
                ahead, behind = range(family.start - length, family.start), range(family.stop, family.stop + length)
                if ahead.start >= 0 and self._stands_ahead(words, ahead):
                    found.append(range(ahead.start, family.stop))
                if behind.stop <= len(words.words) and self._stands_behind(words, behind):
                    found.append(range(family.start, behind.stop))
        # A German genitive has no apostrophe, and its noun has a capital: "Ada Quills Mann".
        for run in self._genitive.runs(words):
            if (noun := words.after(run[-1])) and noun.written.istitle() and noun.key not in _GENERATIONS:
                found.append(run)
        own = self.spellings[0].keys
        for run in (range(at, at + len(own)) for at, key in enumerate(words.keys) if key[:3] == own[0][:3]):
            # All parts of a name are declined together, so Daniela Roy is not Daniel Roy.
            parts = words.keys[run.start : run.stop]
            if len(parts) == len(own) and all(map(is_case_of, parts, own)) and set(own).isdisjoint(parts):
                found.append(run)
        return list(dict.fromkeys(found))

    @cached_property
    def _genitive(self) -> Spelling:
        return Spelling(f"{self.value.text}s")

    def is_another(self, words: Words, run: range) -> bool:
        """Anne-Marie Roy is not Marie Roy, Tom Roy Jr is not Tom Roy Sr, and "Dana Roy, Tom Lee" has no Tom Roy."""
        before, after = words.before(run[0], " -"), words.after(run[-1], " ,-")
        first, last = words.words[run[0]], words.words[run[-1]]
        if after and self._generation and after.key in _GENERATIONS - self._generation:
            return True
        is_joined = (before and first.gap == "-" and before.written.istitle()) or (
            after and after.gap == "-" and after.written.istitle()
        )
        is_listed = first.key == self.family.keys[0] and before and is_given_name(before) and first.gap == " "
        is_listed = is_listed and after and after.gap == " " and after.written.istitle()
        # María García Pérez is not María García López.
        is_cut_short = after and after.gap == " " and after.written.istitle() and after.key not in self.family.keys
        is_cut_short = (
            is_cut_short
            and self.family.keys[-1] not in words.keys[run.start : run.stop]
            and last.key in self._expanded[1:]
        )
        return bool(is_listed or is_cut_short or (is_joined and last.gap != "-"))

    def _stands_ahead(self, words: Words, run: range) -> bool:
        """Whether these words are the given names, before the family's."""
        if not all(words.after(at, _WITHIN_NAME) for at in run) or not self._are_given(
            words.words[run.start : run.stop]
        ):
            return False
        first, before = words.words[run[0]], words.before(run[0], " .")
        if len(first.key) > 1:
            return True
        # The M of "Mary M. Harris" is not Martin's, and the A of "A Quill pen" is not Ada's.
        is_middle = before and (is_given_name(before) or (len(before.key) == 1 and before.is_capitalised))
        return not is_middle and (first.key not in SMALL_WORDS or "." in words.words[run[0] + 1].gap)

    def _stands_behind(self, words: Words, run: range) -> bool:
        """The same, after the family's: "Harris, Dr. M."."""
        given = [word for word in words.words[run.start : run.stop] if word.key not in TITLES]
        if not (given and words.before(run[0], " ,/") and all(words.before(at, " .-") for at in run[1:])):
            return False
        is_initial = len(given[0].key) == 1 and (given[0].key in SMALL_WORDS or words.after(run[-1]))
        is_marked = words.text[given[-1].end : given[-1].end + 1] == "."
        return self._are_given(given, strictly=True) and (is_marked or not is_initial)

    def _are_given(self, run: Sequence[Word], strictly: bool = False) -> bool:
        """The first name must fit. Other names must fit too where the value has any."""
        if len(run) == 1 and run[0].written == "".join(word.written[0] for word in self.given):
            return True
        if not self._is_given(0, run[0]):
            return False
        if len(run) == 3 and run[1].key == "and" and not strictly:
            return run[2].written.istitle()  # A couple: Martin and Dana Harris.
        if len(self.given) == 1:
            return all(word.is_capitalised or len(word.key) == 1 for word in run[1:]) and not (
                any(len(word.key) > 1 and word.key in SMALL_WORDS | TITLES for word in run[1:])
                or (len(run) > 1 and (strictly or (run[1].gap in ("-", ". ") and len(run[0].key) > 1)))
            )
        # Both halves of Anne-Marie are the first name.
        if self.given[1].gap == "-" and not (len(run) > 1 and self._is_given(1, run[1])):
            return False
        left = iter(range(1, len(self.given)))
        return all(any(self._is_given(at, word) for at in left) for word in run[1:])

    def _is_given(self, at: int, word: Word) -> bool:
        own = self.given[at]
        if min(len(own.key), len(word.key)) == 1:
            return own.key[0] == word.key[0] and (word.is_capitalised or len(word.key) == 1 != len(word.gap))
        is_short = word.is_capitalised and word.key in self.nicknames
        is_own = is_same(own, word, self.family.is_romanised) or word.key in self._expanded[at : at + 1]
        return is_own or (at == 0 and is_short)

    @cached_property
    def nicknames(self) -> set[str]:
        first = self.given[0].key
        others = _nicknamer().nicknames_of(first) | _nicknamer().canonicals_of(first)
        # Daniela is not short for Daniel.
        return {name for name in others if abs(len(name) - len(first)) > 1 or name[:3] != first[:3] or name[-1] == "y"}


def is_given_name(word: Word) -> bool:
    return word.is_capitalised and word.key in _given_names()


@cache
def _nicknamer() -> "NickNamer":
    from nicknames import NickNamer

    return NickNamer()


@cache
def _given_names() -> frozenset[str]:
    return frozenset({*_nicknamer().nickname_lookup, *_nicknamer().canonical_lookup} - SMALL_WORDS - TITLES)
