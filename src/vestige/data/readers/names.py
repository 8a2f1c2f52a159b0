"""Tidy names as they are read, and keep entities that share a label apart."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from vestige.data.facts import Fact, FactFile
from vestige.data.readers import limits
from vestige.data.readers.problems import BadEntry, listed, quoted

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_JOINERS = "\u200c\u200d"  # part of the spelling inside Persian and Indic words, stray only at the ends
_NOT_TEXT = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def trim(text: str) -> str:
    """The text in NFC, without invisible characters and without white space at its ends."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip().strip(_JOINERS).strip()


def clean(text: str) -> str:
    """A name as it was meant: trimmed, with each run of white space as one plain space."""
    if len(text) > limits.MAX_FIELD:
        raise BadEntry(limits.FIELD_TOO_LONG)
    name = trim(text)
    if "  " in name or not name.isprintable():
        name = " ".join(name.split())
        if _NOT_TEXT.search(name):
            raise BadEntry(f"{quoted(name)} holds a control character or half of a Unicode pair; remove it")
    return name


class Names(dict[str, str]):
    """Maps text to its clean name. Each name is cleaned once and stored once, however often it occurs."""

    def __missing__(self, text: str) -> str:
        name = clean(text)
        name = self[text] = text if name == text else self.setdefault(name, name)
        return name


def add_aliases(result: FactFile, name: str, aliases: Iterable[str]) -> None:
    if new := [alias for alias in aliases if alias and alias != name]:
        result.aliases[name] = list(dict.fromkeys(result.aliases.get(name, []) + new))


def add_extra(result: FactFile, fact: Fact, role: str, values: Sequence[str]) -> None:
    """Note what an optional column says of the fact that is about to be added."""
    if role.endswith("aliases"):
        add_aliases(result, fact.object if role == "aliases" else fact.subject, values)
    elif values[0]:
        {"id": result.ids, "request": result.requests, "review": result.reviews}[role][len(result.facts)] = values[0]


def distinct_names(labels: Mapping[str, str], tags: Mapping[str, str] | None = None) -> dict[str, str]:
    """A name of its own for each id: its label, or where that is shared, `label (tag)` or else `label (id)`."""
    names = dict(labels)
    for marks in (tags or {}, {key: key for key in labels}):
        uses = Counter(names.values())
        for key, mark in marks.items():
            if uses[names[key]] > 1:
                names[key] = f"{labels[key]} ({mark})"
    return names


def keep_shared_labels(result: FactFile, entities: Iterable[tuple[str, str]]) -> None:
    """Given (name, label) pairs, keep as an alias each label that `distinct_names` had to extend."""
    shared = {name: label for name, label in entities if name != label}
    for name, label in shared.items():
        add_aliases(result, name, [label])
    if shared:
        result.notes.append(f"entities that share a label are told apart by their ids: {listed(shared)}")
