"""Training curves, as an SVG picture."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO

from vestige.runs.records import TrainingReport

_Points = tuple[Sequence[int], Sequence[float | None]]
_PANELS = {"reward/": "reward, by part", "share/": "share of a step", "kl": "KL from stage 1"}
_CHECKED = {
    "loc": "loc on watched facts",
    "targets_believed": "targets believed",
    "leaks": "leaked",
    "seeks": "sought",
    "retained": "other facts right",
}


def curves_picture(training: TrainingReport) -> str:
    """A data: address for the page."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    panels = _panels(training)
    rows = -(-len(panels) // 3)
    figure = Figure(figsize=(11, 2.9 * rows), layout="constrained")
    for at, (label, lines) in enumerate(panels.items()):
        panel = figure.add_subplot(rows, min(len(panels), 3), at + 1, xlabel="step", ylabel=label)
        for name, (steps, values) in lines.items():
            shown = [float("nan") if value is None else value for value in values]
            panel.plot(
                steps,
                shown,
                "o-" if label == "checks" else ".-",
                label=name,
                linewidth=1.2,
                markersize=4 if label == "checks" else 2,
            )
        if label == "checks" and training.kept_step is not None:
            panel.axvline(training.kept_step, color="grey", linestyle=":", label="saved")
            panel.set(ylim=(-0.05, 1.05), xlim=(0, training.steps * 1.03))
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(fontsize=8, ncols=1 + (len(lines) > 5), framealpha=0.7, edgecolor="none")
    picture = BytesIO()
    with rc_context({"svg.hashsalt": "vestige"}):
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(picture.getvalue()).decode()


def _panels(training: TrainingReport) -> dict[str, dict[str, _Points]]:
    panels: dict[str, dict[str, _Points]] = {"loss": {}}
    for name, values in training.curves.items():
        prefix = name[: name.find("/") + 1] or name
        if name != "loss" or len(training.curves) == 1:
            lines = panels.setdefault(_PANELS.get(prefix, "loss"), {})
            lines[name.rpartition("/")[2].replace("_", " ")] = range(1, len(values) + 1), values
    checks = [check.model_dump() for check in training.checks]
    for name, label in _CHECKED.items():
        if checks and name in checks[0]:
            panels.setdefault("checks", {})[label] = [one["step"] for one in checks], [one[name] for one in checks]
    return panels
