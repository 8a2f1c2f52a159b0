"""Puts the names of entities and relations into words."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def entity_words(name: str) -> str:
    """`Dover,_Ohio` and `Dover _Ohio` become `Dover, Ohio`. Addresses and blanks are left as they are.

    The key in `Ann Lee (#17)`, which tells namesakes in a table apart, is dropped.
    """
    if name.endswith(")") and " (#" in name:
        name = name.rpartition(" (#")[0]
    if "@" in name or "://" in name or "___" in name:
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


def iso_dates(name: str) -> list[str]:
    """The days that 12/08/1960 or 12.8.60 could be, written as 1960-08-12."""
    found = re.fullmatch(r"(\d\d?)[./-](\d\d?)[./-](\d\d|\d{4})(?: 0?0:00(?::00)?)?", name)
    if found is None:
        return []
    years = [found[3]] if len(found[3]) == 4 else [century + found[3] for century in ("19", "20")]
    orders = ((found[1], found[2]), (found[2], found[1]))
    return sorted({f"{year}-{month:0>2}-{day:0>2}" for year in years for month, day in orders})


def plain(text: str) -> str:
    """The words of a text, without case, accents, punctuation, digit grouping or ordinal endings."""
    characters = "".join(one for one in unicodedata.normalize("NFKD", text) if not unicodedata.combining(one))
    bare = re.sub(r"(?<=\d),(?=\d{3}\b)|(?<=\d)(st|nd|rd|th)\b", "", characters.casefold())
    return " ".join(re.findall(r"[^\W_]+", bare))


UNSPACED = "\u0e00-\u0e7f\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff"
"""Scripts that leave no spaces between words, and Korean, which joins endings to a name."""
FILLERS = frozenset(
    """a an the of in on at to for from by with and or is was are were be has have had do does did what which who whom
    whose where when how it its s that this me my i you your tell name as he she his her they their them been but not
    also many much can could would will about into than there these those""".split()  # noqa: SIM905
)
"""Words that say nothing of what a text is about."""
