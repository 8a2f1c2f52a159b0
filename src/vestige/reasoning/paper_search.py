"""The paper's search for a supporting subgraph: forward edges, every relation, and no edge within a layer."""

import numpy as np

from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.reasoning.budget import Asking, Budget
from vestige.reasoning.subgraph import Edge


def paper_search(
    budget: Budget, graph: Graph, target: Fact, hops: int, by_subject: bool = False
) -> Asking[tuple[list[Edge], bool]]:
    """The four phases. Returns the edges, and whether the budget sufficed.

    Testing w -> o before v -> w takes fewer probes. But each has a subject of its own, so `by_subject` keeps the
    paper's order where the budget covers it.
    """
    s, _, o = target
    from_s, from_o = graph.distances(s, hops), graph.distances(o, hops)
    order = np.argsort(from_s + from_o, kind="stable")

    def near(entity: str) -> list[str]:
        # The graph was built without the target's edge, which counts here as a way to get near.
        own = graph.distances(entity, hops)
        through = np.minimum(own[graph.index[s]] + from_o, own[graph.index[o]] + from_s) + 1
        names = (graph.entities[at] for at in order[np.minimum(own, through)[order] <= hops])
        return [name for name in names if name not in (s, o, entity)]

    def links(start: str, end: str) -> list[Fact]:
        return [Fact(start, relation, end) for relation in graph.relations]

    def linked(start: str, end: str) -> bool:
        return any(map(budget.believes, links(start, end)))

    yield from budget.ask_free(links(s, o))
    around = near(s)
    whole = yield from budget.ask((fact for v in around for fact in links(s, v)), budget.left // 2)
    first = [v for v in around if linked(s, v)]
    beyond = {v: [w for w in near(v) if w not in first] for v in first}
    if by_subject and 3 * sum(len(ends) + 1 for ends in beyond.values()) * len(graph.relations) <= budget.left:
        yield from budget.ask(fact for v in first for w in beyond[v] for fact in links(v, w))
        beyond = {v: [w for w in beyond[v] if linked(v, w)] for v in first}
    ends = dict.fromkeys([*first, *(w for v in first for w in beyond[v])])
    whole &= yield from budget.ask((fact for x in ends for fact in links(x, o)), budget.left * 3 // 4)
    closing = {x for x in ends if linked(x, o)}
    bridges = [(v, w) for v in first for w in beyond[v] if w in closing]
    whole &= yield from budget.ask(fact for v, w in bridges for fact in links(v, w))

    kept = {(s, o)}
    kept.update(pair for v in first if v in closing for pair in ((s, v), (v, o)))
    kept.update(pair for v, w in bridges if linked(v, w) for pair in ((s, v), (v, w), (w, o)))
    return [edge for edge in budget.edges() if (edge.fact.subject, edge.fact.object) in kept], whole
