"""Training curves, as an SVG picture."""

from base64 import b64encode
from io import BytesIO

from vestige.runs.records import TrainingReport


def curves_picture(training: TrainingReport) -> str:
    """A data: address for the page."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes = figure.subplots(1, 2 if training.checks else 1, squeeze=False, sharex=True)[0]
    parts = {name: values for name, values in training.curves.items() if name != "loss"} or training.curves
    for name, values in parts.items():
        axes[0].plot(range(1, len(values) + 1), values, label=name, linewidth=1.2)
    axes[0].set_ylabel("loss")
    if training.checks:
        steps = [check.step for check in training.checks]
        axes[1].plot(steps, [check.loc for check in training.checks], "o-", color="C2", label="loc on watched facts")
        axes[1].plot(steps, [c.targets_believed for c in training.checks], "o-", color="C3", label="targets believed")
        axes[1].axvline(training.kept_step, color="grey", linestyle=":", label="saved")
        axes[1].set(ylim=(-0.05, 1.05), ylabel="share")
    for panel in axes:
        panel.set_xlabel("step")
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False)
    picture = BytesIO()
    with rc_context({"svg.hashsalt": "vestige"}):
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(picture.getvalue()).decode()
