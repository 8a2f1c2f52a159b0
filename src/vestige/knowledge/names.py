"""Puts the names of entities and relations into words, and finds them in text."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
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


def date_spellings(name: str) -> list[str]:
    """The usual ways to write a date that is given as 1960-08-12. None for any other name."""
    try:
        day = datetime.strptime(name, "%Y-%m-%d")
    except ValueError:
        return []
    months, days = (f"{day:%B}", f"{day:%b}", f"{day:%m}", day.month), (f"{day:%d}", day.day)
    orders = ("{m} {d} {y}", "{d} {m} {y}", "{d} of {m} {y}")
    return [order.format(d=d, m=m, y=day.year) for order in orders for m in months for d in days]


def plain(text: str) -> str:
    """The words of a text, without case, accents, punctuation, digit grouping or ordinal endings."""
    letters = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    bare = re.sub(r"(?<=\d),(?=\d{3}\b)|(?<=\d)(st|nd|rd|th)\b", "", letters.casefold())
    return " ".join(re.findall(r"[^\W_]+", bare))


def mentions(text: str, names: Iterable[str]) -> bool:
    """Whether the text holds one of the names as whole words: "Oman" is not in "woman"."""
    words = plain(text)
    for name in filter(None, map(plain, names)):
        # Chinese, Japanese and Thai leave no spaces between words, and Korean joins endings to a name.
        if re.search(rf"(?<![^\W{UNSPACED}]){re.escape(name)}(?![^\W{UNSPACED}])", words):
            return True
    return False


UNSPACED = "\u0e00-\u0e7f\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff"
