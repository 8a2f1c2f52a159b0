"""Replace the entities of a subgraph by neutral codes."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from vestige.data.facts import Fact
from vestige.reasoning.rubric import band
from vestige.reasoning.subgraph import Edge, Subgraph

_ABSENT = "X"
"""Stands, inside a relation's name, for an entity that has no code."""
_SHORT_NAME = 2
"""A name of up to this many characters must match in case, so that the country code IN leaves `isLocatedIn` alone."""
_LONG_NAME = 6
"""A name of this many characters is hidden even inside a longer word."""


def mask(subgraph: Subgraph, keep: Iterable[Edge] | None = None) -> Subgraph:
    """The subgraph, or only its edges in `keep`, with E1 for the subject, E2 for the object, E3... for the rest.

    Codes and edge order follow from the shape, relations and confidence bands, not from the entities' names. Names are
    also taken out of relation names, including those of entities that `keep` leaves out.
    """
    target = subgraph.target
    edges = list(subgraph.edges if keep is None else keep)
    blanks = dict.fromkeys(_entities(target, subgraph.edges), _ABSENT)
    relations = {target.relation, *(edge.fact.relation for edge in edges)}

    order = _order(target, edges, {relation: _hide(relation, blanks) for relation in relations})
    number = {entity: position for position, entity in enumerate(order, 1)}
    codes = {entity: f"E{position}" for entity, position in number.items()}
    renamed = {relation: _hide(relation, blanks | codes) for relation in relations}

    def coded(fact: Fact) -> Fact:
        return Fact(codes[fact.subject], renamed[fact.relation], codes[fact.object])

    def place(edge: Edge) -> tuple[int, int, Fact, float]:
        """Direct edges come first, then those of each middle entity together."""
        ends = number[edge.fact.subject], number[edge.fact.object]
        return max(ends), min(ends), coded(edge.fact), edge.entropy

    return Subgraph(coded(target), tuple(edge._replace(fact=coded(edge.fact)) for edge in sorted(edges, key=place)))


def _entities(target: Fact, edges: Iterable[Edge]) -> list[str]:
    facts = [target, *(edge.fact for edge in edges)]
    return list(dict.fromkeys(entity for fact in facts for entity in (fact.subject, fact.object)))


def _order(target: Fact, edges: list[Edge], labels: Mapping[str, str]) -> list[str]:
    """Order the entities by colour refinement: split them by their neighbourhoods until no two share a rank."""
    links: dict[str, list[tuple[str, tuple[bool, str, str]]]] = {entity: [] for entity in _entities(target, edges)}
    for (subject, relation, object_), entropy, _ in edges:
        links[subject].append((object_, (True, labels[relation], band(entropy))))
        links[object_].append((subject, (False, labels[relation], band(entropy))))

    rank = dict.fromkeys(links, 2) | {target.object: 1, target.subject: 0}
    while True:
        views = {
            entity: (rank[entity], tuple(sorted((rank[other], link) for other, link in links[entity])))
            for entity in links
        }
        ranks = {view: position for position, view in enumerate(sorted(set(views.values())))}
        settled = len(ranks) == len(set(rank.values()))
        rank = {entity: ranks[view] for entity, view in views.items()}
        if len(ranks) == len(links):
            return sorted(links, key=rank.__getitem__)
        if settled:  # Those still tied look alike from every side, so any of them may go first.
            sizes = Counter(rank.values())
            first = min((entity for entity in links if sizes[rank[entity]] > 1), key=rank.__getitem__)
            rank = {entity: 2 * rank[entity] + (entity != first) for entity in links}


def _hide(relation: str, codes: Mapping[str, str]) -> str:
    """Put codes in place of the names inside a relation, whatever their case, accents and separators."""
    characters, positions = _folded(relation)
    spans: dict[tuple[int, int], str] = {}
    for name in sorted((name for name in codes if _folded(name)[0] in characters), key=lambda name: (-len(name), name)):
        wanted = _folded(name)[0]
        for at in range(len(characters)):
            if not wanted or not characters.startswith(wanted, at):
                continue
            start, end = positions[at], positions[at + len(wanted) - 1] + 1
            free = all(end <= before or after <= start for before, after in spans)
            if free and _is_mention(name, relation, start, end):
                spans[start, end] = codes[name]
    for (start, end), code in sorted(spans.items(), reverse=True):
        relation = relation[:start] + code + relation[end:]
    return relation


@lru_cache(maxsize=4096)
def _folded(text: str) -> tuple[str, tuple[int, ...]]:
    """The letters and digits of a text, without case or accents, and where each stands in it."""
    found = [
        (part, position)
        for position, character in enumerate(text)
        for part in unicodedata.normalize("NFKD", character).casefold()
        if part.isalnum()
    ]
    return "".join(part for part, _ in found), tuple(position for _, position in found)


def _is_mention(name: str, text: str, start: int, end: int) -> bool:
    """Whether characters that spell a name do name it: Oman is in `bornInOman` but not in `isWomanOf`."""
    characters = _folded(name)[0]
    caseless_script = characters.isalpha() and not characters.islower()
    if caseless_script or len(characters) >= _LONG_NAME:
        return True
    if len(characters) <= _SHORT_NAME and text[start:end] != name:
        return False
    return _between_words(text, start) and _between_words(text, end)


def _between_words(text: str, at: int) -> bool:
    if at in (0, len(text)):
        return True
    left, right = text[at - 1], text[at]
    if not (left.isalnum() and right.isalnum()):
        return True
    if right.isupper():
        return not left.isupper() or text[at + 1 : at + 2].islower()
    return left.islower() and right.isdigit()
