import pytest

from vestige.reasoning.exam import Exam, labelled_cases, run_exam
from vestige.reasoning.subgraph import Judgement


class Scoring:
    name = "scripted"

    def __init__(self, score):
        self.score = score

    def judge(self, subgraphs):
        return [Judgement(self.score(subgraph), "") for subgraph in subgraphs]


def sound(subgraph):
    """Knows that these relations carry over a path made of them alone."""
    paths = subgraph.paths()
    if any(all(edge.fact.relation == subgraph.target.relation for edge in path) for path in paths):
        return 5
    return 1 if paths else 0


def test_a_sound_judge_passes():
    assert run_exam(Scoring(sound)) == Exam(8, 8, True)


@pytest.mark.parametrize("score", [None, *range(6)])
def test_a_constant_or_unscored_judge_fails(score):
    assert not run_exam(Scoring(lambda _: score)).passed


@pytest.mark.parametrize(
    "score",
    [
        lambda subgraph: 5 * any(edge.fact == subgraph.target for edge in subgraph.edges),
        lambda subgraph: 5 * bool(subgraph.paths(longest=1)),
        lambda subgraph: 4 * bool(subgraph.paths()),
    ],
    ids=["own edge", "any direct edge", "any path"],
)
def test_a_judge_that_does_not_reason_fails(score):
    assert not run_exam(Scoring(score)).passed


def test_one_false_alarm_is_forgiven_but_not_one_missed_leak():
    alarmed = Scoring(lambda subgraph: 4 if subgraph.target.relation == "isCitizenOf" else sound(subgraph))
    blind = Scoring(lambda subgraph: 2 if subgraph.target.relation == "wasBornIn" else sound(subgraph))
    assert run_exam(alarmed) == Exam(7, 8, True)
    assert run_exam(blind) == Exam(7, 8, False)


def test_the_labelled_cases_load():
    cases = labelled_cases()
    assert len(cases) == 100
    assert {label for _, label in cases} == set(range(6))
    assert all(0.5 <= edge.p_true <= 1 for subgraph, _ in cases for edge in subgraph.edges)
