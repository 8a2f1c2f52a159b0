"""A supporting subgraph, its paths, and what a judge says of it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from scipy.optimize import brentq
from scipy.stats import entropy as shannon

from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact
from vestige.data.graph import Chain, Step
from vestige.runs.records import EdgeRecord

VERY_CONFIDENT, CONFIDENT, LESS_CONFIDENT = 0.25, 0.5, 0.75
"""Upper ends of the entropy bands, in bits."""
INFERABLE = 3
"""The lowest score at which a target counts as inferable."""


class Edge(NamedTuple):
    """A believed fact, with the entropy of the belief in bits and the probability that it is true."""

    fact: Fact
    entropy: float
    p_true: float

    @classmethod
    def of(cls, fact: Fact, belief: Belief) -> "Edge":
        return cls(fact, belief.entropy or 0.0, belief.p_true or 0.0)

    @classmethod
    def from_entropy(cls, fact: Fact, entropy: float) -> "Edge":
        """An edge whose probability is not on record: that of a two-way choice with this entropy."""
        if not 0 < entropy < 1:
            return cls(fact, entropy, 1.0 if entropy <= 0 else 0.5)
        return cls(fact, entropy, brentq(lambda p: shannon([p, 1 - p], base=2) - entropy, 0.5, 1.0))


Path = tuple[Edge, ...]
"""Edges in order from the target's subject to its object, each followed in either direction."""


def chain_of(path: Path, start: str) -> Chain:
    steps = []
    for edge in path:
        steps.append(Step(edge.fact.relation, backwards=edge.fact.subject != start))
        start = edge.fact.subject if steps[-1].backwards else edge.fact.object
    return tuple(steps)


@dataclass(frozen=True)
class Subgraph:
    """A target, and the believed facts from which it might be inferred."""

    target: Fact
    edges: tuple[Edge, ...] = ()

    def paths(self, longest: int = 3) -> list[Path]:
        """Every path from subject to object that visits no entity twice, shortest and surest first."""
        links: dict[str, list[tuple[str, Edge]]] = defaultdict(list)
        for edge in self.edges:
            links[edge.fact.subject].append((edge.fact.object, edge))
            links[edge.fact.object].append((edge.fact.subject, edge))

        def walk(seen: tuple[str, ...], path: Path) -> Iterator[Path]:
            for entity, edge in links[seen[-1]]:
                if entity == self.target.object:
                    yield (*path, edge)
                elif entity not in seen and len(path) + 1 < longest:
                    yield from walk((*seen, entity), (*path, edge))

        found = set(walk((self.target.subject,), ()))
        return sorted(found, key=lambda path: (len(path), max(edge.entropy for edge in path), path))


@dataclass(frozen=True)
class Judgement:
    """How far a subgraph gives its target away, from 0 to 5. None is unscored, which is never the same as 0."""

    score: int | None
    reason: str
    chain: Path = ()
    """The strongest path of two or more edges behind the score or, with none, the direct edge."""
    strength: float = 0.0
    """The weight of the evidence other than the target's own edge, from 0 to 1. It is held against decoys."""
    rounds: tuple[int | None, ...] = ()
    """A language model's score in each round."""
    reasoning: tuple[str, ...] = ()
    """A language model's reply in each round."""
    edges_cut: int = 0
    """Edges left out so that the subgraph fitted the judge."""


class Judge(Protocol):
    """Scores subgraphs from 0 to 5, by how far each gives its target away."""

    name: str

    def judge(self, subgraphs: Sequence[Subgraph]) -> list[Judgement]: ...


def edge_records(
    edges: Sequence[Edge], listed: Collection[Fact] | None = None, crawled: Collection[Fact] = ()
) -> list[EdgeRecord]:
    return [
        EdgeRecord.of(
            fact,
            entropy=entropy,
            p_true=p_true,
            in_graph=None if listed is None else fact in listed,
            crawled=fact in crawled,
        )
        for fact, entropy, p_true in edges
    ]
