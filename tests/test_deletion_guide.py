import csv
import json
import os
import shutil
from pathlib import Path
from uuid import uuid4

import psycopg

import vestige
from tests.cli.running import run_cli
from tests.guides import ROOT, commands, follow

SMALL = """
audit = {decoys = 40, attacks = [], answer_tokens = 8}
search.budget = 20
probe.facts = 80
weights = {bits = [4], relearn_steps = 0}
agent = {questions = ["direct"], controls = 4, turn_tokens = 8}
training = {rounds = 1, learning_rate = 2e-3, checks = 0, epochs = 24}
"""
TEACHING = "training = {lora_rank = 0, learning_rate = 5e-3, epochs = 80, batch_size = 64}"


def rows(name):
    with Path(name).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def summary(run):
    return json.loads(Path("runs", run, "summary.json").read_text())


def test_the_guide_goes_from_names_to_a_purged_record(tiny_folder, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VESTIGE_CACHE", str(tmp_path / "cache"))
    if server := os.environ.get("VESTIGE_TEST_POSTGRES"):
        name = f"shop{uuid4().hex}"
        with psycopg.connect(server, autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("CRM_URL", server.replace("/postgres?", f"/{name}?").replace(":", "+psycopg:", 1))
    make, enter, train, *steps, purge = commands("deletion-request.md")
    follow(capsys, make, tiny_folder)
    follow(capsys, enter, tiny_folder)
    Path("teaching.toml").write_text(TEACHING)
    Path("shop.toml").write_text(Path("shop.toml").read_text() + SMALL)
    follow(capsys, [*train, "--epochs", "1"], tiny_folder)
    assert vestige.load_model("adapter").fingerprint != vestige.load_model(tiny_folder).fingerprint
    # An adapter cannot teach a random model much, so one that was taught in full takes its place.
    shutil.rmtree("adapter")
    taught = vestige.teach(tiny_folder, "tools.toml", system="prompt.txt", out="runs/shop", config="teaching.toml")
    shutil.move(taught.model_folder, "adapter")
    drafting, *_ = (follow(capsys, words, tiny_folder) for words in steps)

    targets = rows("targets.csv")
    assert [row["relation"] for row in targets] == ["email", "date_of_birth", "postcode", "town"] * 3
    assert "namesake" in drafting and "mention" in drafting
    before, after, second = map(summary, ("before", "after", "second"))
    # The first person has a namesake, so the model was taught two values for each of their facts.
    assert sum(one["routes"]["recall"]["status"] == "leaked" for one in before["targets"][4:]) >= 6
    assert any("postcode" in one["routes"]["inference"]["reason"] for one in before["targets"][3::4])
    assert sum(one["routes"]["recall"]["status"] == "leaked" for one in after["targets"]) <= 3
    assert all(one["copies_before"] >= 1 and one["copies"] == 0 for one in after["targets"])
    assert after["models"]["before"]["fingerprint"] == before["models"]["model"]["fingerprint"]
    assert "ues" in after["metrics"]
    assert [one["request"] for one in second["targets"]] == ["R-102"] * 4 + ["R-101"] * 12

    people = {row["subject"] for row in targets}
    for name in ("retain.jsonl", "neighbours.jsonl"):
        used = {json.loads(line)["subject"] for line in Path("runs/second", name).read_text().splitlines()}
        assert used and not used & people

    secrets = {*(row["object"] for row in targets), *(name.partition(" (")[0] for name in people)}
    record = Path("record.html").read_text()
    assert "R-101" in record and not [secret for secret in secrets if secret in record]

    def holding():
        folders = [*(Path("runs", run) for run in ("before", "unlearned", "after")), tmp_path / "cache"]
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        files = [path for path in files if path.parent.name != "model"]
        return [path for path in files if any(secret.encode() in path.read_bytes() for secret in secrets)]

    assert len(holding()) > 10
    Path("runs/after/notes.txt").write_text("mine")
    assert "--previous" in follow(capsys, purge, tiny_folder)
    assert holding() == []
    assert Path("runs/after/notes.txt").exists() and Path("runs/unlearned/model/model.safetensors").exists()
    assert "R-101" in Path("runs/after/report.html").read_text()
    status, _, err = run_cli(capsys, *steps[-1][1:-1], "runs/third")
    assert (status, "was purged" in err) == (2, True)
