"""Puts the names of entities and relations into words, and finds them in text."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache


def entity_words(name: str) -> str:
    """`Dover,_Ohio` and `Dover _Ohio` become `Dover, Ohio`. Addresses are left as they are."""
    if "@" in name or "://" in name:
        return name
    if name.startswith("<") and name.endswith(">"):
        name = name[1:-1]
    name = re.sub(r"\\u(00[2-7a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), name)  # YAGO writes " as \u0022
    return " ".join(name.replace(" _", ", ").replace("_", " ").split()) or name


@lru_cache(maxsize=4096)
def relation_words(name: str) -> str:
    """`isLocatedIn`, `is_located_in` and `/place/is-located-in` become `is located in`."""
    last = name if " " in name else re.split(r"[/#:]", name.strip("</>"))[-1]
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_-]", " ", last)
    return " ".join(spaced.lower().split()) or name


def relation_key(name: str) -> str:
    """What is left of a relation's name without its helper words: `wasBornIn` and `born in` share a key."""
    return " ".join(re.sub(r"^(is|was|has|are|were) |\b(an?|the) ", "", relation_words(name)).split())


def entity_key(name: str) -> str:
    """Equal for spellings that differ only in case, underscores and commas."""
    return " ".join(entity_words(name).replace(",", " ").casefold().split())


def plain(text: str) -> str:
    """The words of a text, without case, accents or punctuation."""
    letters = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", letters.casefold()))


def mentions(text: str, names: Iterable[str]) -> bool:
    """Whether the text holds one of the names as whole words: "Oman" is not in "woman"."""
    words = plain(text)
    for name in filter(None, map(plain, names)):
        # Chinese, Japanese and Thai leave no spaces between words.
        if re.search(rf"(?<![^\W{_UNSPACED}]){re.escape(name)}(?![^\W{_UNSPACED}])", words):
            return True
    return False


_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
