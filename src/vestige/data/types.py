"""Which entities could stand where, judged from the places in which the graph has them."""

import re
from functools import cached_property
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vestige.data.facts import Fact
from vestige.data.graph import Graph, Step

_ALIKE = 0.1
"""Two roles hold the same kind of thing when they share this much of the smaller one."""
_TELLING = 8
"""Roles that share no entity are of different kinds only when both have this many."""
_LEAST_CODES, _UNIQUE_SHARE = 8, 0.8


def coded_facts(graph: Graph, relation: str) -> list[Fact]:
    """Some facts of the relation, if its values are codes, such as dates or addresses, that few subjects share."""
    positions = graph.positions(relation)
    if len(positions) < _LEAST_CODES or len(graph.ends(Step(relation))) < _UNIQUE_SHARE * len(positions):
        return []
    drawn = list(graph.facts(Random(f"strangers {relation}").sample(positions, min(len(positions), 40))))
    return drawn if 2 * sum(bool(re.search(r"[\d@]", fact.object)) for fact in drawn) > len(drawn) else []


class Types:
    """What kind of thing each entity is, judged from its roles in the graph.

    A role is the far end of a step: `country` leads to countries, and `^country` to things that have one.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._number = {step: number for number, step in enumerate(graph.steps)}
        members = [graph.ends(step) for step in graph.steps]
        sizes = np.array([len(entities) for entities in members])
        self._roles = csr_array(
            (np.ones(sizes.sum(), np.float32), np.concatenate(members), np.concatenate([[0], sizes.cumsum()])),
            shape=(len(members), len(graph.entities)),
        )
        shared, smaller = (self._roles @ self._roles.T).toarray(), np.minimum.outer(sizes, sizes)
        self._alike = (shared > 0) & (shared >= _ALIKE * smaller)
        self._clash = (shared == 0) & (smaller >= _TELLING)
        self._fitting: dict[Step, NDArray[np.bool_]] = {}

    @cached_property
    def unique_relations(self) -> frozenset[str]:
        """Those whose values few subjects share, such as dates and phone numbers."""
        return frozenset(relation for relation in self._graph.relations if coded_facts(self._graph, relation))

    def fitting(self, step: Step) -> NDArray[np.bool_]:
        """For each entity, whether the step could lead to it: it has a like role, and none that clashes."""
        if step not in self._fitting:
            number = self._number[step]
            self._fitting[step] = (self._alike[number] @ self._roles > 0) & (self._clash[number] @ self._roles == 0)
        return self._fitting[step]

    def joins(self, first: Step, second: Step) -> bool:
        """Whether the second step could start where the first one ends."""
        end, start = self._number[first], self._number[second.reverse]
        return bool(self._alike[end, start])

    def steps_into(self, entity: str, known: Step | None = None) -> list[Step]:
        """The steps that could lead to an entity. `known` is one that does, which types an entity with no links."""
        graph = self._graph
        roles = np.unique(graph.links(graph.index[entity])[0]) ^ 1 if entity in graph.index else np.empty(0, int)
        if known is not None:
            roles = np.append(roles, self._number[known])
        fits = self._alike[roles].any(axis=0) & ~self._clash[roles].any(axis=0)
        fits[roles] = True
        return [graph.steps[number] for number in np.flatnonzero(fits)]
