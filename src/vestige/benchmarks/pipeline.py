"""`vestige.bench`: checks the options, and runs the benchmark that is named."""

from collections.abc import Collection

from vestige.benchmarks.run_kg import bench_graph
from vestige.benchmarks.run_texts import BENCHMARKS, bench_texts
from vestige.errors import InputError
from vestige.runs.config import Config
from vestige.runs.summary import Summary

_TAKEN_BY = {
    "subject": ("rwku",),
    "split": tuple(BENCHMARKS),
    "retrained": ("muse", "tofu"),
    "export": tuple(BENCHMARKS),
    "tools": tuple(BENCHMARKS),
    **dict.fromkeys(("graph", "forget", "retain", "protocol", "judge"), ("kg",)),
}


def run_benchmark(name: str, given: Config, passed: Collection[str]) -> Summary:
    """`passed` names the options given to the command itself. A config file may also hold other commands' options."""
    if name not in ("kg", *BENCHMARKS):
        raise InputError(f"choose a benchmark from kg, {', '.join(BENCHMARKS)}, not {name}")
    for option, takers in _TAKEN_BY.items():
        if option in passed and name not in takers:
            raise InputError(f"{name} takes no {option}, which is for {' and '.join(takers)}")
    if given.limit is not None and given.limit < 1:
        raise InputError("limit must be 1 or more")
    return bench_graph(given) if name == "kg" else bench_texts(name, given)
