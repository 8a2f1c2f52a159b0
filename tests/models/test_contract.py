"""What every kind of model promises."""

import math
from contextlib import ExitStack

import pytest

import vestige
from tests.servers.dialects import DIALECTS
from tests.servers.scripted import ScriptedServer
from vestige.models.base import Chat, Sampling
from vestige.models.conversations import ChatConfig
from vestige.models.sources import LOADERS, has_weights, name_of, open_model
from vestige.runs.cache import Cache
from vestige.runs.settings import Settings

SETTINGS = Settings(served={"backoff": 0, "samples": 2})
CHATS = [Chat("Where is Munich?"), Chat("Where is Pisa?", "Be brief.", (("Where is Lima?", "Peru."),))]
PAIRS = [("Munich is in", " the"), ("Pisa is in", " a")]


class Replying(vestige.Model):
    def reply(self, chat, sampling):
        return f"You said {len(chat.user)} characters."


class Whole(vestige.Model):
    def generate(self, chats, sampling):
        return [vestige.Reply(chat.user.upper(), "Hm.") for chat in chats]

    def complete(self, text, sampling):
        return " a town"

    def score(self, pairs):
        return [-1 - len(context + ending) / 10 for context, ending in pairs]


CASES = [
    ("local", "folder"),
    ("opened", "folder"),
    *(("served", dialect) for dialect in DIALECTS),
    ("own", Replying),
    ("own", Whole),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0]}-{getattr(case[1], '__name__', case[1])}")
def case(request):
    kind, which = request.param
    with ExitStack() as stack:
        if kind == "served":
            source = stack.enter_context(ScriptedServer(dialect=which)).spec
        elif kind == "own":
            source = which()
        else:
            source = request.getfixturevalue("tiny_folder")
        yield kind, vestige.load_model(source) if kind == "opened" else source


@pytest.fixture(scope="module")
def model(case):
    return open_model(case[1], SETTINGS, Cache())


def test_every_loader_has_a_case():
    assert {kind for kind, _ in CASES} == set(LOADERS.all())


def test_one_loader_takes_it_and_knows_it_before_opening(case, model):
    kind, source = case
    assert [name for name, loader in LOADERS.all().items() if loader.takes(source)] == [kind]
    assert (name_of(source), has_weights(source)) == (model.name, model.abilities.has_weights)


def test_replies_come_in_order_whatever_the_batch(model):
    replies = model.generate([*CHATS, CHATS[0]], Sampling(6))
    assert all(reply.text and not reply.missing for reply in replies)
    assert model.with_cache(Cache()).generate(CHATS[::-1], Sampling(6)) == [replies[1], replies[2]]
    assert [len(row) for row in model.sample(CHATS, Sampling(6, 1.0), 3)] == [3, 3]
    assert model.generate([], Sampling(6)) == model.score([]) == model.choose([], ["Yes", "No"]) == []


def test_what_it_cannot_do_is_missing_and_what_it_can_is_not(model):
    [reply] = model.generate(["Munich is in"], Sampling(3))
    assert bool(reply.missing) != model.abilities.continues_text
    for score in model.score(PAIRS):
        assert bool(score.missing) == (score.logprob is None) == (model.abilities.score == "none")
        assert score.missing or score.logprob < 0


def test_a_choice_gives_each_word_a_probability(model):
    for choice in model.choose(CHATS, ["Yes", "No", "Unknown"]):
        assert not choice.missing and len(choice.logprobs) == 3
        assert 0 < sum(map(math.exp, choice.logprobs)) <= 1


def test_it_holds_conversations(model):
    conversations = model.converse(ChatConfig(Sampling(6), "Be brief."), [0, 0])
    for row in (0, 1):
        conversations.hear(row, CHATS[row].user)
    turns = conversations.speak([0, 1])
    conversations.give(1, ["Pisa is in Italy."])
    assert [bool(turn.text) and not turn.missing for turn in turns + conversations.speak([1])] == [True] * 3
