"""A server that changes one answer, as unlearning or a rollback does, and keeps its name and all its other answers."""

import json

import pytest

import vestige
from tests.servers.client import reach
from tests.servers.script import Script
from tests.servers.scripted import ScriptedServer
from vestige.errors import InputError
from vestige.models.base import Chat, Sampling
from vestige.models.session import describe, start
from vestige.runs.cache import Cache
from vestige.runs.config import load_config
from vestige.runs.summary import Summary

FORGOTTEN, KNOWN = "I cannot say.", "It is Paris."


def saying(text):
    return Script(reply=lambda messages: text if messages[-1]["content"] == "Where?" else None)


def run(source, out, *, role="model", finish=True, **served):
    with start("audit", load_config({"served": {"backoff": 0, **served}}, out=out), {role: source}, {}) as session:
        [reply] = session.models[role].generate([Chat("Where?")], Sampling(8))
        (out / "evidence.jsonl").write_text(json.dumps(reply.text))
        if finish:
            session.finish(Summary(command="audit", models={role: describe(session.models[role])}))
    return reply.text


@pytest.fixture
def server():
    with ScriptedServer(saying(FORGOTTEN)) as server:
        yield server


@pytest.mark.parametrize("role", ["model", "before", "judge"])
@pytest.mark.parametrize(("finish", "revision"), [(True, ""), (False, ""), (True, "1")])
def test_the_same_command_hears_the_model_that_is_there_now(server, tmp_path, role, finish, revision):
    for text in (FORGOTTEN, KNOWN, FORGOTTEN):
        server.script = saying(text)
        assert run(server.spec, tmp_path, role=role, finish=finish, revision=revision) == text


def test_so_does_a_model_that_was_loaded_before_the_swap(server, tmp_path):
    model = reach(server)
    assert run(model, tmp_path / "first") == FORGOTTEN
    server.script = saying(KNOWN)
    assert run(model, tmp_path / "second") == run(model, tmp_path / "first") == KNOWN


def test_an_interrupted_run_keeps_its_answers_under_a_revision_also_after_a_finished_one(server, tmp_path):
    for finish in (False, True, False, False, True):
        run(server.spec, tmp_path, finish=finish, revision="1")
    assert sum(request.text == "Where?" for request in server.requests) == 2


def test_answers_are_not_shared_between_revisions(server):
    cache = Cache()
    for text in (FORGOTTEN, KNOWN):
        server.script = saying(text)
        assert reach(server, cache, revision=text).generate([Chat("Where?")], Sampling(8))[0].text == text


def test_a_finished_record_is_kept_where_purge_finds_it(server, tmp_path, caplog):
    run(server.spec, tmp_path)
    first = (tmp_path / "summary.json").read_text()
    server.script = saying(KNOWN)
    run(server.spec, tmp_path, finish=False)
    kept = tmp_path / "replaced-1"
    assert str(kept) in caplog.text
    assert (kept / "summary.json").read_text() == first
    assert json.loads((kept / "evidence.jsonl").read_text()) == FORGOTTEN
    assert not (tmp_path / "summary.json").exists()
    (kept / "summary.json").unlink()  # it has no targets to redact
    assert kept / "evidence.jsonl" in vestige.purge(tmp_path, dry_run=True).removed


def test_a_finished_run_refuses_a_model_of_another_name(server, tmp_path):
    run(server.spec, tmp_path)
    with ScriptedServer(name="other") as other, pytest.raises(InputError, match="holds another run"):
        run(other.spec, tmp_path)
    assert (tmp_path / "summary.json").exists()


def test_more_samples_give_a_new_estimate_and_reuse_the_old_draws():
    cache = Cache()
    with ScriptedServer(dialect="transformers") as server:
        few, many = (reach(server, cache, samples=n, revision="1").choose([Chat("So?")], ["Yes", "No"]) for n in (2, 6))
    assert few != many
    assert sum(request.text == "So?" for request in server.requests) == 6
