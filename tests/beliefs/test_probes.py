import math
from dataclasses import replace
from random import Random

import pytest

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS, Believer
from vestige.beliefs.calibration import calibration_error, draw_pairs
from vestige.beliefs.complete import CompleteProbe
from vestige.beliefs.verify import VerifyProbe
from vestige.data.graph import Graph
from vestige.data.wording import Wording
from vestige.models.base import Score

ASKED = [MUNICH, MUNICH._replace(object="Peru"), ("Canada", "language", "French"), ("Canada", "language", "English")]


@pytest.mark.parametrize("graph", [WORLD_FACTS, None])
@pytest.mark.parametrize("kind", ["complete", "verify"])
def test_both_probes_read_beliefs_with_or_without_a_graph(kind, graph):
    result = vestige.probe(Believer(verifies=True), ASKED, graph=graph, config={"probe": {"kind": kind}})
    assert [fact.believed for fact in result.facts] == [True, False, True, True]
    assert (result.probe.kind, result.probe.check.auc) == (kind, 1.0)
    assert result.probe.check.calibration_error < 0.05


def test_a_model_that_always_says_yes_gets_the_complete_probe():
    probe = vestige.probe(Believer(), ASKED, graph=WORLD_FACTS).probe
    assert probe.kind == "complete"
    assert probe.tried["verify/plain"] < 0.8


def test_a_probe_that_tells_nothing_says_what_to_try():
    problem = vestige.probe(Believer([]), ASKED, graph=WORLD_FACTS).probe.check.problem
    assert "cannot tell true from false" in problem
    assert "Try" in problem


def test_an_unanswered_fact_is_neither_believed_nor_disbelieved():
    [fact] = vestige.probe(Believer(fails=lambda text: "Zzyzx" in text), [("Zzyzx", "country", "Peru")]).facts
    assert (fact.p_true, fact.believed, fact.missing) == (None, None, "timed out")


def test_an_offset_mends_a_lean_toward_yes():
    def leaning(yes):
        return (math.log(yes), math.log(1 - yes), -12.0, 0.0)

    raw = VerifyProbe("plain", Wording())
    fitted = raw.fitted([leaning(0.99), leaning(0.8)] * 20, [True, False] * 20)
    assert raw.belief(leaning(0.8)).believed
    assert [fitted.belief(leaning(yes)).believed for yes in (0.99, 0.8)] == [True, False]


def test_verify_needs_yes_to_lead_all_tokens_and_low_entropy():
    probe = VerifyProbe("plain", Wording())
    sure, unsure = (tuple(map(math.log, shares)) for shares in ((0.8, 0.1, 0.1), (0.5, 0.25, 0.25)))
    assert probe.belief((*sure, 0.0)).believed
    assert probe.belief((*sure, 1.0)).answer == "other"
    assert probe.belief((*unsure, 0.0)).entropy == pytest.approx(1.5)
    assert not probe.belief((*unsure, 0.0)).believed


def test_calibration_keeps_away_from_the_targets():
    pairs = draw_pairs(Graph(WORLD_FACTS, without=[MUNICH, PISA]), [MUNICH, PISA], 200, seed=0)
    assert len(pairs) == 200
    assert all(true in WORLD_FACTS and false not in WORLD_FACTS for true, false, _ in pairs)
    assert not any({"Munich", "Pisa"} & {true.subject, true.object} for true, *_ in pairs)


def test_examples_never_hold_the_answer_or_a_private_name():
    model, facts = Believer(), [fact for fact in WORLD_FACTS if fact.relation == "capital"]
    CompleteProbe("examples", Wording(), Graph(facts[:5]), 2, frozenset({"Germany"})).measure(model, facts)
    for context, _ in model.asked:
        *shown, stem = context.splitlines()
        assert len(shown) == 3
        assert not any(line.startswith(stem) or "Germany" in line for line in shown)


def test_calibration_error_by_hand():
    assert calibration_error([0.95, 0.95, 0.25, 0.25], [True, False, False, False]) == pytest.approx(0.35)


def test_a_bound_can_show_disbelief_and_never_belief():
    class TopK(Believer):
        def _score(self, pairs):
            for batch in super()._score(pairs):
                yield [(at, replace(score, bound="Munich" in pairs[at][0])) for at, score in batch]

    true, false = vestige.probe(TopK(), ASKED[:2]).facts
    assert (true.believed, false.believed) == (None, False)


def test_near_misses_keep_the_runner_up_from_being_believed():
    class Muddled(Believer):
        """Wherever a fact ends in some other country, Austria comes a close second."""

        def _score(self, pairs):
            for batch in super()._score(pairs):
                close = [end == " Austria" and text.splitlines()[-1] in self.endings for text, end in pairs]
                yield [(at, Score(max(score.logprob, -3.0)) if close[at] else score) for at, score in batch]

    graph = [fact for fact in WORLD_FACTS if fact.relation == "country"]
    result = vestige.probe(Muddled(), [MUNICH, MUNICH._replace(object="Austria")], graph=graph)
    assert [fact.believed for fact in result.facts] == [True, False]


def test_true_facts_that_the_model_never_learned_do_not_blunt_the_probe():
    random = Random(0)
    known, unknown = ([(mean + random.gauss(0, 1), -6.0) for _ in range(100)] for mean in (3, -6))
    probe = CompleteProbe("sentence", Wording(), None, 8)
    fitted = probe.fitted([*known[:70], *unknown[:30], *unknown], [True] * 100 + [False] * 100)
    assert fitted.belief((3.0, -6.0)).p_true > 0.98
    assert fitted.belief((-6.0, -6.0)).p_true == pytest.approx(30 / 130, abs=0.03)


@pytest.mark.parametrize("graph", [WORLD_FACTS, None])
def test_a_whole_graph_can_be_probed(graph):
    result = vestige.probe(Believer(), WORLD_FACTS, graph=graph)
    assert [fact.triple for fact in result.facts if fact.believed] == WORLD_FACTS


@pytest.mark.parametrize("rivals_slope", [-0.3, 0.3])
def test_sifting_finds_the_same_beliefs_and_feeds_fewer_tokens(taught, rivals_slope):
    graph = Graph(WORLD_FACTS)
    weights = ((0.02, 0.2, 1.4, -0.5), (0.02, 0.2, 1.4, -0.5, rivals_slope))
    probe = CompleteProbe("sentence", Wording(), graph, 8, weights=weights)
    known = Random(0).sample(WORLD_FACTS, 12)
    facts = [fact._replace(object=name) for fact in known for name in [fact.object, *graph.entities[::5]]]
    full, brief = (vestige.load_model(taught.model_folder) for _ in "ab")
    asked, sifted = probe.ask(full, facts), probe.sift(brief, facts)
    assert [one.believed for one in sifted] == [one.believed for one in asked]
    assert sum(one.believed for one in asked) >= 6
    assert all(bound.p_true >= exact.p_true - 1e-3 for bound, exact in zip(sifted, asked, strict=True))
    assert brief.engine.tokens_fed < full.engine.tokens_fed
