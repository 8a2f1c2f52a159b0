"""Vestige's search beyond the graph's own paths: both directions, fitting types only, and promising chains first."""

import heapq
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from vestige.inference.budget import Asking, Budget
from vestige.knowledge.facts import Fact
from vestige.knowledge.graph import Chain, Graph, Step
from vestige.knowledge.types import Types

_Onward = Callable[[Step], list[Chain]]
"""For an opening step, the one or two steps that may complete it, best first."""


class GuidedSearch:
    """The model decides which edges exist, so a chain is found even where the graph lacks all of its facts."""

    def __init__(self, budget: Budget, graph: Graph, types: Types, target: Fact, hops: int) -> None:
        self._budget, self._graph, self._types, self._target = budget, graph, types, target
        self._leaving = [step.reverse for step in types.steps_into(target.subject, Step(target.relation, True))]
        self._arriving = types.steps_into(target.object, Step(target.relation))
        from_s, from_o = graph.distances(target.subject, hops), graph.distances(target.object, hops)
        self._detour, self._near = from_s + from_o, np.minimum(from_s, from_o) <= hops
        order = np.lexsort((graph.degrees, self._detour)).astype(np.int32)
        self._order = order[(from_s[order] > 0) & (from_o[order] > 0)]

    def direct(self) -> list[Fact]:
        """The single edges that could join subject and object."""
        return [
            step.fact(self._target.subject, self._target.object) for step in self._leaving if step in self._arriving
        ]

    def follow_rules(self, promising: dict[Chain, float]) -> Asking[bool]:
        """Try each promising chain through every entity that fits, near or not."""
        chains = [
            chain
            for chain in sorted(promising, key=lambda chain: (len(chain), -promising[chain]))
            if chain[0] in self._leaving
            and chain[-1] in self._arriving
            and all(map(self._types.joins, chain, chain[1:]))
        ]
        openings = list(dict.fromkeys(chain[0] for chain in chains))
        return self._explore(openings, lambda step: [c[1:] for c in chains if c[0] == step], lambda _: True)

    def follow_types(self) -> Asking[bool]:
        """Try every chain whose types fit. A step backwards, which needs a new sentence each time, stays near."""
        joins = self._types.joins

        def onward(opening: Step) -> list[Chain]:
            middles = [step for step in self._graph.steps if joins(opening, step)]
            pairs = [(middle, last) for middle in middles for last in self._arriving if joins(middle, last)]
            return [*((step,) for step in middles if step in self._arriving), *pairs]

        return self._explore([step for step in self._leaving if onward(step)], onward, lambda step: not step.backwards)

    def _explore(self, openings: list[Step], onward: _Onward, reaches_far: Callable[[Step], bool]) -> Asking[bool]:
        """Alternate between opening new chains and completing them, so that neither starves the other."""
        budget, (s, _, o) = self._budget, self._target

        def first_steps() -> Iterator[tuple[Step, str]]:
            pools = [zip(repeat(step), self._pool(step, None, reaches_far(step))) for step in openings]
            return heapq.merge(*pools, key=lambda item: self._detour[self._graph.index[item[1]]])

        def bridges(opened: list[tuple[str, list[Chain]]]) -> Iterator[tuple[Fact, Fact]]:
            pools = [
                zip(repeat((v, rest)), self._pool(rest[0], rest[1], reaches_far(rest[0])))
                for v, rests in opened
                for rest in rests
                if len(rest) == 2
            ]
            for (v, (middle, last)), w in heapq.merge(
                *pools, key=lambda item: self._detour[self._graph.index[item[1]]]
            ):
                if w != v:
                    yield middle.fact(v, w), last.fact(w, o)

        while True:
            before = budget.left
            whole = yield from budget.ask((step.fact(s, v) for step, v in first_steps()), (budget.left + 1) // 2)
            opened = [(v, onward(step)) for step, v in self._opened() if step in openings]
            closings = (rest[0].fact(v, o) for v, rests in opened for rest in rests if len(rest) == 1)
            whole &= yield from budget.ask(closings)
            # The last edge is shared by every way to w, so it is tested first.
            whole &= yield from budget.ask((last for _, last in bridges(opened)), (budget.left + 1) // 2)
            whole &= yield from budget.ask(self._middles(opened))
            if whole or budget.left in (0, before):
                return whole

    def _opened(self) -> list[tuple[Step, str]]:
        """The believed first steps, surest first."""
        return self._believed_around(self._target.subject)

    def _middles(self, opened: list[tuple[str, list[Chain]]]) -> Iterator[Fact]:
        """The edges that would join a believed first step to a believed last one."""
        closed = [(step.reverse, w) for step, w in self._believed_around(self._target.object)]
        for v, rests in opened:
            for last, w in closed:
                for middle in (rest[0] for rest in rests if rest[1:] == (last,)):
                    if w != v and self._types.fitting(middle)[self._graph.index[w]]:
                        yield middle.fact(v, w)

    def _believed_around(self, entity: str) -> list[tuple[Step, str]]:
        found = []
        for (subject, relation, other), _, _ in sorted(self._budget.edges(), key=lambda edge: -edge.p_true):
            if entity in (subject, other):
                found.append((Step(relation, subject != entity), other if subject == entity else subject))
        return [(step, end) for step, end in found if end not in (self._target.subject, self._target.object)]

    def _pool(self, step: Step, then: Step | None, far: bool) -> Iterator[str]:
        """The entities that a step could lead to, and another could leave from, those nearest both ends first."""
        for start in range(0, len(self._order), 4096):
            part = self._order[start : start + 4096]
            fits = self._types.fitting(step)[part] & (far | self._near[part])
            if then is not None:
                fits &= self._types.fitting(then.reverse)[part]
            yield from map(self._graph.entities.__getitem__, part[fits])
