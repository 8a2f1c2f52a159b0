"""`vestige.bench`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vestige.api.run import Run, reported
from vestige.benchmarks.run_kg import bench_graph
from vestige.benchmarks.run_texts import BENCHMARKS, bench_texts
from vestige.data.loading import FactSource
from vestige.errors import InputError
from vestige.models.sources import ModelSource
from vestige.runs.config import ConfigSource, load_config, required
from vestige.stores.entries import ToolSource

if TYPE_CHECKING:
    from vestige.unlearning.batch import Batch

_OWN_OPTIONS = {
    "subject": ("rwku",),
    "split": tuple(BENCHMARKS),
    "retrained": ("muse", "tofu"),
    "export": tuple(BENCHMARKS),
    "tools": tuple(BENCHMARKS),
    **dict.fromkeys(("graph", "forget", "retain", "deep", "protocol", "judge"), ("kg",)),
}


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
    method: "str | Callable[[Batch], Any] | Sequence[str | Callable[[Batch], Any]] | None" = None,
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
    if name not in ("kg", *BENCHMARKS):
        raise InputError(f"choose a benchmark from kg, {', '.join(BENCHMARKS)}, not {name}")
    for option, takers in _OWN_OPTIONS.items():
        if option in options and name not in takers:
            raise InputError(f"{name} takes no {option}, which is for {' and '.join(takers)}")
    given = load_config(config, **options | {"system": system})
    if given.limit is not None and given.limit < 1:
        raise InputError("limit must be 1 or more")
    summary = bench_graph(given) if name == "kg" else bench_texts(name, given)
    if summary.bench is None:
        return Run(Path(required(given.export, "export")).expanduser(), summary)
    return reported(required(given.out, "out"), summary)
