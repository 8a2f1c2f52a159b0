import signal
import subprocess
import sys
import threading

import pytest

from tests.servers.client import reach
from tests.servers.scripted import ScriptedServer
from vestige.errors import ModelError
from vestige.models.base import Chat, Sampling
from vestige.models.served import transport
from vestige.models.served.asking import Ask, check_text
from vestige.models.served.echo import check_echo
from vestige.models.served.faults import Fault
from vestige.models.served.replies import read_completion
from vestige.runs.cache import Cache

CALLS = {
    "generate": lambda model, texts: model.generate([Chat(text) for text in texts], Sampling(32)),
    "choose": lambda model, texts: model.choose([Chat(text) for text in texts], ["Yes", "No"]),
    "score": lambda model, texts: model.score([(text, " the old stone") for text in texts]),
}
CAUSES = {
    "empty": "empty reply",
    "cut": "truncated reply",
    "malformed": "malformed reply",
    "null content": "malformed reply",
    "no choices": "malformed reply",
    "aborted": "malformed reply",
    "filtered": "content filtered",
    "error": "server error",
    "rate limit": "rate limited",
    "drop": "no connection",
    "refuse": "request refused",
}
ITEMS = [f"item {number:03}" for number in range(400)]
generate = CALLS["generate"]


def spoiled(request):
    return request.text.startswith("bad")


@pytest.mark.parametrize(("fault", "cause"), CAUSES.items())
def test_a_faulty_reply_is_retried_then_missing_and_never_cached(fault, cause):
    with ScriptedServer() as server:
        model = reach(server, retries=2, concurrency=1)
        server.fail(fault, spoiled)
        bad, good = generate(model, ["bad", "good"])
        assert (bad.text, bad.cut, bad.missing, good.missing) == ("", False, cause, None)
        assert sum(map(spoiled, server.requests)) == (2 if fault == "refuse" else 3)
        assert model.failures == {cause: 1}
        server.heal()
        assert generate(model, ["bad"])[0].text


@pytest.mark.parametrize(
    ("dialect", "call"), [("vllm", "score"), ("llama.cpp", "score"), ("hosted", "choose"), ("transformers", "choose")]
)
def test_no_fault_becomes_a_number(dialect, call):
    faults = [*CAUSES, *(() if dialect == "transformers" else ("no logprobs", "nan"))]
    with ScriptedServer(dialect=dialect) as server:
        model = reach(server, retries=1, samples=3)
        for fault in faults:
            server.fail(fault, spoiled)
            bad, good = CALLS[call](model, [f"bad {fault}", f"good {fault}"])
            server.heal()
            assert bad.missing and bad == type(bad)(missing=bad.missing), fault
            assert not good.missing
            assert not CALLS[call](model, [f"bad {fault}"])[0].missing


@pytest.mark.parametrize("fault", ["stall", "trickle"])
def test_a_stalled_request_times_out(fault):
    with ScriptedServer() as server:
        model = reach(server, retries=0, timeout=1)
        server.fail(fault, spoiled)
        assert [reply.missing for reply in generate(model, ["bad", "good"])] == ["timed out", None]


@pytest.mark.parametrize("fault", ["empty", "cut", "malformed", "error", "rate limit", "refuse", "not found", "die"])
def test_a_server_that_keeps_failing_ends_the_run_early(fault):
    with ScriptedServer() as server:
        model = reach(server, retries=1)
        before = len(server.requests)
        server.fail(fault)
        with pytest.raises(ModelError, match=server.spec):
            generate(model, ITEMS)
        assert len({request.text for request in server.requests[before:]}) < 24


def test_prompts_that_always_fail_do_not_block_a_run_but_there_is_a_limit():
    with ScriptedServer() as server:
        model = reach(server, retries=0)
        server.fail("filtered", lambda request: not request.is_probe)
        assert {reply.missing for reply in generate(model, ITEMS[:30])} == {"content filtered"}
        with pytest.raises(ModelError, match="keeps failing: content filtered"):
            generate(model, ITEMS)
        assert len(server.requests) < 200


