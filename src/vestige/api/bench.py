"""`vestige.bench`."""

import os
from collections.abc import Sequence
from pathlib import Path

from vestige.api.run import Run, reported
from vestige.benchmarks.pipeline import run_benchmark
from vestige.data.loading import FactSource
from vestige.models.sources import ModelSource
from vestige.runs.config import ConfigSource, Loss, load_config, required
from vestige.runs.default_folder import with_out
from vestige.stores.entries import ToolSource


def bench(
    name: str,
    model: ModelSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    before: ModelSource | None = None,
    data: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    subject: str | None = None,
    split: str | None = None,
    retrained: ModelSource | None = None,
    method: "Loss | Sequence[Loss] | None" = None,
    tools: ToolSource | None = None,
    routes: str | Sequence[str] | None = None,
    system: str | os.PathLike[str] | None = None,
    ability: str | os.PathLike[str] | None = None,
    tasks: str | Sequence[str] | None = None,
    export: str | os.PathLike[str] | None = None,
    graph: FactSource | None = None,
    forget: FactSource | None = None,
    retain: FactSource | None = None,
    judge: ModelSource | None = None,
    deep: bool | None = None,
    protocol: str | None = None,
    config: ConfigSource = None,
) -> Run:
    """Run the benchmark kg, rwku, muse or tofu. `summary.bench.figures` has the table, by model and figure.

    `model` is scored as it is and, for each `method`, after unlearning. With `tools` set to "search" or "retrieve",
    it is also scored as an agent on the benchmark's corpus, and unlearning runs both stages.

    >>> run = vestige.bench("tofu", model, data="tofu", limit=2, out="runs/tofu")
    >>> run.summary.bench.figures["model"]["forget/rouge"].n
    2
    """
    options = {key: value for key, value in locals().items() if key not in ("name", "config") and value is not None}
    given = with_out(load_config(config, **options | {"system": system}), f"bench-{name}")
    summary = run_benchmark(name, given, options)
    if summary.bench is None:
        return Run(Path(required(given.export, "export")).expanduser(), summary)
    return reported(required(given.out, "out"), summary)
