"""The peak memory of whole jobs on the 1.7B model, with default settings. Each runs in a fresh process, on Linux."""

import tempfile
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from bench.shared import LARGE
from bench.speed.scale import measured

JOB = """
import vestige
from bench.shared import LARGE
facts = [("Munich", "country", "Germany")]
vestige.{call}
"""
UNLEARNING = JOB.format(call="unlearn(LARGE, facts, out=f'{given}/unlearned')")
AUDITING = JOB.format(call="audit(f'{given}/unlearned/model', facts, before=LARGE, out=f'{given}/audited')")


def row() -> dict:
    """One copy is the weights as a CPU holds them, in float32."""
    with torch.device("meta"):
        copy = 4 * AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(LARGE)).num_parameters() >> 20
    with tempfile.TemporaryDirectory() as folder:
        jobs = {name: measured(code, Path(folder)) for name, code in (("unlearn", UNLEARNING), ("audit", AUDITING))}
    return {"one_copy_mb": copy, **{name: job | {"copies": job["peak_mb"] / copy} for name, job in jobs.items()}}
