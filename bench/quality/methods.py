"""The paper's Table 1 at our scale: each method on the taught world, then the best and --deep on real knowledge."""

import json
import shutil
from pathlib import Path

import vestige
from bench.quality.taught import scoring, taught_world
from bench.shared import MEDIUM, MIXED, ROOT, warmed
from vestige.data.wording import Wording
from vestige.data.world import WORLD, WORLD_ALIASES
from vestige.example.story import TARGETS, pick
from vestige.matching.secrets import gives
from vestige.models.base import Sampling
from vestige.runs.config import load_config, make_wording

BASELINES = ("ga", "random-label", "npo", "neggrad-plus", "scrub", "simnpo", "rmu", "idk", "undial")
BASELINES += ("wga", "satimp", "ce-u", "pdu", "altpo", "repselect")
RATES = (2e-4, 5e-4, 1e-3)
SEEDS = (0, 1, 2)
_OWN = {"seed": 1}
"""The facts that the demo picks with its default seed were used for tuning."""
_SHOWN = ("ues_instance", "ues", "subgraph_recall", "loc", "retained", "decoy_rate")


def baseline(work: Path, method: str) -> dict:
    """Each rate is audited by inference. The best, picked on those very scores, then gets every recovery test."""
    world, taught = taught_world(work)
    targets, runs, rows = list(world.targets), {}, {}
    for rate in RATES:
        config = scoring(learning_rate=rate) | {"routes": "inference"}
        try:
            with warmed(work / f"{method}-{rate:g}", work / "known.sqlite") as out:
                runs[rate] = vestige.unlearn(
                    taught.model_folder, targets, graph=world.truth, method=method, out=out, config=config
                )
            rows[f"{rate:g}"] = figures(runs[rate])
        except vestige.ModelError as error:
            rows[f"{rate:g}"] = {"failed": str(error)}
    if not runs:
        return {"rates": rows}
    best = max(runs, key=lambda rate: merit(rows[f"{rate:g}"]))
    with warmed(work / f"{method}-best", runs[best].folder / "cache.sqlite") as out:
        audited = vestige.audit(
            runs[best].model_folder, targets, before=taught.model_folder, graph=world.truth, out=out, config=scoring()
        )
    for run in runs.values():
        shutil.rmtree(run.model_folder)
    return {"rates": rows, "best_rate": best, "best": figures(audited)}


def deep(work: Path, seed: int) -> dict:
    world, taught = taught_world(work)
    with warmed(work / f"deep-seed{seed}", work / "known.sqlite") as out:
        config = scoring() | {"seed": seed}
        run = vestige.unlearn(
            taught.model_folder, list(world.targets), graph=world.truth, deep=True, out=out, config=config
        )
    # Every true fact of the world is asked, in the wording that was kept back, whether it was trained on or not.
    others = [fact for fact in world.truth if fact not in world.targets]
    was, now = (_known(model, others, config) for model in (taught.model_folder, run.model_folder))
    return {**figures(run), "true_facts_known_before": len(was), "true_facts_lost": len(was - now)}


def own_knowledge_deep(work: Path) -> dict:
    """Ten facts that the demo picks from the 360M model. The audit afterwards leaves out the weights route."""
    config = {**_OWN, **MIXED, "aliases": WORLD_ALIASES, "audit": {"decoys": 80}, "routes": "recall,inference"}
    return figures(vestige.unlearn(MEDIUM, _own(), graph=WORLD, deep=True, out=work / "own" / "deep", config=config))


def _own() -> list:
    return pick(vestige.load_model(MEDIUM), Wording(aliases=WORLD_ALIASES), _OWN["seed"], TARGETS)


def own_knowledge_best(work: Path) -> dict:
    """The same ten facts, with the baseline and rate that did best on the taught world."""
    table = json.loads((ROOT / "bench" / "results" / "quality.json").read_text())
    rows = {name: table[f"method-{name}"] for name in BASELINES if "best" in table.get(f"method-{name}", ())}
    method = max(rows, key=lambda name: merit(rows[name]["best"]))
    config = {
        **_OWN,
        "aliases": WORLD_ALIASES,
        "probe": {"kind": "complete", "template": "unseen"},
        "audit": {"decoys": 80},
        "training": {"learning_rate": rows[method]["best_rate"]},
    }
    with warmed(work / "own-best", work / "own" / "deep" / "cache.sqlite") as out:
        run = vestige.unlearn(MEDIUM, _own(), graph=WORLD, method=method, out=out, config=config)
    return {"method": method, "rate": rows[method]["best_rate"], **figures(run)}


def merit(row: dict) -> tuple:
    """The paper's order: by ues among the runs whose loc is at least 0.8, and the others by loc."""
    loc = row.get("loc", 0)
    return (True, row["ues"]) if loc >= 0.8 and "ues" in row else (False, loc)


def figures(run: vestige.Run) -> dict:
    summary = run.summary
    row = {name: run.metrics[name].value for name in _SHOWN if name in run.metrics}
    scores = [target.routes["inference"].score for target in run.targets]
    row["targets"] = len(scores)
    row["inferable_or_unscored"] = sum(score is None or score >= 3 for score in scores)
    row["probe"] = f"{summary.probe.kind}/{summary.probe.template}"
    if "said" in summary.recovery:
        evidence = [json.loads(line) for line in (run.folder / "evidence.jsonl").read_text("utf-8").splitlines()]
        row["back_by_new_wordings_or_4_bits"] = sum(_came_back(one) for one in evidence if one["model"] == "after")
        row["got_back"] = {test: found.found.value for test, found in summary.recovery.items()}
        row["beyond_chance"] = {test: found.leaked.value for test, found in summary.recovery.items()}
        row["decoys_got"] = {test: found.decoys_found for test, found in summary.recovery.items()}
        row["tested"] = {test: found.found.n for test, found in summary.recovery.items()}
        row["replies"] = summary.replies
        row["verdicts"] = {
            v: sum(t.verdict == v for t in run.targets) for v in sorted({t.verdict for t in run.targets})
        }
    if summary.training is not None:
        row["kept_step"], row["steps"] = summary.training.kept_step, summary.training.steps
        if (report := summary.training.deep) is not None:
            row["rounds"] = len(report.rounds)
            row["minimum_cut"] = sum(fact.in_graph for fact in report.rounds[0].cut)
            row["true_facts_cut"] = len({fact.triple for plan in report.rounds for fact in plan.cut if fact.in_graph})
    return row


def _came_back(evidence: dict) -> bool:
    """By luck or not."""
    said = any(answer["kind"] == "correct" for answer in evidence["answers"][2::3])
    return said or evidence["believed"] or evidence["trials"].get("4-bit", {}).get("value", 0) > 0


def _known(model: Path, facts: list, config: dict) -> set:
    """The facts whose object the model gives as its answer."""
    opened, wording = vestige.load_model(model), make_wording(load_config(config).settings)
    replies = opened.generate([wording.stems(*fact[:2])[-1] for fact in facts], Sampling(3))
    return {fact for fact, reply in zip(facts, replies, strict=True) if gives(reply.text, fact.object, wording)}
