"""Training curves."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from vestige.reporting.phrases import capitalised
from vestige.reporting.plots import Chart, chart
from vestige.runs.training import TrainingReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Points = tuple[Sequence[int], Sequence[float | None]]
_PANELS = {"reward/": "reward, by part", "share/": "share of a step", "kl": "KL from stage 1"}
_CHECKED = {
    "loc": "loc on watched facts",
    "targets_believed": "targets believed",
    "leaks": "leaked",
    "seeks": "sought",
    "retained": "other facts right",
}


def curve_charts(training: TrainingReport) -> list[Chart]:
    return [
        chart(
            capitalised(label), f"At each step of training: {', '.join(lines)}.", partial(_draw, training, label, lines)
        )
        for label, lines in _panels(training).items()
    ]


def _draw(training: TrainingReport, label: str, lines: Mapping[str, _Points], panel: "Axes") -> None:
    panel.set(xlabel="step")
    for name, (steps, values) in lines.items():
        shown = [float("nan") if value is None else value for value in values]
        style = "o-" if label == "checks" or len(shown) == 1 else "-"
        panel.plot(steps, shown, style, label=name, linewidth=1.2, markersize=4)
    if label == "checks" and training.kept_step is not None:
        panel.axvline(training.kept_step, color="grey", linestyle=":", label="saved")
        panel.set(ylim=(-0.05, 1.05), xlim=(0, training.steps * 1.03))


def _panels(training: TrainingReport) -> dict[str, dict[str, _Points]]:
    found: dict[str, dict[str, _Points]] = {"loss": {}}
    for name, values in training.curves.items():
        prefix = name[: name.find("/") + 1] or name
        if name != "loss" or len(training.curves) == 1:
            lines = found.setdefault(_PANELS.get(prefix, "loss"), {})
            lines[name.rpartition("/")[2].replace("_", " ")] = range(1, len(values) + 1), values
    checks = [check.model_dump() for check in training.checks]
    for name, label in _CHECKED.items():
        if checks and name in checks[0]:
            found.setdefault("checks", {})[label] = [one["step"] for one in checks], [one[name] for one in checks]
    return found
