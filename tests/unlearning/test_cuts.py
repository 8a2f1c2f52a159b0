from itertools import combinations
from random import Random

import pytest

from vestige.data.facts import Fact
from vestige.reasoning.rule_judge import RuleJudge
from vestige.reasoning.rules import Rules
from vestige.reasoning.subgraph import Edge, Judgement, Subgraph
from vestige.unlearning.cuts import Cutter, cheapest_cut

BAVARIA = Fact("Bavaria", "located in", "Germany")
TRIP = (Fact("Munich", "borders", "Austria"), Fact("Austria", "borders", "Germany"))


def target(city):
    return Fact(city, "located in", "Germany")


def in_bavaria(city):
    return Fact(city, "located in", "Bavaria")


def cut(*cities, protected=(), judge=None, more=()):
    subgraphs = [
        Subgraph(target(city), tuple(Edge(f, 0.1, 0.99) for f in (target(city), in_bavaria(city), BAVARIA, *more)))
        for city in cities
    ]
    rules = RuleJudge(Rules())
    return Cutter(rules, judge or rules, protected.__contains__, lambda _: True).cut(
        subgraphs, set(map(target, cities))
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_cheaper_cut_exists(seed):
    random = Random(seed)
    costs = {Fact(str(n), "r", "o"): random.randint(1, 5) for n in range(9)}
    chains = [random.sample(list(costs), random.randint(1, 3)) for _ in range(8)]
    every = (set(some) for size in range(10) for some in combinations(costs, size))
    least = min(sum(map(costs.get, some)) for some in every if all(some & set(chain) for chain in chains))
    found = set(cheapest_cut(chains, costs))
    assert all(found & set(chain) for chain in chains)
    assert sum(map(costs.get, found)) == least


def test_facts_about_the_subjects_go_before_a_hub_that_they_share():
    cities = ("Augsburg", "Bamberg", "Munich", "Passau")
    assert cut(*cities).facts == list(map(in_bavaria, cities))


def test_a_retained_fact_is_never_cut():
    assert cut("Munich", protected=[in_bavaria("Munich")]).facts == [BAVARIA]


def test_a_chain_that_is_all_retained_is_named_and_nothing_is_given_up_for_it():
    other_way = (Fact("Munich", "located in", "Swabia"), Fact("Swabia", "located in", "Germany"))
    found = cut("Munich", protected=[in_bavaria("Munich"), BAVARIA], more=other_way)
    assert (found.facts, found.blocked) == ([], {target("Munich"): (in_bavaria("Munich"), BAVARIA)})


def test_a_path_that_implies_nothing_is_cut_only_if_the_judge_says_that_it_leaks():
    class Wary:
        def judge(self, subgraphs):
            return [Judgement(4, "any path will do") for _ in subgraphs]

    assert cut("Munich", more=TRIP).facts == [in_bavaria("Munich")]
    assert set(cut("Munich", more=TRIP, judge=Wary()).facts) == {in_bavaria("Munich"), TRIP[0]}
