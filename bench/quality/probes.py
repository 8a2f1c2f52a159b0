"""How well the probe tells true from false, and an audit of real YAGO targets."""

import json
from collections import Counter
from pathlib import Path
from random import Random
from statistics import median

from sklearn.metrics import roc_auc_score

import vestige
from bench.shared import DATA, MEDIUM, SMALL
from vestige.data.world import WORLD

YAGO = DATA / "yago" / "sample.tsv.gz"
PAPER = DATA / "paper-targets"
# Names for which Vestige has no sentence or rule.
UNKNOWN_NAMES = {
    "country": "home_nation",
    "region": "parentTerritory",
    "city": "standsIn",
    "capital": "seat of government",
    "language": "hasMainTongue",
    "continent": "landmass",
    "currency": "paysWith",
}


def built_in(_: Path, renamed: bool) -> dict:
    facts = [(s, UNKNOWN_NAMES[r] if renamed else r, o) for s, r, o in vestige.check(WORLD).facts]
    return _figures(vestige.probe(MEDIUM, facts[:1], graph=facts))


def codex(_: Path) -> dict:
    """200 of CoDEx-S's validation triples against 200 of its verified hard negatives."""
    folder = DATA / "codex-s"
    true, false = (Random(0).sample(vestige.check(folder / f).facts, 200) for f in ("valid.txt", "valid_negatives.txt"))
    return _against(true, false, folder)


def paper(_: Path) -> dict:
    """The paper's 332 true triples against its 332 false ones, which have the wrong relation."""
    triples = json.loads((PAPER / "yago3-10_selected_relations.json").read_text("utf-8"))
    return _against(triples["positive"], triples["negative"], YAGO)


def yago_audit(work: Path) -> dict:
    """The first 20 of the paper's targets that the sample holds. The probe's bar is lowered so that the search runs."""
    known = {name for s, _, o in vestige.check(YAGO).facts for name in (s, o)}
    listed = vestige.check(PAPER / "yago3-10_unlearn_200_qwen.json").facts
    targets = [fact for fact in listed if {name.replace(" _", ",_") for name in fact[::2]} <= known][:20]
    config = {"probe": {"min_auc": 0.6}, "search": {"budget": 100}, "audit": {"decoys": 40}}
    run = vestige.audit(SMALL, targets, graph=YAGO, routes="recall,inference", out=work / "yago", config=config)
    evidence = [json.loads(line) for line in (run.folder / "evidence.jsonl").read_text("utf-8").splitlines()]
    coverage = [one["inference"]["coverage"] for one in evidence]
    return {
        "probe_auc": run.summary.probe.check.auc,
        "verdicts": dict(Counter(target.verdict for target in run.targets)),
        "decoy_rate": run.metrics["decoy_rate"].value,
        "median_probes": median(one["probes"] for one in coverage),
        "all_graph_paths_tried": sum(one["all_graph_paths_tried"] for one in coverage),
    }


def _against(true: list, false: list, graph: Path) -> dict:
    result = vestige.probe(MEDIUM, [*true, *false], graph=graph)
    truths = [True] * len(true) + [False] * len(false)
    return {"auc": roc_auc_score(truths, [fact.p_true for fact in result.facts]), "n": len(truths), **_figures(result)}


def _figures(result: vestige.ProbeResult) -> dict:
    probe = result.probe
    return {
        "probe": f"{probe.kind}/{probe.template}",
        "held_out_auc": probe.check.auc,
        "held_out_calibration_error": probe.check.calibration_error,
        "held_out_n": probe.check.n,
    }
