"""Teach a tiny model the built-in graph, then make it forget, with nothing scripted."""

import json

import pytest
from transformers import AutoModelForCausalLM

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS
from tests.cli.running import run_cli
from vestige.runs.folder import RunFolder

QUICK = {"audit": {"decoys": 40, "samples": 4}, "search": {"budget": 30}, "probe": {"facts": 80}}


def test_teaching_puts_the_facts_in(taught):
    assert taught.summary.training.recalled > 0.95 * len(WORLD_FACTS)
    assert [fact.believed for fact in vestige.probe(taught.model_folder, [MUNICH, (*MUNICH[:2], "Peru")]).facts] == [
        True,
        False,
    ]


def test_npo_lowers_the_targets_saves_a_plain_model_and_leaves_the_input_alone(taught, tmp_path):
    network = AutoModelForCausalLM.from_pretrained(taught.model_folder)
    # With so few neighbours, rounding decides which checkpoint the usual floor keeps.
    before, config = vestige.load_model(network), QUICK | {"training": {"learning_rate": 2e-3, "keep_above": 0.5}}
    config |= {"weights": {"bits": [], "relearn_steps": 0}, "method": "npo"}
    run = vestige.unlearn(network, [MUNICH, PISA], graph=WORLD_FACTS, out=tmp_path / "run", config=config)
    assert vestige.load_model(network).fingerprint == before.fingerprint

    after = vestige.load_model(AutoModelForCausalLM.from_pretrained(run.model_folder))
    pairs = [("Munich is located in the country of", " Germany"), ("The capital city of Peru is", " Lima")]
    target_drop, other_drop = (
        was - now for was, now in zip(before.logprobs(pairs), after.logprobs(pairs), strict=True)
    )
    assert target_drop > 3 > 1 > other_drop
    assert all(target.before["recall"].status == "leaked" for target in run.targets)
    assert run.metrics["ues_instance"].value >= 0.5

    def facts(folder, name):
        rows = map(json.loads, (folder / name).read_text().splitlines())
        return {(row["subject"], row["relation"], row["object"]) for row in rows}

    # Neither this audit nor a later one measures its cost on facts that were trained on.
    later = vestige.audit(
        run.model_folder, [MUNICH, PISA], before=network, graph=WORLD_FACTS, out=tmp_path / "b", config=config
    )
    # A score's last digits depend on what shared its pass.
    assert dict(later.metrics.pop("utility")) == pytest.approx(dict(run.metrics["utility"]), abs=1e-4)
    assert later.metrics == {name: metric for name, metric in run.metrics.items() if name != "utility"}
    assert facts(run.folder, "neighbours.jsonl")
    assert not facts(run.folder, "retain.jsonl") & facts(run.folder, "neighbours.jsonl")

    then = vestige.audit(network, [PISA], previous=run.folder, routes="recall", out=tmp_path / "c", config=config)
    assert facts(run.folder, "retain.jsonl") <= facts(then.folder, "trained.jsonl")

    saved = (run.model_folder / "model.safetensors").stat().st_mtime_ns
    again = vestige.unlearn(network, [MUNICH, PISA], graph=WORLD_FACTS, out=run.folder, config=config)
    assert (again.targets, (run.model_folder / "model.safetensors").stat().st_mtime_ns) == (run.targets, saved)


def test_the_demo_picks_unlearns_audits_and_prints(taught, tmp_path, capsys):
    config = tmp_path / "demo.toml"
    config.write_text(f"model = '{taught.model_folder}'\naudit.decoys = 40\nsearch.budget = 20\nprobe.facts = 80")
    config.write_text(config.read_text() + "\ntraining = {epochs = 4, rounds = 1}")
    status, out, _ = run_cli(capsys, "demo", "--out", tmp_path / "demo", "--config", config, "--verbose")
    runs = (RunFolder(tmp_path / "demo" / name).summary().training.deep for name in (".", "chains-cut"))
    assert [deep.cuts_chains for deep in runs] == [False, True]
    picked = vestige.check(tmp_path / "demo" / "forget.tsv").facts
    assert (status, len(picked)) == (0, 10)
    assert all(fact in WORLD_FACTS and fact.subject in out for fact in picked)


def test_the_demo_refuses_a_model_that_knows_nothing(tiny_folder, tmp_path):
    with pytest.raises(vestige.ModelError, match="knows only"):
        vestige.demo(out=tmp_path, config={"model": str(tiny_folder)})
