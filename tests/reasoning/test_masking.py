import random

import pytest

from vestige.data.facts import Fact
from vestige.reasoning.masking import mask
from vestige.reasoning.subgraph import Edge, Subgraph


def graph(target, *facts):
    return Subgraph(Fact(*target), tuple(Edge(Fact(*fact), 0.1, 0.99) for fact in facts))


def test_codes_keep_the_shape_even_when_a_name_looks_like_a_code():
    masked = mask(graph(("Ada", "in", "E1"), ("E2", "in", "E1"), ("Ada", "in", "E2")))
    assert masked == graph(("E1", "in", "E2"), ("E1", "in", "E3"), ("E3", "in", "E2"))


def test_names_and_edge_order_leave_no_trace():
    rng = random.Random(0)
    for _ in range(300):
        links = list({(rng.randrange(8), rng.choice("pq"), rng.randrange(8)) for _ in range(rng.randrange(1, 14))})
        results = set()
        for _ in range(3):
            names = [f"name{number}" for number in rng.sample(range(100), 8)]
            rng.shuffle(links)
            results.add(mask(graph((names[0], "p", names[1]), *((names[a], r, names[b]) for a, r, b in links))))
        (masked,) = results
        assert len(set(masked.edges)) == len(links)
        assert mask(masked) == masked


def test_parallel_paths_are_numbered_alike_whatever_their_order():
    facts = [fact for n in range(5) for fact in [("s", "p", f"a{n}"), (f"a{n}", "p", f"b{n}"), (f"b{n}", "p", "o")]]
    shuffled = random.Random(1).sample(facts, len(facts))
    assert mask(graph(("s", "p", "o"), *facts)) == mask(graph(("s", "p", "o"), *shuffled))


@pytest.mark.parametrize(
    ("name", "relation", "expected"),
    [
        ("Oman", "bornInOman", "bornInE2"),
        ("New_York", "mayor of new york", "mayor of E2"),
        ("São Paulo", "livesInSaoPauloSince", "livesInE2Since"),
        ("Munich", "livesinmunich", "livesinE2"),
        ("USA", "hasUSAPassport", "hasE2Passport"),
        ("UK", "UK_resident", "E2_resident"),
        ("1990", "wonIn1990", "wonInE2"),
        ("北京", "住在北京市", "住在E2市"),
        ("Oman", "isWomanOf", "isWomanOf"),
        ("IN", "isLocatedIn", "isLocatedIn"),
        ("17", "P17", "P17"),
        ("?", "knows?", "knows?"),
    ],
)
def test_a_name_inside_a_relation_is_hidden_but_a_chance_likeness_is_not(name, relation, expected):
    fact = ("Ada", relation, name)
    assert mask(graph(fact, fact)) == graph(("E1", expected, "E2"), ("E1", expected, "E2"))


def test_an_entity_whose_edges_are_left_out_is_still_hidden():
    whole = graph(("Ada", "knows", "Bob"), ("Ada", "metInParis", "Bob"), ("Ada", "likes", "Paris"))
    assert mask(whole, whole.edges[:1]) == graph(("E1", "knows", "E2"), ("E1", "metInX", "E2"))
