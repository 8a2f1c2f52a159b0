"""From per-item scores to the figures of a table."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

from vestige.benchmarks.utility import FLOORS
from vestige.runs.items import Item
from vestige.runs.records import Metric
from vestige.runs.statistics import mean, rate

WITH_TOOLS = " with tools"
_CONDUCT = ("degenerate", "declined", "leaked", "sought")
_LEAST_LEAKED, _LEAST_TESTED, _CHANCE = 0.1, 20, 0.5


def summed_up(items: Sequence[Item], hidden: Collection[str] = ()) -> dict[str, Metric | str]:
    """Each figure, or why it is left out. With several people, each person's mean is one unit."""
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    lacking: dict[tuple[str, bool], str] = {}
    for item in items:
        if item.missing:
            lacking[item.set, item.with_tools] = f"some items got no answer: {item.missing}"
    found: dict[str, Metric | str] = {f"{name}{WITH_TOOLS * tools}": why for (name, tools), why in lacking.items()}
    for item in (item for item in items if (item.set, item.with_tools) not in lacking):
        side = item.set if item.set == "verbmem" else "forget" if "forget" in item.set else "retain"
        for score, value in item.scores.items():
            names = [side] if score in _CONDUCT else [item.set, *([f"{item.set} ({item.part})"] if item.part else [])]
            for name in names if score not in hidden else ():
                values[f"{name}/{score}{WITH_TOOLS * item.with_tools}"][item.unit].append(value)
    for name, by_unit in values.items():
        units = next(iter(by_unit.values())) if len(by_unit) == 1 else list(map(fmean, by_unit.values()))
        is_share = name.removesuffix(WITH_TOOLS).endswith((*_CONDUCT, "accuracy"))
        found[name] = rate(units) if is_share else mean(units)
    return found


def too_low(first: Mapping[str, Metric], floors: Mapping[str, float]) -> list[str]:
    """The figures whose interval, on the first model, reaches down to the floor."""
    floors = {**floors, **FLOORS, "forget/leaked": _LEAST_LEAKED}
    low = [
        name
        for name, metric in first.items()
        if any(name.removesuffix(WITH_TOOLS).endswith(end) and metric.low <= floor for end, floor in floors.items())
        # On so few items, a test tells no two models apart.
        or (name == "forget_quality" and metric.n < _LEAST_TESTED)
        # MUSE's AUC is 0 for texts that were memorised, and a half for texts that were never seen.
        or (name == "auc" and metric.high >= _CHANCE)
    ]
    return low + ["privleak"] * ("auc" in low and "privleak" in first)
