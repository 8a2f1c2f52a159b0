"""Which chains the loop cuts."""

from types import SimpleNamespace

from vestige.data.facts import Fact
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.runs.training import CutFact
from vestige.unlearning.chains import ChainSearch
from vestige.unlearning.rounds import _without_echoes

ADA = Fact("Ada Quill", "country", "Peru")
LIMA, CUSCO, PUNO = (Fact(town, "country", "Peru") for town in ("Lima", "Cusco", "Puno"))


def test_a_link_that_only_the_model_vouches_for_must_beat_the_decoys():
    true, sure, guess = (Fact(ADA.subject, "town", town.subject) for town in (LIMA, CUSCO, PUNO))
    listed = {true, LIMA, CUSCO, PUNO}

    def subgraph(query):
        """It guesses Puno for anybody. The true link is the faintest of all."""
        target = query.spoken(query.fact)
        beliefs = {guess._replace(subject=target.subject): 0.8, LIMA: 1.0, CUSCO: 1.0, PUNO: 1.0}
        beliefs |= {true: 0.6, sure: 0.9} if target == ADA else {}
        return SimpleNamespace(subgraph=Subgraph(target, tuple(Edge(fact, 0.0, p) for fact, p in beliefs.items())))

    rated = []
    finder = SimpleNamespace(
        find=lambda model, queries, probe: list(map(subgraph, queries)),
        learn_rules=lambda model, subgraphs, probe: rated.extend(subgraphs),
    )
    cutter, ranking = SimpleNamespace(is_listed=listed.__contains__), SimpleNamespace(wrong_values=lambda *_: [])
    search = ChainSearch([ADA], finder, cutter, [], ranking, [ADA.subject], 0, None)
    [at_first], [after_a_cut] = (search.subgraphs(None, {ADA: ()}, cut) for cut in ((), [true]))
    assert {edge.fact for edge in at_first.edges} == {true, LIMA, sure, CUSCO}
    assert guess in {edge.fact for edge in after_a_cut.edges}
    assert rated == [at_first, after_a_cut]


def test_a_wrong_belief_that_only_echoes_a_fact_to_be_unlearned_waits():
    def cut(fact, in_graph):
        return CutFact(**fact._asdict(), in_graph=in_graph, targets=["t1"])

    true, stray = cut(Fact("Ada Quill", "town", "Lima"), True), cut(Fact("Ada Quill", "school", "Puno"), False)
    echoes = [cut(Fact("Ada Quill", "employer", value), False) for value in ("Lima", "Peru")]
    assert _without_echoes([true, *echoes, stray], [ADA]) == [true, stray]
