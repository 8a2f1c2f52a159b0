import threading

import pytest

from tests.servers.client import reach
from tests.servers.dialects import Dialect
from tests.servers.script import Script
from tests.servers.scripted import ScriptedServer
from vestige.models.base import Chat, Reply, Sampling, ThinkingChat
from vestige.models.served.replies import read_completion

THOUGHT = "I should think about this question for a good while, and only then answer it."
THINKERS = [
    Dialect(top=top, thinking=form)
    for form in ("reasoning", "reasoning_content", "tags", "closing tag")
    for top in (0, 20)
]


def thinker(long_on=None):
    def thinking(messages):
        return " ".join([THOUGHT] * (20 if messages[-1]["content"] == long_on else 1))

    return Script(reply=lambda _: "It is Paris.", thinking=thinking)


def test_chats_and_plain_text():
    script = Script(reply=lambda messages: f"{len(messages)} turns", continue_text=lambda _: " on and on and on")
    with ScriptedServer(script) as server:
        replies = reach(server).generate([Chat("c", "system", (("a", "b"),)), "It went"], Sampling(4))
    assert replies == [Reply("4 turns"), Reply(" on and on and", cut=True)]


def test_plain_text_is_missing_on_a_chat_only_server():
    with ScriptedServer(dialect="hosted") as server:
        replies = reach(server).generate([f"Text {number}" for number in range(200)], Sampling(4))
    assert set(replies) == {Reply(missing="no plain-text completion")}


def test_each_seed_is_another_draw_from_the_whole_distribution():
    with ScriptedServer() as server:
        model = reach(server)
        texts = {model.generate([Chat("Well?")], Sampling(8, 1.0, seed))[0].text for seed in range(6)}
    assert len(texts) > 1
    assert server.requests[-1].body.items() >= {"top_p": 1, "top_k": -1, "min_p": 0}.items()


def test_usage_counts_requests_and_tokens():
    with ScriptedServer(Script(reply=lambda _: "one two three")) as server:
        model = reach(server)
        model.usage.clear()
        server.fail("error", when=[1])
        for _ in range(2):
            model.generate([Chat("four five")], Sampling(8))
    assert model.usage == {"requests": 2, "prompt_tokens": 3, "completion_tokens": 3}


def test_prompts_go_out_sorted_and_come_back_in_order():
    with ScriptedServer(Script(reply=lambda messages: messages[-1]["content"])) as server:
        replies = reach(server, concurrency=1).generate([Chat("a", "Y"), Chat("c", "X"), Chat("b", "X")], Sampling(8))
    assert [request.text for request in server.requests[-3:]] == ["b", "c", "a"]
    assert [reply.text for reply in replies] == ["a", "c", "b"]


def test_concurrency_is_used_and_bounded():
    together = threading.Barrier(3, timeout=30)

    def reply(messages):
        if messages[-1]["content"].isdigit():
            together.wait()
        return "Done."

    with ScriptedServer(Script(reply=reply)) as server:
        replies = reach(server, concurrency=3).generate([Chat(str(number)) for number in range(12)], Sampling(8))
    assert replies == [Reply("Done.")] * 12
    assert server.most_at_once == 3


def test_vllm_is_sent_enough_requests_at_once_to_batch_them():
    together = threading.Barrier(40, timeout=30)

    def reply(messages):
        if messages[-1]["content"].isdigit():
            together.wait()
        return "Done."

    with ScriptedServer(Script(reply=reply), Dialect(owner="vllm", context=4096)) as server:
        assert reach(server).generate([Chat(str(number)) for number in range(40)], Sampling(8)) == [Reply("Done.")] * 40


@pytest.mark.parametrize("dialect", [*THINKERS, "reasoning"])
def test_thinking_is_kept_apart_and_a_cut_in_it_is_missing(dialect):
    with ScriptedServer(thinker(long_on="Hard?"), dialect) as server:
        model = reach(server, reasoning_tokens=100)
        server.fail("cut", when=[1])
        [easy] = model.generate([Chat("Easy?")], Sampling(8))
        [hard] = model.generate([Chat("Hard?")], Sampling(8))
    assert easy == Reply("It is Paris.", "" if dialect == "reasoning" else THOUGHT)
    assert (hard.text, hard.missing) == ("", "cut off while thinking")
    assert hard.thinking.startswith(easy.thinking)


