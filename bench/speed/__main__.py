"""Runs the speed rows named, or all of them. Nothing else should be running."""

import argparse
from functools import partial

import torch

from bench.shared import save
from bench.speed import (
    auditing,
    generating,
    jobs,
    large,
    reinforcing,
    reports,
    request,
    scale,
    scanning,
    scoring,
    sifting,
    training,
)

ROWS = {
    "scoring": scoring.row,
    "sifting": sifting.row,
    "generation": generating.row,
    "training-step": training.row,
    "audit": auditing.row,
    "audit-3": partial(jobs.audit, 3),
    "audit-20": partial(jobs.audit, 20),
    "audit-mixed": jobs.mixed,
    "unlearn-3": jobs.unlearning,
    "request": request.row,
    "no-graph": auditing.no_graph,
    "rl-step": reinforcing.row,
    "graph": scale.graph,
    "targets": scale.targets,
    "memory": scale.memory,
    "memory-unlearn": large.unlearning,
    "report": reports.report,
    "memory-audit": large.auditing,
    "scan-documents": scanning.documents,
    "scan-names": scanning.names,
    "scan-log": scanning.log,
    "start-up": scale.start_up,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    named = parser.parse_args().rows
    if unknown := set(named) - set(ROWS):
        parser.error(f"no such row: {', '.join(unknown)}")
    for name in named or ROWS:
        save("speed", name, ROWS[name]() | {"threads": torch.get_num_threads()})
