"""The deletion request of the guide, from the first audit to the record. The peer is the first release."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.shared import ROOT, first_release
from bench.speed.scale import measured
from tests.guides import commands

COMMAND = """
import contextlib, os
source, folder, *arguments = json.loads(given)
sys.path.insert(0, source)
os.chdir(folder)
from vestige.cli.app import main
with contextlib.redirect_stdout(sys.stderr):
    try:
        main(arguments)
    except SystemExit as end:
        assert not end.code, arguments
"""
EXAMPLE = [sys.executable, ROOT / "examples" / "shop.py"]


def row() -> dict:
    """Both get the same shop and the same fine-tuned model."""
    with TemporaryDirectory() as name:
        shop, ours, theirs = (Path(name, part) for part in ("shop", "ours", "theirs"))
        for job in ("make", "train"):
            subprocess.run([*EXAMPLE, job, shop], check=True)
        for copy in (ours, theirs):
            shutil.copytree(shop, copy)
        # The first release took no training texts, and ran its loop only when asked.
        config = theirs / "shop.toml"
        config.write_text(config.read_text().partition("texts =")[0])
        first, now = _followed(first_release(Path(name)), theirs, ["--deep"]), _followed(ROOT / "src", ours, [])
    return {"now": now, "first_release": first, "to_first_release": now["seconds"] / first["seconds"]}


def _followed(source: Path, shop: Path, to_unlearn: list[str]) -> dict:
    guide, steps = commands("deletion-request.md"), {}
    names = [words[1] for words in guide]
    for program, name, *rest in guide[names.index("scan") : names.index("report") + 1]:
        if program == "python":
            subprocess.run([*EXAMPLE, *rest], cwd=shop, check=True)
        else:
            given = [str(source), str(shop), name, *rest, *(to_unlearn if name == "unlearn" else ())]
            steps[Path(rest[-1]).name] = measured(COMMAND, json.dumps(given))
    del steps["targets.csv"]
    summaries = {run.name: json.loads((run / "summary.json").read_text()) for run in sorted((shop / "runs").iterdir())}
    return {
        "seconds": sum(step["seconds"] for step in steps.values()),
        "peak_mb": max(step["peak_mb"] for step in steps.values()),
        "steps": {name: step["seconds"] for name, step in steps.items()},
        "verdicts": {name: Counter(one["verdict"] for one in run["targets"]) for name, run in summaries.items()},
    }
