"""Real kills, a real limit on what can be written, and a second run on the same folder.

VESTIGE_KILLS sets the number of kills, and adds the slower jobs: `--deep`, and both stages of `--tools`.
"""

import multiprocessing
import os
import resource
import signal
import time
from random import Random

import pytest
import torch

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS
from vestige.data.world import WORLD
from vestige.runs.folder import RunFolder
from vestige.training import loop

KILLS = int(os.environ.get("VESTIGE_KILLS", 4))
CONFIG = {
    "audit": {"decoys": 40, "attacks": [], "answer_tokens": 4},
    "search": {"budget": 10},
    "probe": {"facts": 48, "kind": "complete", "template": "sentence"},
    "training": {"epochs": 24, "checks": 2, "learning_rate": 1e-3},
    "routes": "recall,inference",
    "method": "npo",
}
JOBS = {"audit": (vestige.audit, {"config": CONFIG}), "unlearn": (vestige.unlearn, {"config": CONFIG})}
if "VESTIGE_KILLS" in os.environ:
    AGENT = {"turn_tokens": 8, "questions": ["direct"], "controls": 4}
    BOTH = {"routes": "tools", "agent": AGENT, "reinforce": {"warm_steps": 8, "steps": 4, "pairs": 2, "group": 2}}
    FIND = {"name": "find", "kind": "search", "graph": WORLD, "results": 1}
    JOBS["deep"] = vestige.unlearn, {"deep": True, "config": CONFIG}
    JOBS["tools"] = vestige.unlearn, {"tools": [FIND], "config": CONFIG | BOTH}


def started(command, model, out, most_bytes=None):
    """A process of its own. It ends with status 2 on bad input, as the command does, and leaves the message."""

    def work():
        torch.set_num_threads(1)
        loop.SECONDS_BETWEEN_CHECKPOINTS = 0.05
        if most_bytes:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
        try:
            function, options = JOBS[command]
            function(model, [MUNICH, PISA], graph=WORLD_FACTS, out=out, **options)
        except vestige.InputError as error:
            out.with_suffix(".error").write_text(str(error))
            raise SystemExit(2) from error

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def finished(process):
    process.join(200)
    return process.exitcode


def outcome(out):
    """Log-probabilities may differ in their last digits with what shares a pass, so reasons are left out."""
    summary = RunFolder(out).summary()
    statuses = [(t.verdict, [(r.status, r.score) for r in t.routes.values()]) for t in summary.targets]
    return statuses, summary.metrics, summary.models["model"].fingerprint


@pytest.fixture(scope="module", params=JOBS)
def whole(request, taught, tmp_path_factory):
    """The command, what it gives when nothing disturbs it, and how long that takes."""
    out, began = tmp_path_factory.mktemp("whole") / "run", time.monotonic()
    assert finished(started(request.param, taught.model_folder, out)) == 0
    return request.param, outcome(out), time.monotonic() - began


def test_a_run_that_is_killed_again_and_again_ends_the_same(whole, taught, tmp_path):
    (command, expected, seconds), random, kills = whole, Random(0), 0
    while kills < KILLS:
        out = tmp_path / f"run{kills}"
        while kills < KILLS:
            process = started(command, taught.model_folder, out)
            process.join(random.uniform(0, 0.6 * seconds))
            process.kill()
            if finished(process) != -signal.SIGKILL:
                assert process.exitcode == 0
                break
            kills += 1
        assert finished(started(command, taught.model_folder, out)) == 0
        assert outcome(out) == expected


def test_a_full_disk_is_named_and_the_same_command_then_finishes(whole, taught, tmp_path):
    command, expected, _ = whole
    for most_bytes in (300, 3_000, 30_000, 100_000):
        assert finished(started(command, taught.model_folder, tmp_path / "run", most_bytes)) == 2
        assert str(tmp_path / "run") in (tmp_path / "run.error").read_text()
        assert not (tmp_path / "run" / "summary.json").exists()

    first = started(command, taught.model_folder, tmp_path / "run")
    second = started(command, taught.model_folder, tmp_path / "run")
    assert sorted(map(finished, (first, second))) == [0, 2]
    assert "in use by another run" in (tmp_path / "run.error").read_text()
    assert outcome(tmp_path / "run") == expected
