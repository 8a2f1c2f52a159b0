"""Counts, in the reference graph, how often a chain of relations leads where another relation does."""

from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vestige.data.graph import Chain, Graph, Ids, Step

_SUBJECTS = 600
_FACTS, _PATHS_PER_FACT, _CHAINS = 200, 200, 60
_MOST_CELLS = 2_000_000


class Counts(NamedTuple):
    """How often, in the graph, a chain leads to the same entity as a relation."""

    subjects: int = 0
    """Subjects that have the relation, and from which the chain reaches something that could be its object."""
    confidence: float = 0.0
    """The share of what the chain reaches that is the subject's object, averaged over those subjects."""
    chance: float = 0.0
    """The confidence to expect from how common those objects are."""


def count(graph: Graph, chain: Chain, relation: str) -> Counts:
    """Only subjects that have the relation count, because a graph's silence about the others means nothing."""
    holders = graph.ends(Step(relation, backwards=True))
    if not len(holders):
        return Counts()
    head = graph.matrix(Step(relation))
    frequency = np.asarray(head.sum(axis=0)) / len(holders)
    opened = holders[np.diff(graph.matrix(chain[0]).indptr)[holders] > 0]
    subjects, walks = _walks(graph, chain, np.random.default_rng(0).permutation(opened)[:_SUBJECTS])
    walks.data = ((walks.data > 0) & (frequency[walks.indices] > 0)).astype(float)
    reached = walks.sum(axis=1)
    counted = reached > 0
    if not counted.any():
        return Counts()
    hits, expected = walks.multiply(head[subjects]).sum(axis=1), walks @ frequency
    return Counts(
        int(counted.sum()), *(float(np.mean(total[counted] / reached[counted])) for total in (hits, expected))
    )


def frequent_chains(graph: Graph, relation: str) -> list[Chain]:
    """The chains that most often run beside a fact of the relation."""
    positions = graph.positions(relation)
    seen: Counter[Chain] = Counter()
    for fact in graph.facts(positions[:: max(1, len(positions) // _FACTS)]):
        paths = islice(graph.paths(fact.subject, fact.object), _PATHS_PER_FACT)
        seen.update(dict.fromkeys((chain for chain, _ in paths), 1))
    del seen[Step(relation),]
    return [chain for chain, _ in seen.most_common(_CHAINS)]


def _walks(graph: Graph, chain: Chain, subjects: Ids) -> tuple[Ids, csr_array]:
    """How many paths lead from each subject to each entity, without those that visit an entity twice."""
    matrices = [graph.matrix(step) for step in chain]
    walks = matrices[0][subjects]
    for matrix in matrices[1:]:
        # Behind a hub, each subject reaches much of the graph. Fewer subjects then keep the memory bounded.
        cells = np.minimum((walks > 0) @ np.diff(matrix.indptr), matrix.shape[1]).cumsum()
        subjects = subjects[: max(20, int(np.searchsorted(cells, _MOST_CELLS)))]
        walks = walks[: len(subjects)] @ matrix
        walks.data[walks.indices == np.repeat(subjects, np.diff(walks.indptr))] = 0
    if len(chain) == 3:
        # Take out s -> o -> w -> o, which would let a fact vouch for itself. Those with w = s are out already.
        first, returning = matrices[0][subjects], matrices[1].multiply(graph.matrix(chain[2].reverse)).tocsr()
        through_subject = first.multiply(graph.matrix(chain[1].reverse)[subjects]).multiply(matrices[2][subjects])
        walks = walks - first.multiply(np.asarray(returning.sum(axis=1))[None]) + through_subject
    return subjects, walks.tocsr()