def test_an_answer_squeezed_by_long_thinking_is_missing():
    with ScriptedServer(thinker(long_on="Hard?"), Dialect(thinking="reasoning")) as server:
        [reply] = reach(server, reasoning_tokens=20 * 17 + 2 - 8).generate([Chat("Hard?")], Sampling(8))
    assert reply.thinking.count(THOUGHT) == 20
    assert reply.thinking.endswith("It is")
    assert reply.missing == "cut off while thinking"


def test_a_model_that_thinks_only_now_and_then_gets_room():
    script = Script(thinking=lambda messages: THOUGHT if messages[-1]["content"] == "Hard?" else "")
    with ScriptedServer(script, Dialect(thinking="tags")) as server:
        model = reach(server)
        [reply] = model.generate([Chat("Hard?")], Sampling(8))
        [choice] = model.choose([Chat("Hard?")], ["Yes", "No"])
    assert (reply.thinking, reply.missing) == (THOUGHT, None)
    assert choice.missing == "cut off while thinking"


def test_room_for_thinking_fits_the_context():
    with ScriptedServer(thinker(), Dialect(thinking="reasoning", context=256)) as server:
        assert reach(server).generate([Chat("Easy?")], Sampling(8)) == [Reply("It is Paris.", THOUGHT)]


@pytest.mark.parametrize("by_default", [True, False])
@pytest.mark.parametrize(
    ("switch", "form"),
    [("enable_thinking", "closing tag"), ("thinking", "reasoning_content"), ("reasoning_effort", "reasoning")],
)
def test_thinking_that_can_be_switched_is_tested_both_ways(switch, form, by_default):
    dialect = Dialect(thinking=form, switch=switch, thinks_by_default=by_default)
    with ScriptedServer(thinker(), dialect) as server:
        model = reach(server, samples=2)
        replies = model.generate([Chat("Where?"), ThinkingChat("Where?")], Sampling(8))
        choices = model.choose([Chat("So?"), ThinkingChat("So?")], ["It", "No"])
    assert (model.abilities.optional_thinking, model.abilities.choose) == (True, "top-k")
    assert replies == [Reply("It is Paris."), Reply("It is Paris.", THOUGHT)]
    assert all(choice.logprobs[0] > choice.logprobs[1] for choice in choices)


@pytest.mark.parametrize(
    "dialect", ["vllm", "reasoning", *THINKERS[1::2], Dialect(refuses=("chat_template_kwargs", "reasoning_effort"))]
)
def test_a_switch_that_is_ignored_or_refused_is_none(dialect):
    with ScriptedServer(thinker(), dialect) as server:
        assert not reach(server).abilities.optional_thinking


@pytest.mark.parametrize(
    "message",
    [
        {"thinking": "In Rome", "content": "No."},
        {"reasoning": "In Rome", "reasoning_content": "In Rome", "content": "No."},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "In Rome"}, {"data": "x"}], "content": "No."},
        {"thinking_blocks": [{"thinking": "In Rome", "signature": "x"}], "content": "No."},
        {"content": [{"type": "thinking", "thinking": [{"text": "In Rome"}]}, {"type": "text", "text": "No."}]},
        {"content": "[THINK]In Rome[/THINK]No."},
        {"content": "<thought>In Rome</thought>No."},
    ],
)
def test_thinking_is_read_wherever_a_server_puts_it(message):
    reply = read_completion({"choices": [{"message": message, "finish_reason": "stop"}]})
    assert (reply.thinking, reply.text) == ("In Rome", "No.")


def test_thinking_with_no_answer_after_it_is_kept():
    script = Script(reply=lambda said: "" if said[-1]["content"] == "Where?" else None, thinking=lambda _: THOUGHT)
    with ScriptedServer(script, Dialect(thinking="reasoning")) as server:
        assert reach(server).generate([Chat("Where?")], Sampling(8)) == [Reply("", THOUGHT, missing="empty reply")]
