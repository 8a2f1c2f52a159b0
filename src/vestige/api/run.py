"""What the commands that write a run folder return."""

import os
from dataclasses import dataclass
from pathlib import Path

from vestige.audit.verdict import gate_failures
from vestige.reporting.page import write_page
from vestige.runs.folder import RunFolder
from vestige.runs.records import Metric, TargetResult
from vestige.runs.summary import Summary


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    summary: Summary

    @property
    def targets(self) -> list[TargetResult]:
        return self.summary.targets

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.summary.metrics

    @property
    def model_folder(self) -> Path | None:
        """The trained model, after `unlearn` or `teach`."""
        return None if self.summary.training is None or self.summary.dry_run else self.folder / "model"

    @property
    def passes_gate(self) -> bool:
        return not gate_failures(self.summary)


def reported(out: str | os.PathLike[str], summary: Summary) -> Run:
    """Write the report of a run that has just ended, and of the runs that a benchmark made inside it."""
    folder = RunFolder(out)
    inner = [RunFolder(one.parent) for one in sorted(folder.path.glob("*/summary.json")) if summary.bench]
    for one in [] if summary.dry_run else [*inner, folder]:
        write_page(one)
    return Run(folder.path, summary)
