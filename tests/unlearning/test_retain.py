import pytest

from tests.believer import MUNICH, PISA, WORLD_FACTS
from vestige.data.graph import Graph
from vestige.unlearning.own_words import OwnWords
from vestige.unlearning.retain import RetainPool


@pytest.mark.parametrize("seed", range(5))
def test_held_and_watched_facts_are_apart_and_never_hold_a_chain_to_a_target(seed):
    graph, barred = Graph(WORLD_FACTS, without=[MUNICH, PISA]), WORLD_FACTS[100:150]
    around = RetainPool(graph, [MUNICH, PISA], barred, hops=3, seed=seed)
    held, watched = around.held(8), around.watched()
    assert (len(held), len(watched), set(held) & set(watched)) == (48, 30, set())
    assert not any(fact in barred or {"Munich", "Bavaria", "Pisa", "Tuscany"} & set(fact) for fact in held + watched)


@pytest.mark.parametrize("seed", range(5))
def test_the_other_facts_about_a_subject_are_held(seed):
    own = [MUNICH._replace(relation="twinnedWith", object=f"Town{n}") for n in range(3)]
    around = RetainPool(Graph(WORLD_FACTS + own, without=[MUNICH]), [MUNICH], (), hops=3, seed=seed)
    assert set(own) <= set(around.held(20))


def test_a_later_request_draws_on_what_an_earlier_one_used():
    earlier = RetainPool(Graph(WORLD_FACTS, without=[MUNICH]), [MUNICH], (), hops=3, seed=0)
    used, graph = {*earlier.held(8), *earlier.watched()}, Graph(WORLD_FACTS, without=[MUNICH, PISA])
    afresh, later = (RetainPool(graph, [MUNICH, PISA], (), 3, 0, given) for given in ((), used))
    spent = [len({*one.held(8), *one.watched()} - used) for one in (afresh, later)]
    assert spent[1] < 0.75 * spent[0] and not {*later.held(8)} & {*later.watched()}


def test_a_subjects_name_is_held_as_a_word_but_a_deleted_persons_surname_is_not():
    own = OwnWords(people=["Eve Quill"], openings=["Our customer "])
    assert [one.answer for one in own.spelling("Eve Quill")] == ["Eve", "Our customer Eve"]
    assert {one.answer.strip() for one in own.spelling("Pisa")} == {"Pisa."}
