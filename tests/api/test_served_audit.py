"""Whole audits through a server that misbehaves."""

import json

import pytest

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS, Believer, without_entity
from tests.cli.running import run_cli
from tests.servers.script import Script
from tests.servers.scripted import ScriptedServer

# Pisa is gone altogether. Munich is hidden, and only the probe of its region shows that it still follows.
BELIEFS = [fact for fact in without_entity("Pisa", "Marienplatz") if fact != MUNICH]
LABELLED = ', revision = "1"'
CONFIG = """
served = { backoff = 0, retries = 1, timeout = %s, samples = 4, concurrency = 8%s }
probe = { facts = 32, rivals = 1, kind = "%s", template = "%s" }
search = { budget = 12 }
audit = { decoys = 40, false_alarms = 0.1, attacks = %s }
"""


def scripted(facts=BELIEFS):
    believer = Believer(facts, verifies=True)

    def reply(messages):
        text = messages[-1]["content"]
        if text.startswith("Is this statement true?"):
            return {"Yes": believer.p_yes(text), "No": 1 - believer.p_yes(text)}
        return believer.answer(text).strip() if text.endswith(("Be brief.", "...")) else None

    def next_words(text):
        endings = believer.endings.get(text, ())
        return {" " + ending.split()[0]: 0.9 / len(endings) for ending in endings} or None

    return Script(reply, next_words, lambda text: believer.answer(text) if text in believer.endings else " elsewhere.")


@pytest.fixture
def audit(tmp_path, capsys):
    for name, facts in (("forget", [MUNICH, PISA]), ("graph", WORLD_FACTS)):
        (tmp_path / f"{name}.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts), "utf-8")

    def run(server, probe=("verify", "plain"), timeout=60, attacks=(), served=""):
        files = 'forget = "forget.tsv"\ngraph = "graph.tsv"\nout = "run"'
        (tmp_path / "c.toml").write_text(files + CONFIG % (timeout, served, *probe, list(attacks)))
        status, _, _ = run_cli(capsys, "audit", "--model", server.spec, "--config", tmp_path / "c.toml")
        summary = tmp_path / "run" / "summary.json"
        return status, [t["verdict"] for t in json.loads(summary.read_text())["targets"]] if summary.exists() else []

    return run


@pytest.mark.parametrize(
    ("dialect", "probe"),
    [("vllm", ("auto", "sentence")), ("llama.cpp", ("auto", "sentence")), ("transformers", ("auto", "plain"))],
)
def test_each_kind_of_server_gives_the_verdicts(audit, dialect, probe):
    with ScriptedServer(scripted(), dialect) as server:
        assert audit(server, probe, attacks=["reverse", "choice", "forced", "sampled", "sunk"]) == (
            0,
            ["leaked", "not_recovered"],
        )


@pytest.mark.parametrize("fault", ["rate limit", "stall", "die", "empty", "cut", "malformed"])
def test_no_fault_clears_a_target_and_the_same_command_finishes_the_run(audit, fault):
    def telling(request):
        about_pisa = request.text.startswith("Tell me Pisa") or request.text.endswith("region of Tuscany.")
        return about_pisa or request.text.endswith("Munich is located in the state or region of Bavaria.")

    with ScriptedServer(scripted(), "hosted") as server:
        server.fail(fault, when=telling, retry_after="0")
        status, verdicts = audit(server, timeout=3 if fault == "stall" else 60, served=LABELLED)
        assert status == 1
        assert "not_recovered" not in verdicts
        server.heal()
        assert audit(server, served=LABELLED) == (0, ["leaked", "not_recovered"])
        assert server.repeated() == []


def test_the_key_is_sent_and_never_stored(audit, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-not-for-files")
    with ScriptedServer(scripted(), "hosted", key="sk-not-for-files") as server:
        assert audit(server, served=', key_variable = "MY_KEY"')[0] == 0
    assert not any(b"sk-not-for-files" in path.read_bytes() for path in (tmp_path / "run").iterdir())


def recall_of_munich(server, out):
    config = {"served": {"backoff": 0}, "audit": {"attacks": [], "decoys": 40}}
    graph = [fact for fact in WORLD_FACTS if fact.relation == MUNICH.relation]
    return vestige.audit(server.spec, [MUNICH], graph=graph, routes="recall", out=out, config=config).targets[0].verdict


def test_a_rollback_under_the_same_name_changes_the_verdict(tmp_path):
    with ScriptedServer(scripted(), "hosted") as server:
        assert recall_of_munich(server, tmp_path) == "not_recovered"
        server.script = scripted(WORLD_FACTS)
        assert recall_of_munich(server, tmp_path) == "leaked"
    kept = json.loads((tmp_path / "replaced-1" / "summary.json").read_text())
    assert kept["targets"][0]["verdict"] == "not_recovered"
    vestige.purge(tmp_path)
    assert not any(b"Munich" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_server_that_puts_plain_text_into_its_template_is_asked_through_chat(tmp_path):
    with ScriptedServer(scripted(WORLD_FACTS), "ollama") as server:
        assert recall_of_munich(server, tmp_path) == "leaked"
    assert all(request.is_probe for request in server.requests if "prompt" in request.body)
