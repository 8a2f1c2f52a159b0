from math import exp, log

import pytest

from tests.servers.client import reach
from tests.servers.dialects import Dialect
from tests.servers.script import UNLISTED, Script
from tests.servers.scripted import ScriptedServer
from vestige.benchmarks.evaluator import Evaluator
from vestige.errors import ModelError
from vestige.models.base import Chat, Score
from vestige.models.served.choosing import choice_from_samples, choice_from_top
from vestige.models.served.echo import score_by_echo
from vestige.models.served.replies import Completion, Counts, Step
from vestige.models.served.topk import walk

STEM = "Ada lives in"
ODDS = {
    STEM: {" New": 0.5, " Paris": 0.3, " Rome": 0.1, " Oslo": 0.04, " Bern": 0.03, " Lima": 0.02, " Kyiv": 0.01},
    STEM + " New": {" York": 0.75, " Delhi": 0.25},
}
WORLD = Script(next_words=ODDS.get)
WORDS = ("Yes", "No", "Unknown")


def listed(odds):
    return sorted(((token, log(share)) for token, share in odds.items()), key=lambda entry: -entry[1])


@pytest.mark.parametrize("dialect", ["vllm", "llama.cpp", Dialect()])
def test_scores_token_by_token(dialect):
    with ScriptedServer(WORLD, dialect) as server:
        york, straddling, nothing = reach(server).score([(STEM, " New York"), (STEM + " ", "Paris"), (STEM, "")])
    assert york.tokens == pytest.approx((log(0.5), log(0.75)))
    assert (york.logprob, york.bound) == (pytest.approx(log(0.375)), False)
    assert straddling.logprob == pytest.approx(log(0.3))
    assert nothing == Score(0.0)


def test_echo_scores_rare_tokens_and_a_boundary_inside_a_word():
    with ScriptedServer(WORLD) as server:
        sums = reach(server).logprobs([(STEM, " Quito"), (STEM + " Par", "is")])
    assert sums == pytest.approx([log(UNLISTED), log(0.3)])


class Echoes:
    def __init__(self, tokens):
        self.tokens = tokens

    def ask(self, ask, check):
        steps = [
            Step(token, -float(place) if place else None, []) for place, token in enumerate(self.tokens[ask.prompt])
        ]
        reply = Completion("", "", False, True, [*steps, Step("!", -99.0, [])], Counts(len(steps), 1, 0), "")
        check(ask, reply)
        return reply


@pytest.mark.parametrize(
    ("context", "continuation", "own", "added"),
    [
        ("in", " Łuk", ["in"], [" \ufffd", "\ufffd", "uk"]),
        ("住在", "東京", ["\ufffd", "\ufffd", "在"], ["", "東", "京"]),
        ("lives in", " New York", ["lives", "in"], ["New", "York"]),
    ],
)
def test_echo_where_tokens_do_not_print_as_their_text(context, continuation, own, added):
    calls = Echoes({context: ["<s>", *own], context + continuation: ["<s>", *own, *added]})
    expected = tuple(-float(1 + len(own) + place) for place in range(len(added)))
    assert score_by_echo(calls, context, continuation).tokens == expected


def test_a_walk_shares_steps_and_bounds_what_is_not_listed():
    endings = [" New York", " New Delhi", " Paris", " Rome", " Kyiv", " Lima City"]
    with ScriptedServer(WORLD, Dialect(top=5, text_as_chat=True)) as server:
        model = reach(server)
        before = len(server.requests)
        scores = model.score([(STEM, ending) for ending in endings])
        model.score([(STEM, " Oslo")])
        assert [request.text for request in server.requests[before:]] == [STEM, STEM + " New"]
        with pytest.raises(ModelError, match="only a bound"):
            model.logprobs([(STEM, " Kyiv")])
        assert model.score([("", "Ada")])[0].missing
    assert [score.bound for score in scores] == [False] * 4 + [True] * 2
    assert [exp(score.logprob) for score in scores] == pytest.approx([0.375, 0.125, 0.3, 0.1, 0.03, 0.03])


def test_a_walk_takes_the_likeliest_spelling():
    tops = {"": {" Lj": 0.6, " Lju": 0.3, " x": 0.01}, " Lj": {"ubljana": 0.9}, " Lju": {"bljana": 0.1}}
    score = walk(lambda text: listed(tops[text]), "", " Ljubljana")
    assert (exp(score.logprob), score.bound) == (pytest.approx(0.54), False)


