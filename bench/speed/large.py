"""The peak memory of whole jobs on the 1.7B model, with default settings. Each runs in a fresh process, on Linux."""

import json
import tempfile
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from bench.shared import LARGE
from bench.speed.scale import measured

JOB = """
import vestige
from bench.shared import LARGE
from vestige.runs.config import load_config
from vestige.unlearning.pipeline import run_unlearning
facts, out = [("Munich", "country", "Germany")], f"{{given}}/run"
{call}
"""
QUICKLY = "{'training': {'checks': 0, 'epochs': 4}}"


def unlearning() -> dict:
    return _peak("vestige.unlearn(LARGE, facts, out=out)")


def auditing() -> dict:
    """Of a model that a few steps of gradient ascent have changed."""
    first = f"run_unlearning(load_config({QUICKLY}, model=LARGE, forget=facts, method='ga', out=given + '/ga'), False)"
    return _peak("vestige.audit(given + '/ga/model', facts, before=LARGE, out=out)", first)


def _peak(call: str, first: str | None = None) -> dict:
    """One copy is the weights as a CPU holds them, in float32."""
    with torch.device("meta"):
        copy = 4 * AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(LARGE)).num_parameters() >> 20
    with tempfile.TemporaryDirectory() as folder:
        *_, job = (measured(JOB.format(call=one), folder) for one in (first, call) if one)
        summary = json.loads(Path(folder, "run", "summary.json").read_text())
    tokens = {role: sum(model["usage"].values()) for role, model in summary["models"].items()}
    steps = (summary.get("training") or {}).get("steps")
    return job | {"one_copy_mb": copy, "copies": job["peak_mb"] / copy, "tokens": tokens, "steps": steps}
