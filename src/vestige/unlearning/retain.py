"""Chooses the facts to hold in place, and others to watch, while the targets are unlearned."""

from collections.abc import Collection, Sequence
from itertools import islice, zip_longest

import numpy as np
from numpy.typing import NDArray

from vestige.data.facts import Fact
from vestige.data.graph import Graph

_PATHS = 200
_HELD_SHARE, _WATCHED_SHARE = 0.55, 0.15
_LEAST_HELD, _WATCHED = 48, 30


class RetainPool:
    """The graph, split at random into facts to hold, facts to watch, and facts left for the audit to measure.

    Any fact about a target's subject may be held, since unlearning tends to take the whole subject with it.
    Facts on a path from a target's subject to its object are in none, since holding those holds the leak.
    """

    def __init__(
        self,
        graph: Graph,
        targets: Sequence[Fact],
        kept_out: Collection[Fact],
        hops: int,
        seed: int,
        used: Collection[Fact] = (),
    ) -> None:
        """What an earlier request `used` is drawn first, or each request would leave the audit less to measure."""
        self._graph, self._targets, self._hops = graph, targets, hops
        self._lots = np.random.default_rng(seed).random(len(graph))
        for subject in {fact.subject for fact in used}:
            own = graph.positions_from(subject)
            again = own[[fact in used for fact in graph.facts(own)]]
            is_watched = self._lots[again] < _WATCHED_SHARE / (_WATCHED_SHARE + _HELD_SHARE)
            self._lots[again] = is_watched * (1 - _WATCHED_SHARE) + 1e-6 * self._lots[again]
        for subject in {target.subject for target in targets}:
            self._lots[graph.positions_from(subject)] *= _HELD_SHARE
        self._links = [[fact for fact in _on_paths(graph, target) if fact not in kept_out] for target in targets]
        self._barred = {*kept_out, *(fact for own in self._links for fact in own)}

    def links(self, a_target: int) -> list[Fact]:
        """The facts on each target's first paths, to be held where its chains are to stay."""
        return list(dict.fromkeys(fact for own in self._links for fact in own[:a_target]))

    def held(self, a_target: int) -> list[Fact]:
        return self._near(self._lots < _HELD_SHARE, self._targets, a_target, _LEAST_HELD)

    def watched(self, times: int = 1) -> list[Fact]:
        targets = self._targets[:: max(1, -(-len(self._targets) // _WATCHED))]
        count = times * _WATCHED
        return self._near(self._lots > 1 - _WATCHED_SHARE, targets, count // max(1, len(targets)), count)

    def _near(self, eligible: NDArray[np.bool_], targets: Sequence[Fact], a_target: int, least: int) -> list[Fact]:
        """Facts near the targets, above all of the same relation, which are likeliest to be dragged along."""
        graph = self._graph
        chosen: dict[Fact, None] = {}

        def draw(positions: NDArray[np.intp], most: int) -> list[Fact]:
            positions = positions[eligible[positions]]
            facts = graph.facts(positions[np.argsort(self._lots[positions])])
            return list(islice((fact for fact in facts if fact not in self._barred and fact not in chosen), most))

        for target in targets:
            near, distance = graph.positions_near(target, self._hops)
            alike = np.isin(near, graph.positions(target.relation))
            own = np.isin(near, graph.positions_from(target.subject))
            kinds = (own, alike & (distance == 0), distance <= 1, alike, distance > 1)
            rows = zip_longest(*(draw(near[kind], a_target) for kind in kinds))
            chosen |= dict.fromkeys(islice(dict.fromkeys(fact for row in rows for fact in row if fact), a_target))
        return [*chosen, *draw(np.arange(len(graph)), max(0, least - len(chosen)))]


def _on_paths(graph: Graph, target: Fact) -> list[Fact]:
    paths = islice(graph.paths(target.subject, target.object), _PATHS)
    return list(dict.fromkeys(step.fact(*ends[at : at + 2]) for chain, ends in paths for at, step in enumerate(chain)))