@pytest.mark.parametrize(
    ("dialect", "call", "fault"),
    [
        ("vllm", "score", "die"),
        ("llama.cpp", "score", "die"),
        ("transformers", "choose", "die"),
        ("reasoning", "generate", "die"),
        ("hosted", "choose", "rate limit"),
        ("hosted", "generate", "stall"),
    ],
)
def test_the_next_run_finishes_without_repeating_a_call(dialect, call, fault, tmp_path):
    with ScriptedServer(dialect=dialect) as server:
        model = reach(
            server, Cache(tmp_path / "cache"), revision="1", samples=4, retries=0, timeout=1 if fault == "stall" else 60
        )
        server.fail(fault, when=range(11, 1000))
        with pytest.raises(ModelError):
            CALLS[call](model, ITEMS[:16])
        server.heal()
        resumed = CALLS[call](reach(server, Cache(tmp_path / "cache"), revision="1", samples=4), ITEMS[:16])
        assert server.repeated() == []
        assert resumed == CALLS[call](reach(server, samples=4), ITEMS[:16])
    assert not any(answer.missing for answer in resumed)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_does_not_wait_for_a_stalled_server_and_loses_nothing(stop, tmp_path):
    code = f"""
import pathlib, signal, sys
from vestige.models.base import Chat, Sampling
from vestige.models.served import connect
from vestige.runs.cache import Cache
from vestige.runs.settings import ServedSettings
signal.signal(signal.SIGINT, signal.default_int_handler)
settings = ServedSettings(timeout=3600, concurrency=1, revision="1")
model = connect(sys.argv[1], settings, Cache(pathlib.Path(sys.argv[2])))
model.generate([Chat(text) for text in {ITEMS[:6]}], Sampling(32))
"""
    stalled = threading.Event()

    def stalls(request):
        if request.text == ITEMS[4]:
            stalled.set()
        return stalled.is_set()

    with ScriptedServer() as server:
        server.fail("stall", stalls)
        process = subprocess.Popen([sys.executable, "-c", code, server.spec, tmp_path / "cache"])
        try:
            assert stalled.wait(120)
            process.send_signal(stop)
            assert process.wait(120) == -stop
        finally:
            process.kill()
        server.heal()
        assert all(reply.text for reply in generate(reach(server, Cache(tmp_path / "cache"), revision="1"), ITEMS[:6]))
        assert server.repeated() == []


@pytest.fixture
def waits(monkeypatch):
    """The pauses of the transport, on a clock that stands still."""
    asked = []
    monkeypatch.setattr(transport, "time", type("Clock", (), {"monotonic": lambda: 0.0}))
    monkeypatch.setattr(transport, "pause", lambda seconds: asked.append(seconds) if seconds > 0 else None)
    return asked


def test_retry_after_is_honoured_unless_endless(waits):
    with ScriptedServer() as server:
        model = reach(server)
        server.fail("rate limit", when=[1], retry_after="7")
        assert generate(model, ["a"])[0].text
        assert waits == [7]
        server.fail("rate limit", retry_after="86400")
        with pytest.raises(ModelError, match="wait 86400 s"):
            generate(model, ["b"])


def test_pauses_double_without_retry_after(waits):
    with ScriptedServer() as server:
        model = reach(server, backoff=0.001)
        waits.clear()
        server.fail("error", when=[1, 2, 3])
        assert generate(model, ["a"])[0].text
    assert waits == pytest.approx([0.001, 0.002, 0.004], rel=0.26)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("1.5", 1.5),
        ("Wed, 21 Oct 2015 07:28:30 GMT", 30),
        ("Wed, 21 Oct 2015 07:00:00 GMT", 0),
        ("soon", None),
        ("nan", None),
    ],
)
def test_forms_of_retry_after(value, seconds, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1445412480)  # 07:28:00 on that day
    assert transport.retry_after({"retry-after": value}) == seconds


@pytest.mark.parametrize(
    "reply",
    [
        None,
        [],
        {"error": {"message": "overloaded"}},
        {"choices": [None]},
        {"choices": [{"text": "a", "finish_reason": None}]},
        {"choices": [{"message": {"content": 7}, "finish_reason": "stop"}]},
        {"choices": [{"text": "a", "finish_reason": "stop", "logprobs": {"tokens": ["a"], "token_logprobs": []}}]},
        {"choices": [{"text": "a", "finish_reason": "stop", "logprobs": {"tokens": ["a"], "token_logprobs": [3]}}]},
        {"choices": [{"text": "a", "finish_reason": "stop", "logprobs": {"tokens": ["a"], "token_logprobs": ["-1"]}}]},
    ],
)
def test_odd_json_is_malformed(reply):
    with pytest.raises(Fault, match="malformed"):
        read_completion(reply)


@pytest.mark.parametrize(("text", "claimed"), [("The capital of Germany is the", 32), ("word " * 40, 20)])
def test_a_length_stop_must_be_borne_out_by_text_and_count(text, claimed):
    reply = {"choices": [{"text": text, "finish_reason": "length"}], "usage": {"completion_tokens": claimed}}
    with pytest.raises(Fault, match="truncated"):
        check_text(Ask("", 32), read_completion(reply))


def test_an_echo_that_lost_its_end_is_truncated():
    logprobs = {"tokens": ["Ada", " lives", " in"], "token_logprobs": [None, -1, -1]}
    reply = {"choices": [{"text": "Ada lives in Rome.", "finish_reason": "length", "logprobs": logprobs}]}
    with pytest.raises(Fault, match="truncated"):
        check_echo(Ask("Ada lives in Rome", 1), read_completion(reply))
