from pathlib import Path
from random import Random

import networkx
import pytest

from tests.believer import MUNICH, WORLD_FACTS
from vestige import InputError
from vestige.data.facts import Fact, FactFile
from vestige.data.falsehoods import wrong_objects
from vestige.data.graph import Graph, Step
from vestige.data.targets import Vocabulary, make_targets
from vestige.data.types import Types


@pytest.mark.parametrize("seed", range(5))
def test_paths_and_distances_equal_networkx(seed):
    random = Random(seed)
    facts = {Fact(f"e{random.randrange(14)}", random.choice("pq"), f"e{random.randrange(14)}") for _ in range(26)}
    graph, peer = Graph(list(facts)), networkx.MultiGraph((f.subject, f.object, f, {}) for f in facts)
    start, end = graph.entities[:2]
    ours = [
        tuple(step.fact(*on[at : at + 2]) for at, step in enumerate(chain)) for chain, on in graph.paths(start, end)
    ]
    theirs = [tuple(key for *_, key in path) for path in networkx.all_simple_edge_paths(peer, start, end, 3)]
    assert sorted(ours) == sorted(theirs)
    near = {name: hops for name, hops in zip(graph.entities, graph.distances(start, 2), strict=True) if hops <= 2}
    assert near == networkx.single_source_shortest_path_length(peer, start, 2)


def test_targets_are_left_out_in_both_directions_and_repeats_count_once():
    wed = Fact("Ann", "spouse", "Bo")
    graph = Graph([wed, Fact("Bo", "spouse", "Ann"), MUNICH, MUNICH], without=[wed, Fact("Cy", "knows", "Bo")])
    assert list(graph.facts()) == [MUNICH]
    assert wed not in graph
    assert "Cy" in graph.index


def test_types_keep_a_city_out_of_a_countrys_place():
    graph = Graph(WORLD_FACTS)
    fits = Types(graph).fitting(Step("region"))
    assert fits[graph.index["Bavaria"]]
    assert not any(fits[graph.index[name]] for name in ("Germany", "Munich", "Louvre", "euro"))


def test_wrong_objects_are_alike_and_never_implied():
    facts = [Fact("a", "in", "b"), Fact("b", "in", "c"), Fact("x", "in", "y"), Fact("x", "likes", "z")]
    assert wrong_objects(Graph(facts), facts[0], 9, Random(0)) == ["y"]


def test_targets_take_the_graphs_spelling_and_strangers_get_suggestions():
    vocabulary = Vocabulary([Fact("Dover,_Ohio", "isLocatedIn", "Ohio"), *WORLD_FACTS])
    written = [Fact("dover, ohio", "located in", "Ohio"), Fact("Dover _Ohio", "isLocatedIn", "Ohio"), MUNICH]
    targets = make_targets(FactFile(Path("f.csv"), written), vocabulary)
    assert [(t.id, t.fact) for t in targets] == [("t1", ("Dover,_Ohio", "isLocatedIn", "Ohio")), ("t2", MUNICH)]
    assert "'Munchen' is not in the graph (nearest: 'Munich'" in vocabulary.complaint(
        MUNICH._replace(subject="Munchen")
    )


def test_one_id_for_two_facts_is_refused():
    with pytest.raises(InputError, match="the id 'a' names both"):
        make_targets(FactFile(Path("f.csv"), WORLD_FACTS[:2], ids={0: "a", 1: "a"}))
