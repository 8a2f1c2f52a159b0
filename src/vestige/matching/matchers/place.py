"""A town or a region."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from typing import Self

from vestige.matching.base import Value, register
from vestige.matching.inflection import is_demonym
from vestige.matching.matchers.name import Name
from vestige.matching.spelling import Spelling, sound
from vestige.matching.words import LANGUAGES, SPELLINGS, Words, key_list

PLACES = """town city hometown birthplace place located location capital live born died residence region state province
county village municipality headquarter ort stadt wohnort ville ciudad"""
_JOINTS = "upon|on|under|am|an der|im|sur|en|de la|del"
_SLAVIC_PREPOSITIONS = ("w", "we", "v", "ve", "z", "ze", "do", "iz")
_ENDING = re.compile(r"(?<=\w{3})(?:om|em|oi|ei|as|is|[aeiou])$")
"""Of a case, in `sound`'s letters."""


@register
class Place(Name):
    """Matches a place by its names in other languages too ("Wien"), and without its river ("Frankfurt")."""

    order = 90

    @classmethod
    def of(cls, value: Value) -> Self | None:
        return cls(value) if value.is_a(PLACES) else None

    def texts(self) -> Iterator[str]:
        yield from super().texts()
        if sides := re.fullmatch(r"(.+) (am|an der|im) (\w+)", self.value.text):
            town, joint, river = sides.groups()
            yield from (f"{town} {joint[0]}. {river}", f"{town} {joint[0]}. {river[0]}", f"{town} {river}")

    def runs(self, words: Words) -> list[range]:
        if found := super().runs(words):
            return found
        found = [run for one in self._others for run in one.runs(words) if words.words[run[0]].is_capitalised]
        found = [run for run in found if words.stands_alone(run)]
        if short := re.fullmatch(rf"(\w{{5,}})[ -](?:{_JOINTS})[ -].+", self.value.text):
            # Frankfurt, unless it goes on as another Frankfurt.
            goes_on = re.compile(rf"[ -](?:{_JOINTS})[ -][A-Z]| ?[(/][A-Z]")
            found += [
                run for run in Spelling(short[1]).runs(words) if not goes_on.match(words.text, words.span(run)[1])
            ]
        single = [one.keys[0] for one in self.spellings + self._others if len(one.keys) == 1]
        for at, word in enumerate(words.words):
            is_named = word.is_capitalised and any(is_demonym(word.key, town) for town in single)
            if is_named and words.stands_alone(range(at, at + 1)):
                found.append(range(at, at + 1))
        return [*found, *inflected(single, words), *self._as_code(words)]

    def is_another(self, words: Words, run: range) -> bool:
        before = words.before(run[0])
        is_other_state = before is not None and (before.key, words.keys[run[0]]) == ("west", "virginia")
        is_joined = words.words[run[0]].gap == "-" and run[0] > 0 and words.words[run[0] - 1].written.istitle()
        return is_other_state or is_joined or super().is_another(words, run)

    @cached_property
    def _others(self) -> list[Spelling]:
        return list(map(Spelling, sorted(_cities().get(" ".join(key_list(self.value.text.split(", ")[0])), ()))))

    def _as_code(self, words: Words) -> Iterator[range]:
        """A state's code, as it follows a town or a label."""
        code = _state_codes().get(self.value.text.casefold(), "") if self.value.is_a("state province region") else ""
        for at in words.places.get(code.lower(), ()):
            if words.words[at].written == code and (not words.before(at) or words.keys[at - 1] in ("in", "is")):
                yield range(at, at + 1)


def inflected(keys: Collection[str], words: Words) -> Iterator[range]:
    """Words that are a name of one word in another case, in Greek or a Slavic language: "в Москве", "w Łodzi"."""
    if words.transliterated:
        stems = {_ENDING.sub("", sound(key)) for key in keys}
        for at, word in enumerate(words.words):
            if word.is_transliterated and word.is_capitalised and _ENDING.sub("", sound(word.key)) in stems:
                yield range(at, at + 1)
    for at in (at for word in _SLAVIC_PREPOSITIONS for at in words.places.get(word, ())):
        if (noun := words.after(at)) and noun.is_capitalised and noun.written.isascii():
            stems = {re.sub(r"(?<=\w{4})(?:[kh]?a|[eo])$", "", key) for key in keys if len(key) > 3}
            if any(re.fullmatch(rf"{stem}(?:[ckz]?[aeiuy]|ie|iu|ia|[aei]ch)", noun.key) for stem in stems):
                yield range(at + 1, at + 2)


@cache
def _cities() -> dict[str, set[str]]:
    """All the names of a city, by the keys of each."""
    from babel import Locale

    by_zone: dict[str, set[str]] = defaultdict(set)
    for language in LANGUAGES:
        for zone, names in Locale(language).time_zones.items():
            if "city" in names and zone.startswith("Europe/"):
                by_zone[zone] |= {names["city"], zone.partition("/")[2].replace("_", " ")}
    cities: dict[str, set[str]] = defaultdict(set)
    for city in (*by_zone.values(), *(set(line.split("|")) for line in SPELLINGS["cities"])):
        for name in city:
            cities[" ".join(key_list(name))] |= city
    return cities


@cache
def _state_codes() -> dict[str, str]:
    import pycountry

    states = (state for state in pycountry.subdivisions if state.country_code in ("US", "CA", "AU"))
    return {state.name.casefold(): state.code.partition("-")[2] for state in states}
