"""How time and memory grow, and how soon the command answers. Each is measured in a fresh process, on Linux."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from bench.shared import ROOT
from bench.speed.scoring import timed

INDEXING = """
from vestige.audit.inputs import Inputs
from vestige.reasoning.search import Searcher
from vestige.runs.config import load_config
started = time.perf_counter()
known = Inputs.load(load_config(None, forget=[("Entity_1", "relation0", "Entity_2")], graph=given))
Searcher(known.graph, known.rules, known.settings.search)
known.graph.distances("Entity_1", 3)
"""
NETWORKX = """
import networkx
started = time.perf_counter()
graph = networkx.MultiDiGraph()
for line in open(given):
    s, r, o = line.rstrip().split("\\t")
    graph.add_edge(s, o, r)
"""
# The model is scripted, so that only Vestige's own work is timed. A first small audit loads the libraries.
AUDITING = """
import tempfile, vestige
from bench.quality.worlds import make_world
from tests.believer import Believer
world = make_world(0, 700, [f"Name{at}" for at in range(5000)])
model, targets = Believer(world.taught), list(world.targets)
for count in (2, int(given)):
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        vestige.audit(model, targets[:count], graph=world.truth, out=out)
"""
SCORING = """
import vestige
from bench.shared import SMALL
pairs = [(f"Parcel {at} was sent from", " Peru") for at in range(int(given))]
model, started = vestige.load_model(SMALL), time.perf_counter()
model.score(pairs)
"""
MEASURED = """
import json, re, sys, time
given, started = sys.argv[1], time.perf_counter()
{code}
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
print(json.dumps({{"seconds": time.perf_counter() - started, "peak_mb": peak}}))
"""


def graph() -> dict:
    """Triples over three tenths as many entities, with hubs: read, indexed and typed."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.tsv"
        small, peer = measured(INDEXING, _written(path, 10**6)), measured(NETWORKX, path)
        large = measured(INDEXING, _written(path, 10**7))
    return {"networkx": peer, "to_networkx": _ratios(small, peer), **_growth(10**6, small, large)}


def targets() -> dict:
    return _growth(200, measured(AUDITING, 200), measured(AUDITING, 2000))


def memory() -> dict:
    return _growth(300, measured(SCORING, 300), measured(SCORING, 3000))


def start_up() -> dict:
    command = Path(sys.executable).with_name("vestige")
    with tempfile.TemporaryDirectory() as folder:
        (facts := Path(folder) / "forget.csv").write_text("subject,relation,object\nMunich,country,Germany\n")
        lines = {
            "python": [sys.executable, "-c", ""],
            "--help": [command, "--help"],
            "check": [command, "check", facts],
        }
        return {name: median(timed(subprocess.check_output, line)[0] for _ in range(9)) for name, line in lines.items()}


def _written(path: Path, size: int) -> Path:
    random, entities = np.random.default_rng(0), size * 3 // 10
    columns = random.integers(entities, size=size), random.integers(37, size=size), entities * random.random(size) ** 4
    with path.open("w") as file:
        file.writelines(f"Entity_{s}\trelation{r}\tEntity_{int(o)}\n" for s, r, o in zip(*columns, strict=True))
    return path


def measured(code: str, given: object) -> dict:
    command = [sys.executable, "-c", MEASURED.format(code=code), str(given)]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def _growth(size: int, small: dict, large: dict) -> dict:
    return {str(size): small, str(10 * size): large, "growth": _ratios(large, small)}


def _ratios(one: dict, other: dict) -> dict:
    return {name: one[name] / other[name] for name in one}
