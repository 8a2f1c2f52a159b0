import importlib.util
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.servers.client import reach
from tests.servers.dialects import DIALECTS, Dialect
from tests.servers.scripted import FAULTS, ScriptedServer
from vestige.errors import InputError, ModelError
from vestige.models.base import Abilities, Chat, Sampling
from vestige.models.served.spec import Address, parse_spec
from vestige.runs.cache import Cache


@pytest.mark.parametrize(
    ("spec", "model", "url"),
    [
        ("m@http://localhost:8000/v1", "m", "http://localhost:8000/v1"),
        ("org/m@rev@https://example.org/v1/", "org/m@rev", "https://example.org/v1"),
        ("@cf/m@http://[::1]:80/v1", "@cf/m", "http://[::1]:80/v1"),
    ],
)
def test_spec(spec, model, url):
    assert parse_spec(spec) == Address(model, url)


@pytest.mark.parametrize(
    "spec",
    [
        "m",
        "@http://host/v1",
        "m@host:80/v1",
        "m@ftp://host/v1",
        "m@http://",
        "m@http://host:port/v1",
        "m@http://[::1/v1",
        "m@http://a..b/v1",
        "http://me:hunter2@host/v1",
        "m@http://me:hunter2@host/v1",
        "m@http://host/v1?key=hunter2",
    ],
)
def test_a_bad_spec_is_refused_and_not_quoted(spec):
    with pytest.raises(InputError, match="NAME@") as caught:
        parse_spec(spec)
    assert "hunter2" not in str(caught.value)


def test_the_missing_extra_is_named(monkeypatch):
    with ScriptedServer() as server, pytest.raises(InputError, match="'served' extra"):
        monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
        reach(server)


def test_importing_the_package_loads_neither_the_extra_nor_torch():
    code = "import sys, vestige.models.served; print({'httpx2', 'tenacity', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("dialect", "abilities", "note"),
    [
        ("vllm", Abilities("exact", "top-k", True, 16384), "upper bound"),
        ("llama.cpp", Abilities("top-k", "top-k", True), "100 likeliest"),
        (Dialect(top=5), Abilities("top-k", "top-k", True), "5 likeliest"),
        ("transformers", Abilities("none", "samples", True), "estimated from 16 sampled"),
        (Dialect(refuses=("logprobs", "seed")), Abilities("none", "samples", True), "no log-probabilities"),
        ("hosted", Abilities("none", "top-k", False), "chat only"),
        ("reasoning", Abilities("none", "samples", False), "refuses a temperature"),
        (Dialect(echo=True, thinking="reasoning"), Abilities("exact", "samples", True), "thinks before"),
        (Dialect(echo=True, chat=False), Abilities("exact", "top-k", True), "takes no chats"),
        ("ollama", Abilities("none", "top-k", False, 4096), "cuts prompts to 4096 tokens"),
        (Dialect(wraps_text=True), Abilities("none", "top-k", False), "into the chat template"),
        (Dialect(wraps_text=True, counts=False), Abilities("none", "top-k", False), "into the chat template"),
        (Dialect(counts=False), Abilities("top-k", "top-k", True), "does not count"),
        (Dialect(reports="other"), Abilities("top-k", "top-k", True), "calls other"),
    ],
)
def test_discovery(dialect, abilities, note):
    with ScriptedServer(dialect=dialect) as server:
        model = reach(server)
        [reply] = model.generate([Chat("Hello?")], Sampling(8))
    assert model.abilities == abilities
    assert note in " ".join(model.notes)
    assert reply.text and not reply.missing


def test_chat_only_leaves_a_broken_text_endpoint_alone():
    with ScriptedServer() as server:
        server.fail("error", lambda request: "prompt" in request.body)
        with pytest.raises(ModelError, match="HTTP 500"):
            reach(server)
        assert not reach(server, chat_only=True).abilities.continues_text


@pytest.mark.parametrize("fault", sorted(set(FAULTS) - {"die", "stall", "trickle"}))
def test_a_passing_fault_anywhere_in_discovery_changes_nothing(fault):
    with ScriptedServer(dialect=Dialect(top=100, echo=True)) as server:
        sound = reach(server)
        server.fail(fault, when=range(1, 1000, 2))
        model = reach(server)
    assert (model.abilities, model.notes) == (sound.abilities, sound.notes)


@pytest.mark.parametrize(("fault", "burst"), [("no logprobs", range(1, 6)), ("refuse", (1, 2)), ("not found", (4, 5))])
def test_a_burst_of_faults_is_not_a_lacking_ability(fault, burst):
    with ScriptedServer() as server:
        server.fail(fault, when=burst)
        assert reach(server).abilities == Abilities("exact", "top-k", True, 16384)


@pytest.mark.parametrize("dies_at", [8, 15, 18, 22])
def test_discovery_resumes_where_the_server_died(dies_at):
    cache = Cache()
    with ScriptedServer() as server:
        server.fail("die", when=[dies_at])
        with pytest.raises(ModelError, match="cannot be reached"):
            reach(server, cache, revision="1")
        server.heal()
        assert reach(server, cache, revision="1").abilities.score == "exact"
        assert server.repeated() == []


def test_a_server_that_never_samples_is_noted():
    with ScriptedServer() as server:
        assert "all alike" not in " ".join(reach(server).notes)
        server.script = replace(server.script, reply=lambda _: "Always this.")
        assert "all alike" in " ".join(reach(server).notes)


def test_an_unknown_model_or_path():
    with ScriptedServer(dialect=DIALECTS["hosted"]) as server:
        for spec in ("other-" + server.spec, server.spec.removesuffix("/v1")):
            with pytest.raises(ModelError, match="no such model, or the address is wrong"):
                reach(spec)
