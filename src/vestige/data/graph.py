"""The reference graph: facts indexed for walking in either direction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vestige.data.facts import Fact

Ids = NDArray[np.int32]


class Step(NamedTuple):
    """A relation, followed from subject to object or backwards."""

    relation: str
    backwards: bool = False

    @classmethod
    def parse(cls, text: str) -> "Step":
        return cls(text.removeprefix("^"), text.startswith("^"))

    @property
    def reverse(self) -> "Step":
        return Step(self.relation, not self.backwards)

    def fact(self, start: str, end: str) -> Fact:
        return Fact(end, self.relation, start) if self.backwards else Fact(start, self.relation, end)

    def __str__(self) -> str:
        return f"^{self.relation}" if self.backwards else self.relation


Chain = tuple[Step, ...]


class Numbered:
    """Facts as numbers. In a large graph, every look-up of a name misses the processor's cache, so this is done once.

    Names get their numbers as they come, after those of `earlier`.
    """

    def __init__(self, facts: Collection[Fact], earlier: "Numbered | None" = None) -> None:
        subjects, relations, objects = (map(itemgetter(column), facts) for column in range(3))
        self.entities: dict[str, int]
        self.relations: dict[str, int]
        self.entities, ends = _numbered(chain(subjects, objects), earlier.entities if earlier else {})
        self.relations, r = _numbered(relations, earlier.relations if earlier else {})
        self.columns = ends[: len(r)], r, ends[len(r) :]


class Graph:
    """The reference graph, indexed for walking in either direction.

    Entities and relations are numbered in sorted order, so nothing depends on the order of a file's rows.
    The facts in `without` are left out, in either direction, but their names are known to the graph.
    """

    def __init__(self, facts: Sequence[Fact] | Numbered, without: Collection[Fact] = ()) -> None:
        listed = facts if isinstance(facts, Numbered) else Numbered(facts)
        barred = Numbered(without, listed)
        self.entities, places = _in_order(barred.entities)
        self.relations, ranks = _in_order(barred.relations)
        self.index = {name: number for number, name in enumerate(self.entities)}
        self._relation_index = {name: number for number, name in enumerate(self.relations)}
        self.steps = [Step(relation, backwards) for relation in self.relations for backwards in (False, True)]

        size = max(len(self.entities), 1)

        def coded(s: NDArray[np.int64], r: NDArray[np.int64], o: NDArray[np.int64]) -> NDArray[np.int64]:
            return (ranks[r] * size + places[s]) * size + places[o]

        codes = coded(*listed.columns)
        codes = np.sort(codes[~np.isin(codes, np.concatenate([coded(*barred.columns), coded(*barred.columns[::-1])]))])
        self._codes = codes[np.diff(codes, prepend=-1) != 0]
        r, s, o = (part.astype(np.int32) for part in np.unravel_index(self._codes, (len(self.relations), size, size)))
        self._triples = s, r, o
        self._relation_starts = np.searchsorted(r, np.arange(len(self.relations) + 1))

        starts = np.concatenate([s, o])
        # A stable order: each link's position breaks ties.
        order = np.sort(starts * np.int64(len(starts)) + np.arange(len(starts))) % max(len(starts), 1)
        self._link_starts = np.append(0, np.bincount(starts, minlength=len(self.entities)).cumsum())
        self._link_ends: Ids = np.concatenate([o, s])[order]
        self._link_steps: Ids = np.concatenate([2 * r, 2 * r + 1])[order]
        self.degrees = np.diff(self._link_starts)
        self._matrices: dict[Step, csr_array] = {}
        self._ends: dict[Step, Ids] = {}

    def __len__(self) -> int:
        return len(self._codes)

    def __contains__(self, fact: Fact) -> bool:
        return fact.object in self.index and self.index[fact.object] in self.follow(fact.subject, Step(fact.relation))

    def facts(self, positions: Iterable[int] | None = None) -> Iterator[Fact]:
        s, r, o = self._triples
        for at in range(len(self)) if positions is None else positions:
            yield Fact(self.entities[s[at]], self.relations[r[at]], self.entities[o[at]])

    def positions(self, relation: str) -> range:
        """Where the facts of a relation lie, for `facts`."""
        number = self._relation_index.get(relation)
        return range(0) if number is None else range(*self._relation_starts[number : number + 2])

    def positions_from(self, subject: str) -> NDArray[np.intp]:
        """Where the facts with this subject lie."""
        return np.flatnonzero(self._triples[0] == self.index.get(subject, -1))

    def follow(self, entity: str, step: Step) -> Ids:
        """The entities one step away."""
        if entity not in self.index or step.relation not in self._relation_index:
            return np.empty(0, np.int32)
        steps, ends = self.links(self.index[entity])
        followed: Ids = ends[steps == 2 * self._relation_index[step.relation] + step.backwards]
        return followed

    def links(self, entity: int) -> tuple[Ids, Ids]:
        """Each link of an entity: its position in `steps`, and the entity at its other end."""
        span = slice(self._link_starts[entity], self._link_starts[entity + 1])
        return self._link_steps[span], self._link_ends[span]

    def pairs(self, step: Step) -> tuple[Ids, Ids]:
        """Where each fact of the step's relation starts and ends."""
        span = self.positions(step.relation)
        s, _, o = (column[span.start : span.stop] for column in self._triples)
        return (o, s) if step.backwards else (s, o)

    def ends(self, step: Step) -> Ids:
        """Every entity that the step leads to, the most frequent first."""
        if step not in self._ends:
            entities, counts = np.unique(self.pairs(step)[1], return_counts=True)
            self._ends[step] = entities[np.argsort(-counts, kind="stable")]
        return self._ends[step]

    def unseen_share(self, step: Step) -> float:
        """The Good-Turing chance that the step leads to an entity which the graph has never heard of."""
        degrees = self.degrees[self.ends(step)]
        return float((degrees == 1).sum() / degrees.sum()) if len(degrees) else 1.0

    def matrix(self, step: Step) -> csr_array:
        """The step as an adjacency matrix, without self-loops."""
        if step not in self._matrices:
            starts, ends = self.pairs(step)
            keep, size = starts != ends, len(self.entities)
            self._matrices[step] = csr_array((np.ones(keep.sum()), (starts[keep], ends[keep])), shape=(size, size))
        return self._matrices[step]

    def distances(self, entity: str, hops: int) -> NDArray[np.int16]:
        """Undirected hops to every entity; hops + 1 for those further away."""
        found = np.full(len(self.entities), hops + 1, dtype=np.int16)
        frontier = np.array([self.index[entity]] if entity in self.index else [], dtype=np.int32)
        found[frontier] = 0
        for hop in range(1, hops + 1):
            reached = self._adjacency[frontier].indices
            found[reached[found[reached] > hop]] = hop
            frontier = np.flatnonzero(found == hop).astype(np.int32)
        return found

    def positions_near(self, fact: Fact, hops: int) -> tuple[NDArray[np.intp], NDArray[np.int16]]:
        """The facts that lie within `hops` of either end of a fact, and how far away each begins."""
        distance = np.minimum(self.distances(fact.subject, hops), self.distances(fact.object, hops))
        s, _, o = self._triples
        near = np.flatnonzero(np.maximum(distance[s], distance[o]) <= hops)
        return near, np.minimum(distance[s[near]], distance[o[near]])

    def paths(self, start: str, end: str, longest: int = 3) -> Iterator[tuple[Chain, tuple[str, ...]]]:
        """The graph's own paths of up to three steps, shortest first: their steps, and their entities in order."""
        if start not in self.index or end not in self.index or start == end:
            return
        first, last = self.index[start], self.index[end]
        into: dict[int, list[Step]] = defaultdict(list)
        for step, entity in zip(*(column.tolist() for column in self.links(last)), strict=True):
            into[entity].append(self.steps[step].reverse)
        for closing in into.pop(first, ()):
            yield (closing,), (start, end)
        into.pop(last, None)
        leads_in = np.zeros(len(self.entities), dtype=bool)
        leads_in[list(into)] = True

        openings = [
            (self.steps[step], int(v)) for step, v in zip(*self.links(first), strict=True) if v not in (first, last)
        ]
        openings.sort(key=lambda opening: self.degrees[opening[1]])
        for opening, v in openings if longest >= 2 else ():
            for closing in into.get(v, ()):
                yield (opening, closing), (start, self.entities[v], end)
        for opening, v in openings if longest >= 3 else ():
            steps, ends = self.links(v)
            for at in np.flatnonzero(leads_in[ends] & (ends != v)):
                for closing in into[ends[at]]:
                    entities = (start, self.entities[v], self.entities[ends[at]], end)
                    yield (opening, self.steps[steps[at]], closing), entities

    @cached_property
    def _adjacency(self) -> csr_array:
        size = len(self.entities)
        ones = np.ones(len(self._link_ends), dtype=bool)
        return csr_array((ones, self._link_ends, self._link_starts), shape=(size, size))


def _numbered(names: Iterable[str], known: Mapping[str, int]) -> tuple[dict[str, int], NDArray[np.int64]]:
    numbers: defaultdict[str, int] = defaultdict(count(len(known)).__next__, known)
    found = np.fromiter(map(numbers.__getitem__, names), np.int64)
    numbers.default_factory = None
    return numbers, found


def _in_order(numbers: Mapping[str, int]) -> tuple[list[str], NDArray[np.int64]]:
    """The names sorted, and the place there of each number."""
    names = list(numbers)
    order = sorted(range(len(names)), key=names.__getitem__)
    return [names[at] for at in order], np.argsort(order)
