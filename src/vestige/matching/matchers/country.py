"""A country, or a nationality."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Self

from vestige.matching.base import Value, register
from vestige.matching.matchers.name import Name
from vestige.matching.matchers.place import inflected
from vestige.matching.spelling import Spelling
from vestige.matching.words import LANGUAGES, SPELLINGS, Words, key_list, unaccented

_HINTS = "country nation nationality citizen citizenship passport land pay pais"
_NATIONALITY = re.compile("staats(?:ang|b)|na[ctz]ionali|cittadin|ciudadan|obywatel|narodowo")
_AGREEMENT = r"i?[aeo]?[rn]?$"
_IDIOMS = frozenset(SPELLINGS["idioms"].split())
_OF_LANGUAGE = frozenset("speak speaks spoke speaking in into fluent learn learns learning studies teaches".split())  # noqa: SIM905
_ELSEWHERE = (
    "Northern Ireland", "Northern Irish", "New Mexico", "New Jersey", "New Guinea", "Inner Mongolia", "Guinea pig",
    "Guinea pigs", "Brazil nut", "Brazil nuts", "Panama hat", "West Indian", "American Indian", "British Columbia",
    "North Pole", "South Pole",
    *(f"{part} {name}" for part in ("South", "Latin", "Central", "North") for name in ("America", "American")),
)  # fmt: skip


@dataclass(eq=False)
class _Entry:
    """What is known of one country."""

    codes: tuple[str, ...]
    """ISO's, of two letters and of three."""
    english: set[str] = field(default_factory=set)
    official: set[str] = field(default_factory=set)
    """Long names, and names in its own languages."""
    people: set[str] = field(default_factory=set)

    @property
    def names(self) -> set[str]:
        return self.english | self.official | self.people


@register
class Country(Name):
    """Matches a country by its short and official names in many languages, its adjective and its ISO codes."""

    order = 60

    def __init__(self, value: Value, entry: _Entry) -> None:
        super().__init__(value)
        self._entry = entry

    @classmethod
    def of(cls, value: Value) -> Self | None:
        """An adjective is a country only where the relation says so, since it may be a language."""
        entry = _index(value.is_a(_HINTS)).get(_key(value.text))
        return cls(value, entry) if entry and not value.is_a("name state") else None

    def texts(self) -> Iterator[str]:
        yield self.value.text
        yield from sorted(self._entry.english)

    def runs(self, words: Words) -> list[range]:
        found = self.written(words)
        for key in self._foreign.keys() & words.places.keys():
            runs = (run for name in self._foreign[key] for run in _spelling(name).runs(words))
            found += [run for run in runs if not words.words[run[0]].written.islower() and words.stands_alone(run)]
        found += inflected([key for key, names in self._foreign.items() if any(" " not in one for one in names)], words)
        found += [*self._as_code(words), *self._as_people(words), *self._as_nationality(words)]
        longer = [set(run) for one in self._longer for run in one.runs(words)] if found else []
        return [run for run in found if not any(set(run) < other for other in longer)]

    def _as_people(self, words: Words) -> Iterator[range]:
        """As in "a French citizen", but not "French fries" or "she speaks French"."""
        for run in (
            run for name in self._entry.people for end in ("", "s") for run in _spelling(name + end).runs(words)
        ):
            before, after = words.before(run[0]), words.after(run[-1], " -")
            is_language = before and before.key in _OF_LANGUAGE and not (after and before.key in ("in", "into"))
            is_idiom = after and after.key in _IDIOMS
            is_word = words.words[run[0]].written in ("polish", "pole", "poles", "swede", "swedes")
            if not (is_language or is_idiom or is_word) and not (before and before.written in ("Mr", "Mrs", "Ms")):
                yield run

    def _as_nationality(self, words: Words) -> Iterator[range]:
        """Under a label, in any language: "Staatsangehörigkeit: deutsch". The adjective is its language's name."""
        for label in (at for at, key in enumerate(words.keys) if _NATIONALITY.match(key)):
            for at in range(max(0, label - 1), min(label + 3, len(words.keys))):
                if re.sub(_AGREEMENT, "", words.keys[at]) in self._adjectives:
                    yield range(at, at + 1)

    @cached_property
    def _adjectives(self) -> set[str]:
        """Only where the language is named after the country."""
        from babel import Locale

        codes = [code for code, name in Locale("en").languages.items() if name in self._entry.people]
        names = (Locale(language).languages.get(code, "") for language in LANGUAGES for code in codes)
        return {re.sub(_AGREEMENT, "", _key(name)) for name in names if name}

    def _as_code(self, words: Words) -> Iterator[range]:
        """Two letters count only under a label: CA is also California."""
        for code in self._entry.codes:
            for at in (at for at in words.places.get(code.lower(), ()) if words.words[at].written == code):
                is_labelled = {*_HINTS.split(), "code", "iso"} & set(words.keys[max(0, at - 3) : at])
                is_shouted = any(word and word.written.isupper() for word in (words.before(at), words.after(at)))
                if is_labelled or (len(code) == 3 and not is_shouted):
                    yield range(at, at + 1)

    @cached_property
    def _foreign(self) -> dict[str, list[str]]:
        """Its other names, by their first word."""
        names = defaultdict(list)
        for name in sorted(_translations(self._entry) | self._entry.official):
            key = _key(name)
            # Oman is "Omã" in Portuguese, and Iceland "Island" in German.
            is_telling = key not in ("", "island") and (len(key) > 3 or not unaccented(name).isascii())
            if is_telling and _index(False).get(key) in (None, self._entry):
                for form in (name, *([f"{name}n"] if name.endswith("lande") else [])):  # in den Niederlanden
                    names[_key(form).split()[0]].append(form)
        return names

    @cached_property
    def _longer(self) -> list[Spelling]:
        """Other places whose names hold this one's: South Sudan, for Sudan."""
        own = {f" {_key(name)} " for name in self._entry.english | self._entry.people}
        others = (name for one in _entries() if one is not self._entry for name in one.names)
        return [_spelling(name) for name in (*others, *_ELSEWHERE) if any(key in f" {_key(name)} " for key in own)]


