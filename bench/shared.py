"""What the speed and quality runs share."""

import json
import os
import platform
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from filelock import FileLock

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("VESTIGE_DATA", ROOT.parent / "shared" / "data"))
SMALL, MEDIUM, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
RELEASE = "27dc43d"
GRANITE = "ibm-granite/granite-4.0-350m"
MIXED = {"local": {"dtype": "mixed"}}


def save(table: str, row: str, figures: dict) -> None:
    """Put one row into bench/results/<table>.json, and print it."""
    path = ROOT / "bench" / "results" / f"{table}.json"
    path.parent.mkdir(exist_ok=True)
    with FileLock(Path(gettempdir()) / f"vestige-{table}.lock"):
        rows = json.loads(path.read_text()) if path.exists() else {}
        rows[row] = {**_rounded(figures), "machine": _machine()}
        path.write_text(json.dumps(dict(sorted(rows.items())), indent=1) + "\n")
    print(row, json.dumps(rows[row]), flush=True)


def first_release(folder: Path) -> Path:
    """Its source, unpacked into the folder."""
    subprocess.run(f"git archive {RELEASE} src | tar -x -C {folder}", shell=True, cwd=ROOT, check=True)
    return folder / "src"


@contextmanager
def warmed(out: Path, cache: Path):
    """A run folder that starts with the answers in `cache`. If there is no such file, this run's become it."""
    if cache.exists() and not out.exists():
        out.mkdir()
        shutil.copy(cache, out / "cache.sqlite")
    yield out
    if not cache.exists() and cache.parent.exists():
        shutil.copy(out / "cache.sqlite", cache)


def _machine() -> str:
    import torch

    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{os.cpu_count()} cores, {platform.machine()}{gpu}"


def _rounded(value):
    if isinstance(value, dict):
        return {key: _rounded(inner) for key, inner in value.items()}
    return float(f"{value:.3g}") if isinstance(value, float) else value
