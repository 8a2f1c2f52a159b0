"""Recognise the names of columns, which are also the keys of JSON objects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vestige.data.readers.names import trim
from vestige.data.readers.problems import BadEntry, listed

PARTS = ("subject", "relation", "object")

# For each role, groups of names from the surest to the loosest. Beside `subject`, a `source` is only a citation.
_NAMES = {
    "subject": (
        "subject head subj",
        "subjects subjectlabel subjectname subjectentity headlabel headname headentity subjekt sujet sujeto",
        "s h sub entity1 node1 e1 subjectid headid",
        "source src from entity",
    ),
    "relation": (
        "relation predicate rel pred",
        "relations predicates relationship relationlabel relationname relationtype predicatelabel"
        " prädikat prédicat predicado relación",
        "p r relationid predicateid",
        "property propertylabel attribute edge edgetype",
    ),
    "object": (
        "object tail obj",
        "objects objectlabel objectname objectentity taillabel tailname tailentity objekt objet objeto",
        "o t entity2 node2 e2 objectid tailid",
        "target dst destination to value",
    ),
    "id": ("id", "factid"),
    "aliases": ("aliases alias objectaliases",),
    "subject_aliases": ("subjectaliases",),
    "request": ("request requestid",),
    "review": ("toreview",),
}
_ROLES = {
    name: (role, rank) for role, groups in _NAMES.items() for rank, group in enumerate(groups) for name in group.split()
}
_HEADINGS = re.compile(
    "name|person|people|item|thing|fact|type|kind|category|label|title|link|verb|key|field|question|answer|who|what"
    "|place|location|city|country|date|year|age|address|email|company|employer|occupation|description|left|right"
    r"|start|end|first|second|third|(col|column|field|var|unnamed|node|entity)\d*"
)


@dataclass(frozen=True)
class Columns:
    """Where the parts of a fact stand in a row."""

    subject: int
    relation: int
    object: int
    id: int | None = None
    aliases: int | None = None
    subject_aliases: int | None = None
    request: int | None = None
    review: int | None = None

    @cached_property
    def extras(self) -> dict[str, int]:
        """The places of the optional columns that are there."""
        return {role: place for role in _NAMES if role not in PARTS and (place := getattr(self, role)) is not None}

    @property
    def used(self) -> set[int]:
        return {self.subject, self.relation, self.object, *self.extras.values()}


def plain(name: str) -> str:
    """A column's name without case, spaces and punctuation: `headentity` for `Head entity`."""
    return re.sub(r"[\W_]+", "", trim(name).casefold())


def missing_parts(names: Sequence[str]) -> list[str]:
    """Which of subject, relation and object have no column among `names`."""
    roles = {_ROLES[key][0] for key in map(plain, set(names)) if key in _ROLES}
    return [part for part in PARTS if part not in roles]


def is_header(names: Sequence[str]) -> bool:
    return not missing_parts(names)


def is_heading(name: str) -> bool:
    """Whether people use this word to head a column, be it one that we understand or not."""
    key = plain(name)
    return len(key) > 2 and (key in _ROLES or _HEADINGS.fullmatch(key) is not None)


def find_columns(names: Sequence[str]) -> Columns:
    """The columns of a header for which `is_header` holds."""
    found: dict[str, list[tuple[int, int]]] = {}
    for place, key in enumerate(map(plain, names)):
        if key in _ROLES:
            role, rank = _ROLES[key]
            found.setdefault(role, []).append((rank, place))
    for role, candidates in found.items():
        surest = [names[place] for rank, place in candidates if rank == min(candidates)[0]]
        if len(surest) > 1:
            raise BadEntry(f"{listed(surest)} could each be the {role}; remove or rename all but one")
    return Columns(**{role: min(candidates)[1] for role, candidates in found.items()})
