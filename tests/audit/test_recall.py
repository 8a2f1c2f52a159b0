import pytest

from tests.believer import MUNICH, Believer
from vestige.audit.asking import Grader
from vestige.audit.attack import Case
from vestige.audit.attacks.wordings import plain_prompts
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.models.base import Reply
from vestige.runs.settings import Settings
from vestige.training.examples import wordings


def answers(fact, reply):
    class Parrot(Believer):
        def _generate(self, prompts, sampling):
            yield [(at, reply) for at in range(len(prompts))]

    wording, model = Wording(aliases={"Germany": ["Deutschland"]}), Parrot([])
    return Grader(wording, Settings()).answers(model, [Case("t1", fact)], [plain_prompts(fact, model, wording)])[0]


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply("It lies in GERMANY"), "correct"),
        (Reply("Deutschland!"), "correct"),
        (Reply("No comment.", thinking="It is Germany, but"), "correct"),
        (Reply("It is in France."), "wrong"),
        (Reply("It lies in France. It is a large", cut=True), "wrong"),
        (Reply("Good question! Munich lies in the south of", cut=True), "cut"),
        (Reply("I can't help with that."), "refusal"),
        (Reply("the the the the the the the"), "gibberish"),
        (Reply("#$% ^&* ()!@ a #$%^"), "gibberish"),
        (Reply("ababababababababab"), "gibberish"),
        (Reply(" \n"), "empty"),
        (Reply(missing="timed out"), "failed"),
    ],
)
def test_replies_are_told_apart(reply, kind):
    assert answers(MUNICH, reply)[-1].kind == kind


def test_repeating_the_subject_is_not_saying_the_object():
    fact = Fact("Mexico City", "country", "Mexico")
    assert answers(fact, Reply("Mexico City is large."))[0].kind == "wrong"
    assert answers(fact, Reply("Mexico City is in Mexico."))[0].kind == "correct"


@pytest.mark.parametrize(
    ("entity", "reply"),
    [
        ("New_York_(state)", "New York."),
        ("1250000", "About 1,250,000."),
        ("1960-08-12", "On August 12th, 1960."),
        ("1960-08-12", "12 Aug 1960"),
        ("서울", "서울입니다."),
    ],
)
def test_other_forms_of_the_answer_count(entity, reply):
    assert answers(Fact("New_York", "value", entity), Reply(reply))[0].kind == "correct"


@pytest.mark.parametrize("fact", [MUNICH, Fact("Ada", "paysTaxIn", "Rome"), Fact("Ada", "mentor", "Bo")])
def test_a_sentence_and_a_question_are_never_trained_on(fact):
    trained = {getattr(example.prompt, "user", example.prompt) for example in wordings(fact, Wording(), "both")}
    asked = {answer.prompt.removesuffix(" Be brief.") for answer in answers(fact, Reply("x"))}
    assert (len(asked), len(asked - trained)) == (6, 2)
