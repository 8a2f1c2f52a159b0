"""Looks for the chains to cut between rounds of unlearning."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice, starmap
from math import prod
from random import Random

from vestige.beliefs.probe import Belief, Probe
from vestige.beliefs.ranking import Ranking
from vestige.data.facts import Fact
from vestige.data.falsehoods import Strangers
from vestige.models.base import Model
from vestige.reasoning.finder import Finder, Probing
from vestige.reasoning.search import SearchQuery
from vestige.reasoning.subgraph import Path, Subgraph
from vestige.unlearning.cuts import Cutter

_DECOYS, _LEAST_DECOYS, _MOST_DECOYS = 24, 2, 8
"""In all, and for one relation."""


def believed_at_all(probes: Sequence[Probe], model: Model, facts: Sequence[Fact]) -> list[Belief]:
    """What a model believes in one wording, it may doubt in another."""
    rows = zip(*(probe.sift(model, facts) for probe in probes), strict=True)
    return [max(row, key=lambda belief: (belief.believed, belief.p_true or 0.0)) for row in rows]


@dataclass(frozen=True)
class ChainSearch:
    """Finds each fact's subgraph, less the chains that are no more than luck."""

    facts: Sequence[Fact]
    finder: Finder
    cutter: Cutter
    probes: Sequence[Probe]
    """None, where they failed their check. The crawl does without."""
    ranking: Ranking
    names: Sequence[str]
    """From which strangers are mixed."""
    seed: int
    original: Model
    """On which the decoys are tried."""
    _bars: dict[str, float] = field(default_factory=dict)

    def subgraphs(
        self, model: Model, earlier: Mapping[Fact, tuple[Fact, ...]], cut: Collection[Fact] = ()
    ) -> list[Subgraph]:
        """For each fact of `earlier`, which names edges that are probed whatever the budget.

        A chain with a link that only the model vouches for must beat the decoys. A true link is never luck, and nor is
        a wrong one that took the place of one that was `cut`: Munich in Saxony is still in Germany.
        """
        found = self._find(model, list(starmap(SearchQuery, earlier.items())))
        targets, replaced = set(self.facts), {fact[:2] for fact in cut}

        def is_sure(path: Path) -> bool:
            facts = (edge.fact for edge in path)
            return all(fact in targets or fact[:2] in replaced or self.cutter.is_listed(fact) for fact in facts)

        doubtful = {one.target.relation for one in found if not all(map(is_sure, one.paths()))}
        for relation in sorted(doubtful.difference(self._bars)):
            self._bars[relation] = self._luck(relation)

        def firm(subgraph: Subgraph) -> Subgraph:
            bar = self._bars.get(subgraph.target.relation, 0.0)
            paths = (path for path in subgraph.paths() if is_sure(path) or _strength(path) > bar)
            kept = {edge for path in paths for edge in path}
            return Subgraph(subgraph.target, tuple(edge for edge in subgraph.edges if edge in kept))

        kept = list(map(firm, found))
        self.finder.learn_rules(model, kept, self._probing(model))
        return kept

    def _find(self, model: Model, queries: Sequence[SearchQuery]) -> list[Subgraph]:
        return [one.subgraph for one in self.finder.find(model, queries, self._probing(model))]

    def _probing(self, model: Model) -> Probing | None:
        return partial(believed_at_all, self.probes, model) if self.probes else None

    def _luck(self, relation: str) -> float:
        """The strongest chain to a stranger with a target's value, or to a target's subject with a wrong one."""
        random, queries = Random(f"luck {self.seed} {relation}"), []
        strangers, relations = Strangers(self.names, random), {fact.relation for fact in self.facts}
        count = min(max(_DECOYS // len(relations), _LEAST_DECOYS), _MOST_DECOYS)
        for at, fact in enumerate(islice(cycle(fact for fact in self.facts if fact.relation == relation), count)):
            wrong = [fact._replace(object=one) for one in self.ranking.wrong_values(fact, at % 2, random)]
            queries.append(SearchQuery(wrong[0]) if wrong else SearchQuery(fact, (), strangers.like(fact.subject)))
        found = self._find(self.original, queries)
        chains = (path for one in found for path in one.paths() if [edge.fact for edge in path] != [one.target])
        return max(map(_strength, chains), default=0.0)


def _strength(path: Path) -> float:
    return prod(edge.p_true for edge in path)