_spelling = cache(Spelling)


@cache
def _key(name: str) -> str:
    return " ".join(key_list(re.sub(r"(?<=\b\w)\.", "", name))).removeprefix("the ")


def _translations(entry: _Entry) -> set[str]:
    return {names[entry.codes[0]] for names in _territories() if entry.codes and entry.codes[0] in names}


@cache
def _territories() -> list[dict[str, str]]:
    from babel import Locale

    return [dict(Locale(language).territories) for language in (*LANGUAGES, "zh", "ja", "ko", "ar", "hi", "he")]


@cache
def _entries() -> list[_Entry]:
    from babel import Locale
    from countryinfo import all_countries

    countries, entries = [country.info() for country in all_countries()], dict[str, _Entry]()
    # Where two share a name, the later has it.
    countries.sort(key=lambda country: country.get("population") or 0)
    shared = Counter(country.get("demonym") for country in countries)
    for country in countries:
        name, people = country["name"], country.get("demonym") or ""
        # Wales comes with the United Kingdom's code.
        codes = () if name in ("Wales", "Scotland") else (country["ISO"]["alpha2"], country["ISO"]["alpha3"])
        entry = entries.setdefault(codes[0] if codes else name, _Entry(codes))
        others = {other.strip() for other in country.get("altSpellings") or ()} - {*codes, people, ""}
        entry.english |= {name, *(other for other in others if other.isupper() and other.isascii())}
        entry.official |= {*others, country.get("nativeName") or name}
        # Hong Kong comes as "Chinese", which is China's adjective.
        entry.people |= set(people.split(",")) - {""} if shared[people] == 1 or people[:2] == name[:2] else set()
    for code, name in Locale("en").territories.items():
        if code in entries:
            more = SPELLINGS["countries"].get(code, {})
            entries[code].english |= {name, *more.get("names", ())}
            entries[code].people |= set(more.get("people", ()))
    return list(entries.values())


@cache
def _index(is_hinted: bool) -> dict[str, _Entry]:
    """The countries by name. Codes, adjectives and foreign names may be anything else, and need a hint."""
    index: dict[str, _Entry] = {}
    for entry in _entries():
        long = {name for name in entry.official if " " in name}
        more = {*entry.codes, *entry.people, *entry.official, *_translations(entry)} if is_hinted else long
        index |= dict.fromkeys(map(_key, more), entry)
    index |= {_key(name): entry for entry in _entries() for name in entry.english}
    return {key: entry for key, entry in index.items() if key}
