"""Two processes, started by Accelerate, against one."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import vestige
from tests.believer import MUNICH, PISA
from vestige.data.world import WORLD

# An odd batch, and a last one that leaves a process without a forget example.
CONFIG = """
deep = true
probe = { facts = 48, kind = "complete", template = "sentence" }
search = { budget = 20 }
audit = { decoys = 40, attacks = ["sampled"], samples = 4, answer_tokens = 6 }
weights = { bits = [4], relearn_steps = 2 }
training = { epochs = 3, batch_size = 5, rounds = 1, checks = 2, learning_rate = 2e-3 }
"""


@pytest.fixture(scope="module")
def job(taught, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    (folder / "forget.tsv").write_text("".join("\t".join(fact) + "\n" for fact in (MUNICH, PISA)))
    (folder / "job.toml").write_text(
        f"model = '{taught.model_folder}'\nforget = 'forget.tsv'\ngraph = '{WORLD}'{CONFIG}"
    )
    return folder / "job.toml", vestige.unlearn(out=folder / "alone", config=folder / "job.toml")


def launch(kind, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", kind, "--num_processes", "2"]
    command += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, "-m", "vestige", *arguments]
    # The launcher starts several processes only for these two kinds. With no GPU in sight they use the CPU.
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, timeout=280)


@pytest.mark.parametrize("kind", ["--multi_gpu", "--use_fsdp"])
def test_two_processes_give_what_one_gives(job, taught, tmp_path, kind):
    config, alone = job
    ended = launch(kind, "unlearn", "--config", config, "--out", tmp_path)
    assert ended.returncode == 0, ended.stderr[-3000:]
    assert ended.stdout.count("Report:") == 1

    start, one, two = (
        load_file(run / "model" / "model.safetensors") for run in (taught.folder, alone.folder, tmp_path)
    )
    moved, gap = (torch.cat([(one[name] - other[name]).flatten() for name in one]).norm() for other in (start, two))
    assert gap < 0.01 * moved
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["training"]["curves"]["loss"] == pytest.approx(alone.summary.training.curves["loss"], abs=1e-3)
    assert [target["verdict"] for target in summary["targets"]] == [target.verdict for target in alone.targets]
    assert {name: metric["value"] for name, metric in summary["metrics"].items()} == pytest.approx(
        {name: metric.value for name, metric in alone.metrics.items()}
    )
    # The first process fed the model only its share of the audit.
    assert (
        summary["models"]["model"]["usage"]["prompt_tokens"]
        < 0.75 * alone.summary.models["model"].usage["prompt_tokens"]
    )
