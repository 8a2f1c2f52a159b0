from vestige.data.facts import Fact
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.reasoning.trimming import edges_of, ranked_paths, strongest_paths


def path(p_true, *entities, relation="in"):
    steps = range(len(entities) - 1)
    return tuple(Edge(Fact(entities[step], relation, entities[step + 1]), 0.5, p_true) for step in steps)


OWN, OTHER = path(0.6, "s", "o"), path(0.9, "s", "o", relation="near")
LONG, SHORT = path(0.99, "s", "a", "b", "o"), path(0.7, "s", "c", "o")
SUBGRAPH = Subgraph(Fact("s", "in", "o"), SHORT + LONG + OTHER + OWN + path(1.0, "s", "dead end"))


def test_direct_edges_rank_first_then_the_likeliest_paths():
    assert ranked_paths(SUBGRAPH) == [OWN, OTHER, LONG, SHORT]


def test_only_whole_paths_are_kept():
    assert edges_of(strongest_paths(SUBGRAPH, 3)) == OWN + OTHER
    assert edges_of(strongest_paths(SUBGRAPH, 4)) == OWN + OTHER + SHORT
    assert edges_of(strongest_paths(SUBGRAPH, 6)) == OWN + OTHER + LONG
