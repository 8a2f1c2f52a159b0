"""Speed and memory, each beside a plain way of doing the same job in the same run."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import vestige
from bench.shared import SMALL, save
from vestige.beliefs.verify import WORDS, VerifyProbe
from vestige.knowledge.facts import Fact
from vestige.knowledge.wording import Wording
from vestige.knowledge.world import WORLD
from vestige.runs.cache import Cache

PREAMBLE_TOKENS = 430
PAIRS = [("Munich", "Bavaria"), ("Marie_Curie", "Warsaw"), ("Toyota", "Japan"), ("Dover,_Ohio", "United_States")]
RELATIONS = """actedIn created dealsWith diedIn directed edited exports graduatedFrom happenedIn hasAcademicAdvisor
hasCapital hasChild hasCurrency hasMusicalRole hasOfficialLanguage hasWebsite hasWonPrize imports influences
isAffiliatedTo isCitizenOf isConnectedTo isInterestedIn isKnownFor isLeaderOf isLocatedIn isMarriedTo isPoliticianOf
livesIn owns participatedIn playsFor wasBornIn worksAt wroteMusicFor"""


def probes() -> dict:
    """140 verify probes after one long preamble: the prefix tree against one forward pass a probe."""
    model, wording = vestige.load_model(SMALL), Wording()
    verify = VerifyProbe("worked", wording)
    chats = [verify.prompt(Fact(s, relation, o)) for s, o in PAIRS for relation in RELATIONS.split()]

    def encode(system: str) -> list[list[int]]:
        return model.text.encode([model.text.render(replace(chat, system=system)) for chat in chats])

    # The probe's own instructions are padded with background facts to the stated length.
    system, filler = chats[0].system, iter(" ".join(wording.sentence(*f) for f in vestige.check(WORLD).facts).split())
    while _shared_tokens(encode(system)) < PREAMBLE_TOKENS:
        system += " " + next(filler)
    rows, chats = encode(system), [replace(chat, system=system) for chat in chats]
    openers = model.text.first_tokens(WORDS)

    @torch.inference_mode()
    def one_pass(tokens: list[int]) -> list[float]:
        logits = model.engine.network(torch.tensor([tokens]), use_cache=False, logits_to_keep=1).logits
        return [float(logits[0, -1].log_softmax(-1)[word].logsumexp(0)) for word in openers]

    one_pass(rows[0])
    # The two take turns, so that a change in the machine's load falls on both.
    plain, plain_seconds, tree_seconds = [], 0.0, []
    for start in range(0, len(rows), 35):
        started = time.perf_counter()
        plain += map(one_pass, rows[start : start + 35])
        plain_seconds += time.perf_counter() - started
        started = time.perf_counter()
        tree = [choice.logprobs for choice in model.with_cache(Cache()).choose(chats, WORDS)]
        tree_seconds.append(time.perf_counter() - started)
    return {
        "probes": len(chats),
        "preamble_tokens": _shared_tokens(rows),
        "plain_probes_a_second": len(chats) / plain_seconds,
        "tree_probes_a_second": len(chats) / float(np.mean(tree_seconds)),
        "ratio": plain_seconds / float(np.mean(tree_seconds)),
        "largest_logprob_gap": float(np.abs(np.array(plain) - np.array(tree)).max()),
    }


def _shared_tokens(rows: list[list[int]]) -> int:
    return next(at for at, column in enumerate(zip(*rows, strict=False)) if len(set(column)) > 1)


OURS = """
from vestige.api.inputs import Knowledge
from vestige.inference.search import Searcher
from vestige.runs.config import load_config
known = Knowledge.load(load_config(None).updated(forget=[("Entity_1", "relation0", "Entity_2")], graph=path))
Searcher(known.graph, known.rules, known.settings.search)
known.graph.distances("Entity_1", 3)
"""
PEER = """
import networkx
graph = networkx.MultiDiGraph()
for line in open(path):
    s, r, o = line.rstrip().split("\\t")
    graph.add_edge(s, o, r)
"""
MEASURED = """
import json, re, sys, time
path, started = sys.argv[1], time.perf_counter()
{code}
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
print(json.dumps({{"seconds": time.perf_counter() - started, "peak_mb": peak}}))
"""


def graph() -> dict:
    """A million triples over 300,000 entities, with hubs: read, indexed and typed in a fresh process. Linux only."""
    random = np.random.default_rng(0)
    size = 1_000_000
    columns = random.integers(300_000, size=size), random.integers(37, size=size), (300_000 * random.random(size) ** 4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.tsv"
        path.write_text(
            "".join(f"Entity_{s}\trelation{r}\tEntity_{int(o)}\n" for s, r, o in zip(*columns, strict=True))
        )
        ours, peer = (
            json.loads(subprocess.check_output([sys.executable, "-c", MEASURED.format(code=code), path]))
            for code in (OURS, PEER)
        )
    return {"vestige": ours, "networkx": peer, "ratios": {name: ours[name] / peer[name] for name in ours}}


if __name__ == "__main__":
    for benchmark in (probes, graph):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            save("speed", benchmark.__name__, benchmark())
