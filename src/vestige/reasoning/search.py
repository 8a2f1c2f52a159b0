"""Finds the supporting subgraphs of many facts at once, asking the model about each belief a single time."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.data.types import Types
from vestige.reasoning.budget import Asking, Budget
from vestige.reasoning.guided_search import GuidedSearch
from vestige.reasoning.paper_search import paper_search
from vestige.reasoning.rules import Rules
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.runs.records import Coverage
from vestige.runs.settings import SearchSettings

_PATHS_PER_PROBE = 50
_CELLS = 40_000_000


class SearchQuery(NamedTuple):
    """A fact whose supporting subgraph is to be found."""

    fact: Fact
    earlier: tuple[Fact, ...] = ()
    """Edges to probe whatever the budget, so that a spent budget cannot pass for their removal."""
    stand_in: str | None = None
    """A name that the model is asked about in the subject's place, with the subject's surroundings."""

    def spoken(self, fact: Fact) -> Fact:
        if self.stand_in is None:
            return fact
        s, o = (self.stand_in if name == self.fact.subject else name for name in (fact.subject, fact.object))
        return Fact(s, fact.relation, o)


class Found(NamedTuple):
    """The result of one search: the subgraph, and how much was tried."""

    subgraph: Subgraph
    coverage: Coverage
    listed: frozenset[Fact]
    """The subgraph's edges that the graph holds too, and the target."""
    crawled: frozenset[Fact] = frozenset()
    """Those that the model brought up itself."""


class Searcher:
    """Searches a model's beliefs for the paths from a fact's subject to its object."""

    def __init__(self, graph: Graph, rules: Rules, settings: SearchSettings) -> None:
        self._graph, self._rules, self._settings = graph, rules, settings
        self._types = Types(graph)

    def search(
        self, queries: Sequence[SearchQuery], ask: Callable[[Sequence[Fact]], list[Belief]], by_subject: bool = False
    ) -> list[Found]:
        """`by_subject`: facts that share their subject and relation cost little more than one of them."""
        known: dict[Fact, Belief] = {}
        found: dict[int, Found] = {}
        # Each search in progress holds a few numbers for every entity.
        size = max(8, _CELLS // len(self._graph.entities))
        for start in range(0, len(queries), size):
            searches = {at: self._one(queries[at], by_subject) for at in range(start, min(start + size, len(queries)))}
            wanted = {at: [*map(queries[at].spoken, next(search))] for at, search in searches.items()}
            while wanted:
                new = list(dict.fromkeys(fact for facts in wanted.values() for fact in facts if fact not in known))
                known.update(zip(new, ask(new), strict=True))
                # One that asks for nothing waits for the others.
                for at, facts in [one for one in wanted.items() if one[1]] or list(wanted.items()):
                    try:
                        wanted[at] = [*map(queries[at].spoken, searches[at].send([known[fact] for fact in facts]))]
                    except StopIteration as end:
                        found[at] = end.value
                        del wanted[at]
        return [found[at] for at in range(len(queries))]

    def _one(self, query: SearchQuery, by_subject: bool) -> Asking[Found]:
        target, settings = query.fact, self._settings
        budget, as_paper = Budget(settings.budget), settings.variant == "paper"
        yield from budget.ask_free([target, *query.earlier])

        promising = self._rules.promising(target.relation)
        most = settings.budget * _PATHS_PER_PROBE or None
        own = list(islice(self._graph.paths(target.subject, target.object), most))
        listed_all = len(own) != most
        if as_paper:
            own = [(chain, entities) for chain, entities in own if not any(step.backwards for step in chain)]
        own.sort(key=lambda path: -promising.get(path[0], -1))
        settled = yield from budget.walk(
            [[step.fact(*entities[at : at + 2]) for at, step in enumerate(chain)] for chain, entities in own]
        )

        # Walks differ in length. The searches go on in step, so that those with a subject in common share its tokens.
        yield []

        guided = GuidedSearch(budget, self._graph, self._types, self._rules, target, settings.hops)
        if as_paper:
            edges, whole = yield from paper_search(budget, self._graph, target, settings.hops, by_subject)
            rules_tried = whole
            if not whole:
                edges = [*edges, *(edge for edge in budget.edges() if edge.fact in query.earlier)]
        else:
            yield from budget.ask_free(guided.direct())
            rules_tried = yield from guided.follow_rules(promising)
            whole = (yield from guided.follow_types()) and rules_tried
            edges = budget.edges()

        kept = sorted({edge for path in Subgraph(target, tuple(edges)).paths() for edge in path})
        evaded = [Edge(fact, 1.0, 0.5) for fact, belief in budget.asked.items() if belief.is_evasive]
        on_paths = {edge for path in Subgraph(target, (*edges, *evaded)).paths() for edge in path} if evaded else set()
        has_chain = any(promising.get(chain) for chain, _ in own)
        coverage = Coverage(
            probes=len(budget.asked),
            unanswered=sum(belief.missing is not None for belief in budget.asked.values()),
            evaded=len(on_paths.intersection(evaded)),
            graph_paths=len(own),
            graph_paths_tried=settled,
            all_graph_paths_tried=listed_all and settled == len(own),
            graph_has_chain=has_chain,
            graph_lacks_middles=not has_chain and guided.lacks_middles(promising),
            all_rules_tried=rules_tried,
            all_candidates_tried=whole,
        )
        spoken = tuple(edge._replace(fact=query.spoken(edge.fact)) for edge in kept)
        listed = frozenset(edge.fact for edge in kept if edge.fact in self._graph or edge.fact == target)
        return Found(Subgraph(query.spoken(target), spoken), coverage, listed)
