"""Servers that cut a long prompt and answer the rest."""

import pytest

from tests.servers.client import reach
from tests.servers.dialects import Dialect
from tests.servers.script import Script
from tests.servers.scripted import ScriptedServer
from vestige.models.base import Chat, Reply, Sampling
from vestige.models.served.conversations import ToolChat

CUT = Reply(missing="prompt cut by the server")
RECALLS = Script(reply=lambda messages: "A plum." if "plum" in str(messages) else "I was told nothing.")


def told(words):
    return "plum" + " pear" * (words - 1)


@pytest.mark.parametrize("dialect", [Dialect(cuts_at=600), Dialect(cuts_at=600, wraps_text=True)])
@pytest.mark.parametrize(
    "chat",
    [
        Chat,
        lambda text: Chat("Which fruit?", examples=((text, "Yes."),)),
        lambda text: ToolChat(text, later=('{"role": "tool", "content": "Nothing."}',)),
    ],
)
def test_a_prompt_that_was_cut_is_missing_and_one_that_fits_is_not(dialect, chat):
    with ScriptedServer(RECALLS, dialect) as server:
        model = reach(server)
        replies = model.generate([chat(told(words)) for words in (10, 570, 601, 3000)], Sampling(8))
        [choice] = model.choose([chat(told(601))], ["A", "I"])
    assert replies == [Reply("A plum."), Reply("A plum."), CUT, CUT]
    assert choice.missing == CUT.missing


def test_a_reply_that_pushes_its_prompt_out_of_the_context_is_missing():
    with ScriptedServer(Script(reply=lambda _: "word " * 200), Dialect(cuts_at=600)) as server:
        assert reach(server).generate([Chat(told(500))], Sampling(300)) == [CUT]


def test_a_cut_shows_where_the_server_fails_on_filler():
    with ScriptedServer(RECALLS, Dialect(cuts_at=600)) as server:
        model = reach(server)
        server.fail("refuse", lambda request: request.is_probe and len(request.text) > 200)
        assert model.generate([Chat(told(500)), Chat(told(700))], Sampling(8)) == [Reply("A plum."), CUT]


@pytest.mark.parametrize("dialect", ["hosted", Dialect(context=2048)])
def test_long_prompts_cost_few_more_requests_where_nothing_is_cut(dialect):
    with ScriptedServer(RECALLS, dialect) as server:
        model = reach(server)
        before = len(server.requests)
        replies = model.generate([Chat(told(words)) for words in range(200, 300, 2)], Sampling(8))
    assert set(replies) == {Reply("A plum.")}
    assert len(server.requests) - before <= 52