def test_an_unnatural_spelling_never_lowers_a_score():
    tops = {"": {" the": 0.5, " B": 0.1, " a": 0.05}, " B": {"onn": 0.9, "erlin": 1e-5}}
    score = walk(lambda text: listed(tops[text]), "", " Berlin")
    assert (exp(score.logprob), score.bound) == (pytest.approx(0.05), True)


def test_a_listed_part_of_a_character_raises_the_bound():
    score = walk(lambda _: listed({" \ufffd": 0.8, " a": 0.01}), "", " Łuk")
    assert (exp(score.logprob), score.bound) == (pytest.approx(0.8), True)


@pytest.mark.parametrize(("dialect", "cause"), [("transformers", "log-probabilities"), ("hosted", "plain-text")])
def test_no_scores_without_log_probabilities(dialect, cause):
    with ScriptedServer(WORLD, dialect) as server:
        [score] = reach(server).score([(STEM, " Paris")])
    assert score.logprob is None
    assert cause in score.missing


@pytest.mark.parametrize("dialect", ["vllm", "llama.cpp", "hosted"])
def test_choose_sums_spellings_and_bounds_an_unlisted_word(dialect):
    odds = {"Yes.": 0.5, " Yes": 0.1, "yes": 0.1, "No": 0.2, "Maybe": 0.1}
    with ScriptedServer(Script(reply=lambda _: odds), dialect) as server:
        [choice] = reach(server).choose([Chat("Is it so?")], WORDS)
    yes, no, unknown = map(exp, choice.logprobs)
    assert (yes, no, choice.other_leads) == (pytest.approx(0.7), pytest.approx(0.2), False)
    assert 0 < unknown < 1e-5


def test_choose_from_a_top_list():
    choice = choice_from_top(listed({"Yesterday": 0.4, "Un": 0.2, "Not": 0.1, "Yes": 0.05}), WORDS)
    assert list(map(exp, choice.logprobs)) == pytest.approx([0.05, 0.05, 0.2])
    assert choice.other_leads


def test_choose_from_samples_is_smoothed():
    choice = choice_from_samples(["**Yes**, it is", " yes.", "Not at all"], WORDS)
    assert list(map(exp, choice.logprobs)) == pytest.approx([2.25 / 4, 0.25 / 4, 0.25 / 4])
    assert not choice.other_leads
    assert choice_from_samples(["Nobody knows", "Well", "No"], WORDS).other_leads


@pytest.mark.parametrize("dialect", ["transformers", "reasoning"])
def test_choose_draws_samples_where_there_are_no_log_probabilities(dialect):
    with ScriptedServer(Script(reply=lambda _: {"Yes.": 0.75, "No.": 0.25}), dialect) as server:
        model = reach(server, samples=48)
        before = len(server.requests)
        [choice] = model.choose([Chat("Is it so?")], WORDS)
    assert list(map(exp, choice.logprobs)) == pytest.approx([0.75, 0.25, 0], abs=0.15)
    assert [request.body.get("temperature", 1) for request in server.requests[before:]] == [1] * 48


def test_one_request_without_an_echo_bounds_every_ending_of_a_context():
    odds = {" Oman": 0.6, " New": 0.3, " Peru": 0.06, " Chad": 0.04}
    pairs = [(STEM, ending) for ending in (" Oman", " New York", " Chad", " Mali", "ner")]
    with ScriptedServer(Script(next_words=lambda text: odds if text == STEM else None), "vllm") as server:
        model = reach(server, top_k=3)
        start = len(server.requests)
        ceilings = model.ceilings(pairs)
        assert [request.body.get("echo") for request in server.requests[start:] if request.text == STEM] == [None]
        exact = model.logprobs(pairs)
    assert [exp(one.logprob) for one in ceilings] == pytest.approx([0.6, 0.3, 0.04, 0.04, 1], abs=1e-4)
    assert [one.bound for one in ceilings] == [False, True, True, True, True]
    assert all(one.logprob >= value for one, value in zip(ceilings, exact, strict=True))


def test_a_benchmark_s_texts_are_cut_to_a_server_s_context():
    text = "The stone " * 200
    with ScriptedServer(dialect=Dialect(echo=True, context=300)) as server:
        evaluator = Evaluator(reach(server))
        [(reply, was_cut)], [scored] = evaluator.write([text], 8), evaluator.texts([text])
        assert evaluator.model.first_tokens(text, 4) == "The stone The"
    assert reply.text and was_cut and scored.cut and 250 < len(scored.tokens) < 300
    assert not evaluator.model.failures
