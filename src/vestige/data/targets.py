"""Makes targets from a facts file, and matches their names to the reference graph's."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from rapidfuzz import fuzz, process

from vestige.data.facts import Fact, FactFile, Target
from vestige.data.graph import Numbered
from vestige.data.names import entity_key, iso_dates, relation_key
from vestige.errors import InputError

_ROUNDED = re.compile(r"\d([.,]\d{1,5})?E\+\d\d")
_SLIP = 70


class _Names:
    """The entities, or the relations, of a graph, found by any spelling."""

    def __init__(self, names: Collection[str], key: Callable[[str], str]) -> None:
        self._names, self._key = names, key

    def spelling(self, name: str) -> str:
        """The graph's spelling of a name, if it has exactly one."""
        alike = () if name in self._names else self._by_key.get(self._key(name), ())
        return alike[0] if len(alike) == 1 else name

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def resembles(self, name: str) -> bool:
        """Whether it is none of the names, and yet so close to one that it is probably a slip."""
        keys = () if name in self else self._by_key
        return bool(process.extractOne(self._key(name), list(keys), scorer=fuzz.ratio, score_cutoff=_SLIP))

    def complaint(self, name: str) -> str | None:
        if name in self:
            return None
        nearest = process.extract(self._key(name), list(self._by_key), scorer=fuzz.ratio, limit=3)
        offered = ", ".join(f"'{other}'" for key, _, _ in nearest for other in self._by_key[key])
        return f"'{name}' is not in the graph (nearest: {offered})"

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        grouped: dict[str, list[str]] = {}
        for name in sorted(self._names):
            grouped.setdefault(self._key(name), []).append(name)
        return grouped


class Vocabulary:
    """The names that a graph uses. `Dover, Ohio` and `born in` find `Dover,_Ohio` and `wasBornIn`."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._facts, self.numbered = facts, Numbered(facts)
        entities = _Names(self.numbered.entities, entity_key)
        self._columns = (entities, _Names(self.numbered.relations, relation_key), entities)

    def respell(self, fact: Fact) -> Fact:
        if type(fact) is not Fact:
            return fact
        fact = Fact(*(names.spelling(name) for names, name in zip(self._columns, fact, strict=True)))
        # A spreadsheet saves 1960-08-12 in its own way.
        days = [] if fact.object in self._columns[2] else [fact._replace(object=day) for day in iso_dates(fact.object)]
        listed = [one for one in days if one.object in self._columns[2] and one in self._facts]
        return listed[0] if len(listed) == 1 else fact

    def entity(self, name: str) -> str:
        return self._columns[0].spelling(name)

    def knows(self, fact: Fact) -> bool:
        return type(fact) is not Fact or all(map(_Names.__contains__, self._columns, fact))

    def is_misspelled(self, fact: Fact) -> bool:
        return any(map(_Names.resembles, self._columns, fact))

    def complaint(self, fact: Fact) -> str | None:
        """Which of a respelled fact's names the graph lacks, with the nearest that it has."""
        return "; ".join(filter(None, map(_Names.complaint, self._columns, fact))) or None


def make_targets(file: FactFile, vocabulary: Vocabulary | None = None) -> list[Target]:
    """One target for each distinct fact, numbered t1, t2, ... where the file gives no id."""
    for position, doubt in file.reviews.items():
        raise InputError(
            f"{file.path}: {len(file.reviews)} row(s) are still to be reviewed, such as {file.facts[position]}:"
            f" {doubt}. Delete those that are somebody else's, and empty the to_review cell of the rest."
        )
    targets: dict[Fact, Target] = {}
    taken: dict[str, Fact] = {}
    for position, written in enumerate(file.facts):
        fact = written if vocabulary is None else vocabulary.respell(written)
        if fact in targets:
            continue
        if _ROUNDED.fullmatch(fact.object) and not (vocabulary and vocabulary.knows(fact)):
            raise InputError(f"{file.path}: a spreadsheet has rounded the number in {fact}. Write its digits out.")
        name = file.ids.get(position) or f"t{len(targets) + 1}"
        if name in taken:
            raise InputError(f"{file.path}: the id '{name}' names both {taken[name]} and {fact}")
        taken[name] = fact
        targets[fact] = Target(name, fact, tuple(file.aliases.get(written.object, ())), file.requests.get(position))
    return list(targets.values())


def fact_key(fact: Fact) -> tuple[str, ...]:
    """Equal for other spellings of one fact. The key that tells namesakes apart counts."""
    return (
        entity_key(fact.subject),
        fact.subject.partition(" (#")[2],
        relation_key(fact.relation),
        entity_key(fact.object),
    )
