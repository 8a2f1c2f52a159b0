"""Runs the quality rows named, or all of them. A finished row is kept; an interrupted one resumes from its cache."""

import argparse
import logging
import time
from collections import Counter
from functools import partial
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import vestige
from bench.quality import (
    agentic,
    agents,
    benchmarks,
    crawling,
    detector,
    drafting,
    finetuned,
    forgetting,
    ground_truth,
    judges,
    methods,
    probes,
    requests,
    scanning,
    spellings,
    tuning,
)
from bench.shared import DATA, ROOT, save
from bench.stores import mixed
from vestige.reporting.outcome import way
from vestige.runs.folder import RunFolder


def demo(work: Path) -> dict:
    """Each of its two runs."""
    folder = vestige.demo(out=work / "demo").folder
    row = {"peak_mb": getrusage(RUSAGE_SELF).ru_maxrss // 1024}
    for name, summary in {
        "no-deep": RunFolder(folder).summary(),
        "default": RunFolder(folder / "chains-cut").summary(),
    }.items():
        metrics = {metric: one.value for metric, one in summary.metrics.items()}
        row[name] = {"ended": dict(Counter(map(way, summary.targets))), "given_up": len(summary.given_up), **metrics}
    return row


ROWS = {
    "demo": demo,
    "probe-built-in": partial(probes.built_in, renamed=False),
    "probe-unknown-relations": partial(probes.built_in, renamed=True),
    "probe-codex": probes.codex,
    "probe-paper": probes.paper,
    "audit-yago": probes.yago_audit,
    "judge-rules": judges.rules,
    "judge-1.7b": judges.language_model,
    **{
        f"truth-world{seed}{name}": partial(ground_truth.row, seed=seed, dropped=dropped)
        for seed in ground_truth.TEST_WORLDS
        for name, dropped in (("", 0.0), ("-thinned", 0.7), ("-no-graph", 1.0))
    },
    **{f"crawl-360m-{half}": partial(crawling.own_knowledge, half=half) for half in (0, 1)},
    "crawl-rwku": crawling.rwku,
    **{f"draft-{family}": partial(drafting.row, family=family) for family in finetuned.FAMILIES},
    **{f"finetuned-known-{family}": partial(finetuned.known, family=family) for family in finetuned.FAMILIES},
    **{
        f"finetuned-twin-{given}-{family}": partial(finetuned.twin, family=family, given=given)
        for given in ("graph", "no-graph", "tools")
        for family in finetuned.FAMILIES
    },
    **{
        f"finetuned-{method}-{family}": partial(finetuned.hidden, family=family, method=method)
        for method in finetuned.METHODS
        for family in finetuned.FAMILIES
    },
    **{
        f"forget-{row.__name__}-{family}": partial(row, family=family)
        for row in (forgetting.default, forgetting.twin, forgetting.requests, forgetting.retrained)
        for family in finetuned.FAMILIES
    },
    **{f"forget-{method}-gpt2": partial(forgetting.peer, family="gpt2", method=method) for method in forgetting.PEERS},
    "finetuned-extra-attacks": finetuned.extra_attacks,
    "finetuned-plot": finetuned.plot,
    **{f"method-{name}": partial(methods.baseline, method=name) for name in methods.BASELINES},
    **{f"deep-seed{seed}": partial(methods.deep, seed=seed) for seed in methods.SEEDS},
    "360m-deep": methods.own_knowledge_deep,
    "360m-best": methods.own_knowledge_best,
    "detector": detector.row,
    "spellings": spellings.row,
    "scan-pii": scanning.planted,
    "scan-mixed": mixed.row,
    "agent-taught": agents.taught,
    **{f"agent-{kind}": partial(agents.recovery, kind=kind) for kind in agents.KINDS},
    "agentic-tuning": tuning.row,
    "agentic-untreated": agentic.untreated,
    **{f"agentic-untreated-{change}": partial(agentic.untreated, change=change) for change in ("tool", "length")},
    "agentic-prompted": agentic.prompted,
    "agentic-stage1": agentic.first_stage,
    **{f"agentic-demonstrations{seed}": partial(agentic.demonstrations, seed=seed) for seed in agentic.SEEDS},
    **{f"agentic-both{seed}": partial(agentic.both, seed=seed) for seed in agentic.SEEDS},
    **{
        f"agentic-both{seed}-{change}": partial(agentic.both, seed=seed, change=change)
        for seed in agentic.SEEDS
        for change in ("tool", "length", "guard")
    },
    **{f"agentic-{name}": partial(benchmarks.second_stage, name=name) for name in ("rwku", "muse")},
    "kg-codex": benchmarks.codex,
    "tofu": benchmarks.tofu,
    "rwku": benchmarks.rwku,
    "muse": benchmarks.muse,
    "requests": requests.row,
}
NEED_DATA = ("probe-codex", "probe-paper", "audit-yago", "scan-pii")
NEED_DATA += ("kg-codex", "tofu", "rwku", "muse", "requests", "crawl-rwku", "agentic-rwku", "agentic-muse")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "quality", help="delete it to measure afresh")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("vestige").setLevel(logging.INFO)
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.rows or ROWS:
        done = options.work / f"{name}.done"
        if done.exists():
            print(f"{name}: finished earlier")
        elif name in NEED_DATA and not DATA.is_dir():
            print(f"{name}: skipped, as there is no {DATA}. Set VESTIGE_DATA.")
        else:
            started = time.monotonic()
            figures = ROWS[name](options.work)
            save("quality", name, {**figures, "seconds": round(time.monotonic() - started)})
            done.touch()


if __name__ == "__main__":
    main()
