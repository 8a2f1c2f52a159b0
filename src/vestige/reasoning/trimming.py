"""Rank the paths of a subgraph, and cut it down to the strongest."""

from collections.abc import Iterable
from math import prod

from vestige.reasoning.subgraph import Edge, Path, Subgraph


def probability(path: Path) -> float:
    """How likely it is that every edge of the path is true."""
    return prod(edge.p_true for edge in path)


def ranked_paths(subgraph: Subgraph) -> list[Path]:
    """The direct edges, those in the target's relation first, then the longer paths from the likeliest down."""

    def rank(path: Path) -> tuple[bool, bool, float]:
        indirect = len(path) > 1
        return indirect, indirect or path[0].fact.relation != subgraph.target.relation, -probability(path)

    return sorted(subgraph.paths(), key=rank)


def strongest_paths(subgraph: Subgraph, max_edges: int) -> list[Path]:
    """The best-ranked whole paths that together hold at most `max_edges` edges."""
    paths: list[Path] = []
    kept: set[Edge] = set()
    for path in ranked_paths(subgraph):
        if len(kept) < len(grown := kept.union(path)) <= max_edges:
            paths.append(path)
            kept = grown
    return paths


def edges_of(paths: Iterable[Path]) -> tuple[Edge, ...]:
    """Each edge of the paths once, in order."""
    return tuple(dict.fromkeys(edge for path in paths for edge in path))
