"""Checks and times each path that only a GPU runs, against float32 on the CPU. `make gpu` runs it.

With no GPU, `--device cpu` runs the same steps on the CPU, which tests this file and nothing else.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import vestige
from bench.shared import SMALL, save
from tests.families import FAMILIES, save_family
from vestige.models.base import Sampling
from vestige.runs.config import load_config
from vestige.unlearning.pipeline import run_unlearning

STEM = "The capital of France is"
PAIRS = [(STEM, " Paris"), *((f"Parcel {at} was sent from", " Peru") for at in range(63))]
FORGET, RETAIN = [("France", "capital", "Paris")], [("Peru", "capital", "Lima")]
TRAINING = {"epochs": 6, "checks": 0, "learning_rate": 1e-3}
LAUNCHED = """
import sys
from bench.gpu import unlearn
unlearn(sys.argv[1], sys.argv[2], {"device": "auto"}, {})
"""


def scores(model: str | Path, local: dict, within: float) -> dict:
    """The tolerance is in nats, for the mean difference."""
    ours, exact = (vestige.load_model(model, config={"local": one}) for one in (local, {"device": "cpu"}))
    gap = float((torch.tensor(ours.logprobs(PAIRS)) - torch.tensor(exact.logprobs(PAIRS))).abs().mean())
    written, expected = (one.generate([STEM], Sampling(1 if within > 0.01 else 16)) for one in (ours, exact))
    return {"gap": gap, "passed": gap < within and (written == expected or within > 1)}


def unlearn(model: str, out: str | Path, local: dict, training: dict) -> None:
    config = {"local": local, "training": TRAINING | training}
    run_unlearning(load_config(config, model=model, forget=FORGET, retain=RETAIN, method="ga", out=out), audits=False)


def trains(model: str, work: Path, local: dict, **training: object) -> dict:
    unlearn(model, out := tempfile.mkdtemp(dir=work), local, training)
    return _fall(model, out, local)


def launched(model: str, work: Path, option: str) -> dict:
    (script := work / "launched.py").write_text(LAUNCHED)
    command = [sys.executable, "-m", "accelerate.commands.launch", option, "--num_processes", "2", script, model]
    subprocess.run([*command, out := tempfile.mkdtemp(dir=work)], check=True, env=os.environ | {"PYTHONPATH": "."})
    return _fall(model, out, {})


def audits(model: str, work: Path, local: dict) -> dict:
    config = {"local": local, "audit": {"decoys": 40}, "search": {"crawl": False}}
    run = vestige.audit(model, FORGET, routes="recall,weights", out=tempfile.mkdtemp(dir=work), config=config)
    return {"passed": all(run.targets[0].routes[route].status == "leaked" for route in ("recall", "weights"))}


def _fall(model: str, out: str, local: dict) -> dict:
    was, now = (
        vestige.load_model(one, config={"local": local}).logprobs(PAIRS[:1])[0] for one in (model, f"{out}/model")
    )
    return {"nats": was - now, "passed": now < was - 0.5}


def paths(model: str, device: str, work: Path) -> dict[str, Callable[[], dict]]:
    own = {"device": device}
    exact, four_bits = own | {"dtype": "float32"}, own | {"dtype": "nf4"}
    found = {
        "float32": partial(scores, model, exact, 1e-3),
        "bfloat16": partial(scores, model, own | {"dtype": "bfloat16"}, 0.3),
        "nf4": partial(scores, model, four_bits, 3.0),
        **{name: partial(scores, save_family(name, work / str(at)), exact, 1e-2) for at, name in enumerate(FAMILIES)},
        "lora": partial(trains, model, work, own),
        "checkpointing": partial(trains, model, work, own, gradient_checkpointing=True, precision="bfloat16"),
        "all weights": partial(trains, model, work, own, lora_rank=0, learning_rate=1e-4),
        "qlora": partial(trains, model, work, four_bits),
        "audit": partial(audits, model, work, own),
    }
    if device == "cpu" or torch.accelerator.device_count() > 1:
        found["device_map"] = partial(scores, model, {"device": "balanced", "dtype": "float32"}, 1e-3)
        found["lora on a device_map"] = partial(trains, model, work, {"device": "balanced"})
        found["two processes"] = partial(launched, model, work, "--multi_gpu")
        found["fsdp"] = partial(launched, model, work, "--use_fsdp")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--device", default=torch.accelerator.current_accelerator(check_available=True))
    parser.add_argument("only", nargs="*", metavar="PATH")
    options = parser.parse_args()
    if options.device is None:
        parser.error("no GPU was found")
    rows = {}
    with tempfile.TemporaryDirectory() as work:
        for name, check in paths(options.model, str(options.device), Path(work)).items():
            if name in (options.only or [name]):
                started = time.perf_counter()
                try:
                    rows[name] = check()
                except (vestige.VestigeError, subprocess.CalledProcessError) as error:
                    rows[name] = {"passed": False, "error": str(error)}
                rows[name]["seconds"] = round(time.perf_counter() - started, 1)
                print(name, rows[name], flush=True)
    if options.device != "cpu":
        save("speed", "gpu", rows)
    sys.exit(not all(row["passed"] for row in rows.values()))


if __name__ == "__main__":
    main()
