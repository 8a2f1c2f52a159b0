"""The deletion request of the guide, from the first audit to the record. The peer is the first release."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.shared import ROOT, SMALL, first_release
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
    """Both get one model that the first release taught, as it refuses to unlearn from the guide's fine-tuned one."""
    with TemporaryDirectory() as name:
        release, (shop, ours, theirs) = first_release(Path(name)), (Path(name, one) for one in ("shop", "new", "old"))
        subprocess.run([*EXAMPLE, "make", shop], check=True)
        config = shop / "shop.toml"
        config.write_text(config.read_text().partition("texts =")[0])
        teaching = ["teach", "--model", SMALL, "--facts", "tools.toml", "--system", "prompt.txt", "--out", "../taught"]
        measured(COMMAND, json.dumps([str(release), str(shop), *teaching]))
        for copy in (ours, theirs):
            shutil.copytree(shop, copy)
        # The first release ran its loop only when asked.
        first, now = _followed(release, theirs, ["--deep"]), _followed(ROOT / "src", ours, [])
    return {"now": now, "first_release": first, "to_first_release": now["seconds"] / first["seconds"]}


def _followed(source: Path, shop: Path, to_unlearn: list[str]) -> dict:
    guide, steps = commands("deletion-request.md"), {}
    names = [words[1] for words in guide]
    for program, name, *rest in guide[names.index("scan") : names.index("report") + 1]:
        if program == "python":
            subprocess.run([*EXAMPLE, *rest], cwd=shop, check=True)
        else:
            rest = ["../taught/model" if word == "adapter" else word for word in rest]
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
