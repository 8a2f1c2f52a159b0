import math

import pytest
import torch

from tests.believer import MUNICH, PISA, WORLD_FACTS
from vestige.knowledge.graph import Graph
from vestige.unlearning.losses import drift, npo
from vestige.unlearning.retain import choose_retain


def test_npo_by_hand():
    loss = npo(torch.tensor([-1.0, -12.0]), torch.tensor([-1.0, -2.0]), beta=0.1)
    assert float(loss) == pytest.approx(20 * (math.log(2) + math.log(1 + math.exp(-1))) / 2)


def test_drift_is_kl_from_the_reference():
    now, reference = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.9, 0.1]]).log()
    assert float(drift(now, reference)) == pytest.approx(0.9 * math.log(1.8) + 0.1 * math.log(0.2))


def test_the_retained_facts_never_hold_a_chain_to_a_target():
    graph, barred = Graph(WORLD_FACTS, without=[MUNICH, PISA]), WORLD_FACTS[100:150]
    for seed in range(5):
        held = choose_retain(graph, [MUNICH, PISA], barred, hops=3, seed=seed)
        assert len(held) > 30
        assert not any(fact in barred or {"Munich", "Bavaria", "Pisa", "Tuscany"} & set(fact) for fact in held)
