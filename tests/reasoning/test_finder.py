"""Which subgraphs need no rule from the model's beliefs."""

import pytest

from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.reasoning.finder import Finder
from vestige.reasoning.rules import Rules
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.runs.settings import Settings, UserRule

TARGET = Fact("Ada Quill", "paysTaxIn", "Pisa")
RULED = Fact("Ada Quill", "rents", "Flat 3"), Fact("Flat 3", "standsIn", "Pisa")
UNRULED = Fact("Ada Quill", "banksWith", "Quill Bank"), Fact("Quill Bank", "standsIn", "Pisa")


@pytest.mark.parametrize(
    ("facts", "p_true", "is_proven"),
    [
        ((TARGET, *RULED), 0.99, True),
        ((TARGET, *RULED, *UNRULED), 0.99, True),
        ((TARGET, *RULED), 0.7, False),
        ((TARGET, *UNRULED), 0.99, False),
        (RULED, 0.99, False),
    ],
    ids=["both", "and an open rule", "faint", "only an open rule", "a score under the top"],
)
def test_a_subgraph_is_proven_only_by_the_top_score_and_a_strong_chain_with_a_settled_rule(facts, p_true, is_proven):
    rules = Rules(own=[UserRule(chain=["rents", "standsIn"], implies="paysTaxIn", confidence=1.0)])
    finder = Finder(None, None, [TARGET], [], rules, Wording(), Settings())
    assert finder.is_proven(Subgraph(TARGET, tuple(Edge(fact, 0.05, p_true) for fact in facts))) == is_proven
