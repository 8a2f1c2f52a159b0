"""Finds whom or what a secret is about."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from vestige.data.names import FILLERS
from vestige.matching.base import Matcher, Value, matcher_for
from vestige.matching.forms import in_two_fields
from vestige.matching.matchers.country import Country
from vestige.matching.matchers.name import Name
from vestige.matching.matchers.person import Person
from vestige.matching.words import SMALL_WORDS, TITLES, Span, Words


class Subject:
    """An entity under all its names. A person also goes by a title with the surname, or by two fields of a form."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.keys = {key for name in names for key in Words(name).keys} - SMALL_WORDS - TITLES

    def spans(self, words: Words) -> list[Span]:
        return [span for matcher in self._matchers for span in _spans(matcher, words)]

    def bare_spans(self, words: Words) -> list[Span]:
        """Those that hold nothing but the name: "Ada Marie Quill" also tells Ada Quill's middle name."""
        own = self.keys | TITLES | SMALL_WORDS
        found = ((span, Words(words.text[slice(*span)]).keys) for span in self.spans(words))
        return [span for span, keys in found if len(keys) < 3 or all(key in own or len(key) == 1 for key in keys)]

    @property
    def is_person(self) -> bool:
        return any(isinstance(matcher, Person) for matcher in self._matchers)

    @cached_property
    def _matchers(self) -> list[Matcher]:
        """A text that says "German" is not about Germany."""
        chosen = ((name, matcher_for(name)) for name in self.names)
        return [Name(Value(name)) if isinstance(matcher, Country) else matcher for name, matcher in chosen]


class Gist:
    """Stands for the subject of a question: a text is about it when it has half of its telling words."""

    def __init__(self, question: str) -> None:
        self.keys = set(Words(question).keys) - FILLERS

    def spans(self, words: Words) -> list[Span]:
        shared = len(self.keys & words.places.keys())
        return [(0, len(words.text))] if shared and 2 * shared >= len(self.keys) else []


def _spans(matcher: Matcher, words: Words) -> Iterator[Span]:
    if not isinstance(matcher, Person):
        yield from matcher.spans(words)
        return
    yield from map(words.span, named := matcher.namings(words))
    families = matcher.family.runs(words)
    for run in families:
        if (title := words.before(run[0], " .")) and title.key in TITLES:
            yield title.start, words.span(run)[1]
    if families and not named and matcher.given[0].key in words.places:
        spelled = [words.keys[run.start : run.stop] for run in families]
        yield from in_two_fields(words.text, [word.key for word in matcher.given], spelled.__contains__)
