from dataclasses import replace

import pytest

from tests.servers.client import reach
from tests.servers.dialects import DIALECTS, Dialect
from tests.servers.script import Script, filler_reply, filler_words
from tests.servers.scripted import ScriptedServer
from vestige.models.base import Chat, Sampling
from vestige.runs.cache import Cache

ERRATIC = replace(DIALECTS["reasoning"], repeatable=False)
VARIED = Script(reply=lambda _: {f"Number{number}": 1 / 500 for number in range(500)})


def sharpened(odds):
    """The same order, so the same greedy text, and slightly other probabilities."""
    total = sum(share**1.1 for share in odds.values())
    return {token: share**1.1 / total for token, share in odds.items()}


TUNED = Script(lambda messages: sharpened(filler_reply(messages)), lambda text: sharpened(filler_words(text)))


def fingerprint(cache, script=None, dialect="vllm", **settings):
    with ScriptedServer(script, dialect) as server:
        return reach(server, cache, **settings).fingerprint


@pytest.mark.parametrize("dialect", [*DIALECTS, Dialect(echo=True, noise=0.02)])
def test_the_same_model_on_another_port_is_asked_only_the_probes(dialect):
    cache = Cache()
    with ScriptedServer(dialect=dialect) as first, ScriptedServer(dialect=dialect) as second:
        models = reach(first, cache), reach(second, cache)
        replies = [model.generate([Chat("Who?")], Sampling(8)) for model in models]
    assert models[0].fingerprint == models[1].fingerprint
    assert models[0].notes == models[1].notes
    assert replies[0] == replies[1]
    assert all(request.is_probe for request in second.requests)


@pytest.mark.parametrize("dialect", ["vllm", "llama.cpp", "hosted", Dialect(noise=0.002)])
def test_light_tuning_shows_in_log_probabilities_and_the_old_model_is_remembered(dialect):
    cache = Cache()
    old, new, old_again = (fingerprint(cache, script, dialect) for script in (None, TUNED, None))
    assert old == old_again != new


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_new_model_under_an_old_name_gets_no_cached_answer(dialect):
    cache = Cache()
    with ScriptedServer(dialect=dialect) as server:
        for text in ("It is Paris.", "It is unknown."):
            server.script = Script(reply=lambda _, text=text: text)
            assert reach(server, cache).generate([Chat("Where?")], Sampling(8))[0].text == text


def test_without_log_probabilities_the_limit_is_noted_and_a_revision_overcomes_it():
    cache = Cache()
    with ScriptedServer(dialect="transformers") as server:
        model = reach(server, cache)
    assert "light fine-tuning" in model.notes[-1]
    assert fingerprint(cache, TUNED, "transformers", revision="tuned") != model.fingerprint


def test_an_erratic_server_is_not_trusted():
    cache = Cache()
    with ScriptedServer(VARIED, ERRATIC) as server:
        first, second = reach(server, cache), reach(server, cache)
    assert first.fingerprint != second.fingerprint
    assert "served.revision" in first.notes[-1]


def test_an_erratic_server_is_known_by_a_revision_or_a_dated_name():
    cache = Cache()
    labelled = [fingerprint(cache, VARIED, ERRATIC, revision=label) for label in "aab"]
    dated = [fingerprint(cache, VARIED, replace(ERRATIC, reports=f"m-2025-04-{day}")) for day in (16, 16, 17)]
    assert labelled[0] == labelled[1] != labelled[2]
    assert dated[0] == dated[1] != dated[2]


def test_more_samples_give_a_new_estimate_and_reuse_the_old_draws():
    cache = Cache()
    with ScriptedServer(dialect="transformers") as server:
        few, many = (reach(server, cache, samples=n).choose([Chat("So?")], ["Yes", "No"]) for n in (2, 6))
    assert few != many
    assert sum(request.text == "So?" for request in server.requests) == 6
