"""The `Matcher` interface, its registry, and the choice of a matcher for a value."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import ClassVar, Self, TypeVar

from vestige.data.names import relation_words
from vestige.matching.words import Span, Words
from vestige.runs.plugins import Registry


class Value:
    """A value to look for. Its relation hints at its type where its shape leaves doubt: 90152 may be a postcode."""

    def __init__(self, text: str, relation: str = "") -> None:
        self.text, self.relation = text.strip(), relation

    @cached_property
    def words(self) -> Words:
        return Words(self.text)

    def is_a(self, *hints: str) -> bool:
        """Whether the relation's name has one of these words. Each argument holds some, parted by spaces."""
        own = re.findall(r"\w+", relation_words(self.relation))
        return not {*own, *(word.removesuffix("s") for word in own)}.isdisjoint(" ".join(hints).split())


class Matcher(ABC):
    """Finds one value in text, in the ways that values of its type are written."""

    order: ClassVar[int]
    """A value goes to the first matcher that takes it, from the lowest order up."""
    is_unique = False
    """Whether the value is one person's and cannot be guessed."""
    clues: Sequence[str] = ()
    """For a value that tells whose it is with no name beside it: letters or digits that its spellings all have."""

    @classmethod
    @abstractmethod
    def of(cls, value: Value) -> Self | None:
        """A matcher for the value, or None if it is not of this type."""

    @abstractmethod
    def spans(self, words: Words) -> list[Span]:
        """Where a text gives the value whole."""

    def pieces(self, words: Words) -> list[str] | None:
        """All the pieces in which a text gives the value, as in "it starts with 415", or None."""
        return None

    def beyond(self, asked: Sequence[Words]) -> "Matcher | None":
        """What is left to look for once questions have said their part. None if they gave the value themselves."""
        return None if any(map(self.spans, asked)) else self


MATCHERS: Registry[type[Matcher]] = Registry("matcher", "vestige.matching.matchers")
_Type = TypeVar("_Type", bound=type[Matcher])


def register(matcher: _Type) -> _Type:
    """A class decorator, which files the matcher under its name in lower case."""
    MATCHERS.register(matcher.__name__.lower(), matcher)
    _in_order.cache_clear()
    matcher_for.cache_clear()
    return matcher


@cache
def _in_order() -> list[type[Matcher]]:
    return sorted(MATCHERS.all().values(), key=lambda matcher: matcher.order)


@lru_cache(maxsize=8192)
def matcher_for(text: str, relation: str = "") -> Matcher:
    """Some matcher takes every value: the last takes it as a name."""
    value = Value(text, relation)
    return next(filter(None, (matcher.of(value) for matcher in _in_order())))
