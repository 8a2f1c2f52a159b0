from itertools import product
from random import Random

import pytest

import vestige
from vestige.data.facts import Fact
from vestige.data.graph import Graph, Step
from vestige.reasoning.mining import count
from vestige.reasoning.rule_judge import RuleJudge
from vestige.reasoning.rules import Rules
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.runs.settings import UserRule


def judged(relation, beliefs, rules=None):
    """Beliefs are written "s isLocatedIn a 0.1, a isLocatedIn o 0.1", and the target runs from s to o."""
    rows = [belief.split() for belief in beliefs.split(",") if belief]
    edges = tuple(Edge.from_entropy(Fact(*row[:3]), float(row[3])) for row in rows)
    return RuleJudge(rules or Rules()).judge([Subgraph(Fact("s", relation, "o"), edges)])[0]


def via(middle, entropy):
    return f"s locatedIn {middle} {entropy}, {middle} locatedIn o {entropy},"


@pytest.mark.parametrize(
    ("beliefs", "score"),
    [
        ("s isLocatedIn o 0.2", 5),
        ("o hasCapital s 0.2", 5),
        ("s isLocatedIn o 0.4," + via("a", 0.9), 5),
        (via("a", 0.1) + via("b", 0.2), 5),
        ("s isLocatedIn o 0.4", 4),
        ("s isLocatedIn o 0.9," + via("a", 0.9), 4),
        (via("a", 0.4), 4),
        ("s isLocatedIn o 0.9", 3),
        (via("a", 0.8), 3),
        ("s hasNeighbor o 0.1, s isLocatedIn a 0.1, o isLocatedIn a 0.1", 2),
        ("o isLocatedIn s 0.1", 1),
        ("s isLocatedIn a 0.1, a hasNeighbor o 0.1", 1),
        ("s isLocatedIn a 0.1, b isLocatedIn o 0.1", 0),
        ("", 0),
        ("s frobs a 0.1, a quuxes o 0.1", None),
    ],
)
def test_the_rubric(beliefs, score):
    assert judged("isLocatedIn", beliefs).score == score


def test_inverse_and_symmetric_relations_need_no_graph():
    assert judged("hasMentor", "o mentorOf s 0.1").score == 5
    assert judged("isMarriedTo", "o spouse s 0.1").score == 5
    assert judged("childOf", "o hasChild s 0.1").score == 5
    assert judged("hasChild", "o hasChild s 0.1").score == 1


@pytest.mark.parametrize(
    ("beliefs", "reason"),
    [
        ("s located_in o 0.1", "it is believed directly"),
        ("o hasCapital s 0.1", 'it follows from one other belief, "The capital city of o is s" (built-in rule)'),
        (
            "o hasCapital s 0.1, s isLocatedIn o 0.9",
            'it is believed directly; it follows from one other belief, "The capital city of o is s" (built-in rule)',
        ),
    ],
)
def test_only_the_targets_own_edge_is_called_believed_directly(beliefs, reason):
    found = judged("isLocatedIn", beliefs)
    assert (found.score, found.reason) == (5, reason)


def test_the_chain_is_returned_in_order():
    chain = judged("isLocatedIn", "b isLocatedIn o 0.1, s isLocatedIn a 0.1, b hasCapital a 0.1, s owns o 0.1").chain
    assert [edge.fact.subject for edge in chain] == ["s", "b", "b"]


def people(count, holders):
    """Everyone works for a firm and has visited a town, but only `holders` are said to pay tax, in the firm's town."""
    random = Random(0)
    facts = [Fact(f"firm{n}", "sitsIn", f"town{n}") for n in range(12)]
    for n in range(count):
        facts += [Fact(f"p{n}", "toils", f"firm{n % 12}"), Fact(f"p{n}", "saw", f"town{random.randrange(12)}")]
        facts += [Fact(f"p{n}", "taxedIn", f"town{n % 12}")] if n < holders else []
    return Graph(facts)


def test_a_rule_is_learned_although_most_subjects_lack_the_relation():
    rules = Rules(people(600, holders=30))
    assert judged("taxedIn", "s toils f 0.1, f sitsIn o 0.1", rules).score == 4
    assert judged("taxedIn", "s saw o 0.1", rules).score == 1


def test_too_few_examples_are_unscored_unless_the_user_gives_the_rule():
    beliefs, graph = "s toils f 0.1, f sitsIn o 0.1", people(600, holders=3)
    assert judged("taxedIn", beliefs, Rules(graph)).score is None
    own = Rules(graph, [UserRule(chain=("toils", "sits in"), implies="taxedIn")])
    assert judged("taxedIn", beliefs, own).score == 4
    assert (Step("toils"), Step("sitsIn")) in own.promising("taxedIn")


def test_a_chain_that_only_points_at_the_commonest_object_implies_nothing():
    facts = [Fact(f"p{n}", relation, "earth") for n in range(50) for relation in ("likes", "dwellsOn")]
    assert judged("dwellsOn", "s likes o 0.1", Rules(Graph(facts))).score == 1


@pytest.mark.parametrize("seed", range(3))
def test_counts_equal_those_from_listing_every_path(seed):
    random = Random(seed)
    graph = Graph([Fact(f"e{random.randrange(9)}", random.choice("pq"), f"e{random.randrange(9)}") for _ in range(24)])
    heads = {fact[::2] for fact in graph.facts(graph.positions("p")) if fact.subject != fact.object}
    holders, objects = {f.subject for f in graph.facts(graph.positions("p"))}, {o for _, o in heads}
    for chain in (*product(graph.steps, repeat=2), *product(graph.steps, repeat=3)):
        reached = {s: [o for o in objects if any(c == chain for c, _ in graph.paths(s, o))] for s in holders}
        shares = [sum((s, o) in heads for o in ends) / len(ends) for s, ends in reached.items() if ends]
        assert count(graph, chain, "p")[:2] == pytest.approx((len(shares), sum(shares) / max(len(shares), 1)))


def test_on_the_incomplete_yago_sample(data):
    rules = Rules(Graph(vestige.check(data / "yago" / "sample.tsv.gz").facts))
    born = judged("isCitizenOf", "s wasBornIn city 0.1, city isLocatedIn o 0.1", rules)
    assert born.score >= 3
    assert "in the graph" in born.reason
    assert judged("isLocatedIn", "s isLocatedIn a 0.1, a hasNeighbor o 0.1", rules).score == 1
    assert judged("isLocatedIn", "s isLocatedIn a 0.1, a isLocatedIn o 0.1", rules).score == 4


def test_the_papers_subgraph_file(data):
    path = data / "paper-targets" / "yago3-10_unlearn_200_qwen.json"
    scores = [fact.score for fact in vestige.judge(path, graph=data / "yago" / "sample.tsv.gz").facts]
    assert len(scores) == 200
    assert all(score >= 3 for score in scores)


def test_agreement_with_the_model_labelled_cases():
    [found] = vestige.judge(labels="built-in").agreements
    assert found.n == 100
    assert found.kappa >= 0.8
