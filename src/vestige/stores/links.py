"""Finds the foreign keys that a database does not declare, by the names of its columns."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from vestige.data.names import relation_words
from vestige.data.readers.columns import plain
from vestige.stores.base import Link
from vestige.stores.triples import singular

_KEY_COLUMN = re.compile(r"(?:(?:id|fk) (.+)|(.+?) ?(?:id|uuid)|(.+) (?:no|nr|num|number|key|ref|fk|code))")


class Layout(NamedTuple):
    """A table's columns and its primary key."""

    columns: list[str]
    primary: list[str]


def undeclared_links(name: str, layouts: Mapping[str, Layout]) -> Iterator[tuple[str, Link]]:
    """`customer_id` points at `customers`: at the one in its own schema, or else at the only one there is."""
    own = layouts[name]
    for column in own.columns:
        if not (found := _KEY_COLUMN.fullmatch(relation_words(column))):
            continue
        words = next(filter(None, found.groups())).split()
        stems = {"".join(words[at:]) for at in range(len(words))}
        exact, loose = ([one for one in layouts if stems & _stems(one, loosely)] for loosely in (False, True))
        others = exact or loose[: len(loose) == 1]
        near = [other for other in others if other.rpartition(".")[0] == name.rpartition(".")[0]]
        for other in near or [one for one in others if "." not in one] or others[: len(others) == 1]:
            if (link := _link(column, own, other, layouts[other])) and (other != name or link.pointed != link.columns):
                yield column, link
                break


def _stems(table: str, loosely: bool) -> set[str]:
    """Django writes its app's name first, as in `auth_user`."""
    words = re.sub(r"^(?:tbl|dim) ?", "", relation_words(table.rpartition(".")[2])).split()
    bare = "".join(words[-1:] if loosely else words)
    return {
        bare,
        singular(bare),
        re.sub("(?:es|en|n|e)$", "", bare),
        bare.removesuffix("n"),
        bare.replace("people", "person"),
    }


def _link(column: str, own: Layout, table: str, other: Layout) -> Link | None:
    """A key of several columns needs the rest of them under their own names, as a tenant's id is."""
    alike = [one for one in other.columns if plain(one) == plain(column)]
    left = [one for one in other.primary if one not in own.columns or plain(one) == "id"]
    pointed = alike or left[: len(left) == 1] or [one for one in other.columns if plain(one) == "id"]
    if not pointed:
        return None
    beside = [one for one in other.primary if one != pointed[0] and one in own.columns and pointed[0] in other.primary]
    return Link((*beside, column), table, (*beside, pointed[0]))
