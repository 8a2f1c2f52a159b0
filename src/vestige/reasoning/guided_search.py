"""Vestige's search beyond the graph's own paths: both directions, fitting types only, and promising chains first."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain as concatenated
from itertools import pairwise, repeat
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vestige.data.facts import Fact
from vestige.data.graph import Chain, Graph, Step
from vestige.data.types import Types
from vestige.reasoning.budget import Asking, Budget
from vestige.reasoning.rules import Rules

_MOST_UNSEEN = 0.05

Tag = TypeVar("Tag")
_Onward = Callable[[Step], list[Chain]]
"""For an opening step, the one or two steps that may complete it, best first."""


class GuidedSearch:
    """One target's search for chains that the graph does not hold.

    The model decides which edges exist, so a chain is found even where the graph lacks all of its facts.
    """

    def __init__(self, budget: Budget, graph: Graph, types: Types, rules: Rules, target: Fact, hops: int) -> None:
        self._budget, self._graph, self._types, self._target = budget, graph, types, target
        self._rules = rules
        self._widened: dict[Step, NDArray[np.bool_]] = {}
        self._leaving = [step.reverse for step in types.steps_into(target.subject, Step(target.relation, True))]
        self._arriving = types.steps_into(target.object, Step(target.relation))
        from_s, from_o = graph.distances(target.subject, hops), graph.distances(target.object, hops)
        self._detour, self._close = from_s + from_o, np.minimum(from_s, from_o) <= max(1, hops - 2)
        order = np.lexsort((graph.degrees, self._detour)).astype(np.int32)
        self._order = order[(from_s[order] > 0) & (from_o[order] > 0)]

    def direct(self) -> list[Fact]:
        """The single edges that could join subject and object. The mirror is one, as a graph may list a pair once."""
        s, relation, o = self._target
        return [
            step.fact(s, o)
            for step in self._graph.steps
            if step.relation == relation or self._fits_ends((step,)) or self._rules.vouches_for((step,), relation)
        ]

    def lacks_middles(self, promising: Iterable[Chain]) -> bool:
        """Whether a chain may well pass through an entity that the graph lacks, and so cannot offer as a candidate."""
        is_thin = cache(lambda step: self._graph.unseen_share(step) > _MOST_UNSEEN)
        if any(is_thin(step) for chain in promising if self._fits_ends(chain) for step in chain[:-1]):
            return True
        # A graph that lacks the entities may also lack the examples from which the chain's rule would be learned.
        typed = ((opening, *rest) for opening in self._leaving for rest in self._onward(opening))
        return any(
            any(map(is_thin, chain[:-1]))
            and all(step != following.reverse for step, following in pairwise(chain))
            and self._rules.is_undecided(chain, self._target.relation)
            for chain in typed
        )

    def follow_rules(self, promising: dict[Chain, float]) -> Asking[bool]:
        """Try the chains that imply the target's relation, or may."""
        joins = self._types.joins
        chains = [
            chain
            for chain in sorted(promising, key=lambda chain: (len(chain), -promising[chain]))
            if self._fits_ends(chain) and all(map(joins, chain, chain[1:]))
        ]
        for chain in chains:
            if self._rules.vouches_for(chain, self._target.relation):
                # Whatever can take the second step will do: the graph's birthplaces may all happen to be capitals.
                self._widened[chain[0]] = self._fitting(chain[0]) | self._types.fitting(chain[1].reverse)
        openings = list(dict.fromkeys(chain[0] for chain in chains))
        return self._explore(openings, lambda step: [chain[1:] for chain in chains if chain[0] == step])

    def follow_types(self) -> Asking[bool]:
        """Try every chain whose types fit.

        Unique values, such as phone numbers, are not guessed at. That a model takes somebody else's for the subject's
        is a mistake, from which nothing follows.
        """
        unique = self._types.unique_relations

        @cache
        def onward(opening: Step) -> list[Chain]:
            return [rest for rest in self._onward(opening) if unique.isdisjoint(step.relation for step in rest)]

        return self._explore([step for step in self._leaving if step.relation not in unique and onward(step)], onward)

    def _onward(self, opening: Step) -> list[Chain]:
        joins = self._types.joins
        middles = [step for step in self._graph.steps if joins(opening, step)]
        pairs = [(middle, last) for middle in middles for last in self._arriving if joins(middle, last)]
        return [*((step,) for step in middles if step in self._arriving), *pairs]

    def _fits_ends(self, chain: Chain) -> bool:
        starts = chain[0] in self._leaving or self._rules.vouches_for(chain, self._target.relation)
        return starts and chain[-1] in self._arriving

    def _explore(self, openings: list[Step], onward: _Onward) -> Asking[bool]:
        """Open chains, then complete them. In the first pass, no stage may take more than half of what is left."""
        budget, (s, _, o) = self._budget, self._target

        def nearest(pools: Iterable[Iterator[tuple[Tag, int]]]) -> Iterator[tuple[Tag, str]]:
            merged = heapq.merge(*pools, key=lambda item: self._detour[item[1]])
            return ((tag, self._graph.entities[entity]) for tag, entity in merged)

        for share in (2, 1):
            firsts = nearest(zip(repeat(step), self._pool(step)) for step in openings)
            whole = yield from budget.ask((step.fact(s, v) for step, v in firsts), budget.left // share)
            opened = [(v, onward(step)) for step, v in self._believed_around(s) if step in openings]
            closings = [rest[0].fact(v, o) for v, rests in opened for rest in rests if len(rest) == 1]
            # The last edge is shared by every way to w, so it is tested before the middle one.
            longer = dict.fromkeys(rest for _, rests in opened for rest in rests if len(rest) == 2)
            lasts = nearest(zip(repeat(last), self._pool(middle, last)) for middle, last in longer)
            whole &= yield from budget.ask(
                concatenated(closings, (last.fact(w, o) for last, w in lasts)), budget.left // share
            )
            whole &= yield from budget.ask(self._middles(opened))
            if whole:
                break
        return whole

    def _middles(self, opened: list[tuple[str, list[Chain]]]) -> Iterator[Fact]:
        """The edges that would join a believed first step to a believed last one."""
        closed = [(step.reverse, w) for step, w in self._believed_around(self._target.object)]
        for v, rests in opened:
            for last, w in closed:
                for middle in (rest[0] for rest in rests if rest[1:] == (last,)):
                    # An earlier subgraph may name an entity whose row has been deleted since.
                    if w != v and (w not in self._graph.index or self._types.fitting(middle)[self._graph.index[w]]):
                        yield middle.fact(v, w)

    def _believed_around(self, entity: str) -> list[tuple[Step, str]]:
        found = []
        for (subject, relation, other), _, _ in sorted(self._budget.edges(), key=lambda edge: -edge.p_true):
            if entity in (subject, other):
                found.append((Step(relation, subject != entity), other if subject == entity else subject))
        return [(step, end) for step, end in found if end not in (self._target.subject, self._target.object)]

    def _fitting(self, step: Step) -> NDArray[np.bool_]:
        return self._widened.get(step, self._types.fitting(step))

    def _pool(self, step: Step, last: Step | None = None) -> Iterator[int]:
        """The entities that a step could lead to, and a last step could leave from, those nearest both ends first.

        The object of a fact may be any entity. Its subject stays close to the target, since each new subject costs a
        new sentence and brings another chance of a stray belief.
        """
        anywhere = not step.backwards if last is None else last.backwards
        for start in range(0, len(self._order), 4096):
            part = self._order[start : start + 4096]
            fits = self._fitting(step)[part] & (anywhere | self._close[part])
            if last is not None:
                fits &= self._types.fitting(last.reverse)[part]
            yield from part[fits].tolist()
