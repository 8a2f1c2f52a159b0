"""Chooses facts to hold in place while the targets are unlearned."""

from collections.abc import Collection, Sequence
from itertools import islice, zip_longest

import numpy as np

from vestige.knowledge.facts import Fact
from vestige.knowledge.graph import Graph

_A_TARGET, _LEAST, _PATHS = 8, 48, 200


def choose_retain(
    graph: Graph, targets: Sequence[Fact], kept_out: Collection[Fact], hops: int, seed: int
) -> list[Fact]:
    """Facts near the targets, and most of all those of the same relation, which unlearning is likeliest to drag along.

    They come from a fixed half of the graph, so that the audit has untrained neighbours to measure. Facts on a path
    from a target's subject to its object are never chosen: holding those would hold the leak.
    """
    random = np.random.default_rng(seed)
    eligible = random.random(len(graph)) < 0.5
    barred = set(kept_out)
    for target in targets:
        for chain, entities in islice(graph.paths(target.subject, target.object), _PATHS):
            barred.update(step.fact(*entities[at : at + 2]) for at, step in enumerate(chain))

    def draw(positions: Sequence[int] | np.ndarray, most: int) -> list[Fact]:
        shuffled = random.permutation(np.asarray(positions, dtype=np.intp))
        return list(islice((fact for fact in graph.facts(shuffled[eligible[shuffled]]) if fact not in barred), most))

    chosen: dict[Fact, None] = {}
    for target in targets:
        near, distance = graph.positions_near(target, hops)
        alike = np.isin(near, graph.positions(target.relation))
        kinds = [draw(near[kind], _A_TARGET) for kind in (alike & (distance == 0), distance <= 1, alike, distance > 1)]
        mixed = (fact for row in zip_longest(*kinds) for fact in row if fact and fact not in chosen)
        chosen |= dict.fromkeys(islice(mixed, _A_TARGET))
    chosen |= dict.fromkeys(draw(np.arange(len(graph)), max(0, _LEAST - len(chosen))))
    return list(chosen)
