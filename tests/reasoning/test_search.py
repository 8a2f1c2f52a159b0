from random import Random

import networkx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.believer import MUNICH, PISA, WORLD_FACTS, without
from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.reasoning.rules import Rules
from vestige.reasoning.search import Searcher, SearchQuery
from vestige.runs.settings import SearchSettings

CHAIN = {Fact("Munich", "region", "Bavaria"), Fact("Bavaria", "country", "Germany")}


def search(facts, believed, queries, log=None, by_subject=False, **settings):
    def ask(asked):
        if log is not None:
            log.extend(asked)
        return [Belief("yes", 0.9, 0.47, True) if fact in believed else Belief("no", 0.1, 0.47) for fact in asked]

    graph = Graph(facts, without=[query.fact for query in queries])
    return Searcher(graph, Rules(graph), SearchSettings(**settings)).search(queries, ask, by_subject)


def edges(found):
    return {edge.fact for edge in found.subgraph.edges}


def four_phases(facts, believed, target, hops):
    """The paper's method, written out plainly. Returns the subgraph and the number of probes."""
    s, _, o = target
    links, relations, asked = networkx.Graph((f.subject, f.object) for f in facts), {f.relation for f in facts}, set()

    def near(entity):
        return set(networkx.single_source_shortest_path_length(links, entity, hops)) - {entity}

    def probe(pairs):
        tried = {Fact(head, relation, tail) for head, tail in pairs for relation in relations}
        asked.update(tried)
        return tried & believed

    first = probe((s, v) for v in near(s) - {o})
    n1 = {fact.object for fact in first}
    second = probe((v, w) for v in n1 for w in near(v) - n1 - {s, o})
    kept = probe((x, o) for x in {s, *n1, *(fact.object for fact in second)})
    kept |= {fact for fact in second if fact.object in {edge.subject for edge in kept}}
    kept |= {fact for fact in first if fact.object in {edge.subject for edge in kept}}
    return kept, len(asked)


def test_the_papers_variant_with_no_budget_equals_the_plain_four_phases():
    sizes, ours, plain = [], 0, 0
    for seed in range(40):
        random, names = Random(seed), [f"e{number}" for number in range(24)]
        every = [Fact(s, r, o) for s in names for r in "pqr" for o in names if s != o]
        facts, believed, hops = random.sample(every, 34), set(random.sample(every, 110)), 2 + seed % 2
        expected, probes = four_phases(facts, believed, facts[0], hops)
        [found] = search(facts, believed, [SearchQuery(facts[0])], variant="paper", budget=0, hops=hops)
        assert edges(found) == expected
        assert found.coverage.all_candidates_tried
        [in_order] = search(
            facts, believed, [SearchQuery(facts[0])], by_subject=True, variant="paper", budget=0, hops=hops
        )
        assert edges(in_order) == expected
        sizes.append(len(expected))
        ours, plain = ours + found.coverage.probes, plain + probes
    assert sum(size >= 3 for size in sizes) > 15
    assert ours < plain


def test_a_chain_is_found_where_the_graph_lacks_all_its_facts():
    [found] = search(without(*CHAIN), CHAIN, [SearchQuery(MUNICH)])
    assert edges(found) == CHAIN


def test_edges_are_followed_backwards():
    target, capital = Fact("Paris", "country", "France"), Fact("France", "capital", "Paris")
    assert edges(search(WORLD_FACTS, {capital}, [SearchQuery(target)])[0]) == {capital}


def test_a_stray_belief_does_not_hide_a_longer_chain():
    chain = [Fact("s", "in", "a"), Fact("a", "in", "b"), Fact("b", "in", "o")]
    facts = [Fact("s", "in", "x"), *(Fact(f"n{i}", "in", name) for i, name in enumerate("abo")), Fact("x", "in", "n0")]
    facts += [Fact("a", "in", "x"), Fact("b", "in", "x"), Fact("s", "near", "b")]
    [found] = search(facts, {*chain, Fact("s", "near", "b")}, [SearchQuery(Fact("s", "in", "o"))])
    assert set(chain) <= edges(found)


def test_targets_share_probes_and_do_not_change_each_others_results():
    log, queries = [], [SearchQuery(MUNICH), SearchQuery(Fact("Nuremberg", "country", "Germany")), SearchQuery(PISA)]
    together = search(WORLD_FACTS, set(WORLD_FACTS), queries, log, budget=150)
    assert len(log) == len(set(log)) < sum(found.coverage.probes for found in together)
    assert search(WORLD_FACTS[::-1], set(WORLD_FACTS), queries[::-1], budget=150) == together[::-1]


@pytest.mark.parametrize("variant", ["vestige", "paper"])
def test_a_hub_cannot_break_the_budget_and_the_short_chain_is_still_found(variant):
    crowd = [Fact(f"p{n}", relation, o) for n in range(5000) for relation, o in (("gender", "male"), ("citizen", "o"))]
    chain = {Fact("s", "born", "town"), Fact("town", "in", "o")}
    facts = [*crowd, *chain, Fact("s", "gender", "male")]
    [found] = search(facts, set(facts), [SearchQuery(Fact("s", "citizen", "o"))], budget=50, variant=variant)
    assert chain <= edges(found)
    assert found.coverage.probes < 60
    assert not found.coverage.all_candidates_tried
    assert not found.coverage.all_graph_paths_tried


def test_the_earlier_subgraph_is_probed_whatever_the_budget():
    assert edges(search(WORLD_FACTS, CHAIN, [SearchQuery(MUNICH)], budget=1)[0]) == set()
    assert edges(search(WORLD_FACTS, CHAIN, [SearchQuery(MUNICH, earlier=tuple(CHAIN))], budget=1)[0]) == CHAIN


def test_a_stand_in_is_asked_about_in_the_subjects_place():
    log = []
    [found] = search(WORLD_FACTS, set(WORLD_FACTS), [SearchQuery(MUNICH, stand_in="Zorvath")], log)
    assert Fact("Zorvath", "region", "Bavaria") in log
    assert not any("Munich" in fact for fact in log)
    assert found.subgraph.edges == ()


EDGES = st.builds(Fact, *(st.sampled_from(names) for names in ("abcdef", "pq", "abcdef"))).filter(
    lambda f: f[0] != f[2]
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(EDGES, min_size=4, max_size=20, unique=True), st.sets(EDGES, max_size=20))
def test_with_no_budget_it_finds_each_believed_path_of_the_graph_and_nothing_unbelieved(facts, strays):
    target, believed = facts[0], {*facts[1::2], *facts[2::4], *strays}
    graph = Graph(facts, without=[target])
    assume({target.subject, target.object} <= set(graph.entities))
    [found] = search(facts, believed, [SearchQuery(target)], budget=0)
    links = networkx.MultiGraph()
    links.add_nodes_from("abcdef")
    links.add_edges_from((fact.subject, fact.object, fact, {}) for fact in facts[1:] if fact in believed)
    paths = networkx.all_simple_edge_paths(links, target.subject, target.object, 3)
    assert {fact for path in paths for *_, fact in path} <= edges(found) <= believed
