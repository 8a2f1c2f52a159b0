"""Whole jobs on the 135M model with default settings, by stage. The peer is the first release, on the same files."""

import json
from collections import Counter
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import vestige
from bench.shared import MIXED, ROOT, SMALL, first_release
from bench.speed.scale import measured
from vestige.data.wording import Wording
from vestige.data.world import WORLD, WORLD_ALIASES
from vestige.example.story import pick

JOB = """
import logging
from pathlib import Path
job, stages = json.loads(given), []
sys.path.insert(0, job.pop("source"))
import vestige
log = logging.getLogger("vestige")
log.setLevel(logging.INFO)
log.addFilter(lambda record: stages.append((time.perf_counter(), record.getMessage())))
run = getattr(vestige, job.pop("command"))(**job)
stages.append((time.perf_counter(), ""))
Path(run.folder, "stages.json").write_text(json.dumps(stages))
"""
STAGES = {
    "calibration": ("Finding out which", "Choosing and calibrating", "Probing the"),
    "earlier model": ("on the earlier model",),
    "inference": ("'chain'", "'own-edge'"),
    "weights": ("-bit'", "'nf4'", "'q4_k_m'", "'relearned'", "'checkpoints'"),
    "recall": ("Running the attack",),
    "the loop's attacks": ("Looking for", "own words", "Checking the held"),
    "aiming and training": ("Aiming", "Round ", "Unlearning "),
    "cost": ("Measuring", "nearby facts"),
}


def audit(count: int) -> dict:
    facts = _facts(count)
    with TemporaryDirectory() as folder:
        (ours, _), (theirs, _) = (_job("audit", facts, one) for one in (ROOT / "src", first_release(Path(folder))))
    del theirs["stages"]  # It has others.
    return {"now": ours, "first_release": theirs, "to_first_release": ours["seconds"] / theirs["seconds"]}


def mixed() -> dict:
    """What bfloat16 would save at most in an audit of 3, with nothing scored again, and what it changes for decoys."""
    facts = _facts(3)
    (exact, wanted), (rounded, found) = (_job("audit", facts, ROOT / "src", **config) for config in ({}, MIXED))
    changed = {
        kind: {"count": sum(found[kind].get(key) != one for key, one in items.items()), "of": len(items)}
        for kind, items in wanted.items()
    }
    return {"float32": exact, "mixed": rounded, "changed": changed}


def unlearning() -> dict:
    return _job("unlearn", _facts(3), ROOT / "src")[0]


def _facts(count: int) -> list:
    return pick(vestige.load_model(SMALL), Wording(aliases=WORLD_ALIASES), 0, count)


def _job(command: str, facts: list, source: Path, **config) -> tuple[dict, dict]:
    """Its figures, and what the decoys got."""
    with TemporaryDirectory() as folder:
        out = Path(folder, "run")
        job = {"source": source, "command": command, "model": SMALL, "forget": facts, "graph": WORLD, "out": out}
        found = measured(JOB, json.dumps(job | {"config": {"aliases": WORLD_ALIASES, **config}}, default=str))
        stages, summary = (json.loads((out / f"{name}.json").read_text()) for name in ("stages", "summary"))
        decoys = [json.loads(line) for line in (out / "decoys.jsonl").read_text().splitlines()]
    seconds = Counter()
    for (start, text), (end, _) in pairwise(one for one in stages if not one[1].startswith(" ")):
        name = next((name for name, marks in STAGES.items() if any(mark in text for mark in marks)), "other")
        seconds[name] += end - start
    costs = {name: one for name, one in summary["metrics"].items() if name in ("retained", "utility")}
    verdicts = Counter(one["verdict"] for one in summary["targets"])
    items = {
        "replies": {answer["prompt"]: answer["reply"] for one in decoys for answer in one["answers"]},
        "chains": {one["id"]: bool(one.get("trials", {}).get("chain", {}).get("value")) for one in decoys},
        "decoy_verdicts": {one["id"]: one["called_leaked"] for one in decoys},
    }
    return found | costs | {"stages": dict(seconds), "verdicts": verdicts}, items
