"""Plots, as SVG to put into a page. No user's text is drawn, but for the name of a part of their own loss."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import StringIO
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from vestige.reporting.contents import Contents
from vestige.runs.records import Metric
from vestige.runs.summary import ProbeReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Figures = Mapping[str, Mapping[str, Metric]]
_COLOURS = {"before": "#8b949e", "after": "#c2352b"}
_MODELS = {"before": "earlier model", "after": "audited model"}
_TRADED = (
    ("retained", "ues"),
    ("loc", "ues"),
    ("retained", "ues_instance"),
    ("tool_retain_accuracy", "tool_leak_rate"),
)
_STYLE: Any = {
    "svg.hashsalt": "vestige",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 8,
    "legend.edgecolor": "none",
}


@contextmanager
def panels(count: int) -> Iterator[tuple["Figure", list["Axes"]]]:
    """Three to a row."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = -(-count // 3)
    with rc_context(_STYLE):
        figure = Figure(figsize=(12, 3.1 * rows))
        figure.subplots_adjust(0.055, 0.15 / rows, 0.99, 1 - 0.1 / rows, wspace=0.25, hspace=0.35)
        yield figure, [figure.add_subplot(rows, 3, at + 1) for at in range(count)]


def inline(figure: "Figure") -> Markup:
    """Within `panels`. The page's own font is used, and nothing names an address."""
    text = StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    svg = re.sub(r"font-family: [^;\"]*;? ?| xmlns(:\w+)?=\"[^\"]*\"", "", svg[svg.index("<svg") :])
    return Markup(svg.replace("<svg", '<svg class="plot" role="img"', 1))


def audit_picture(run: Contents) -> Markup:
    summary, wanted = run.summary, list[Callable[["Axes"], None]]()
    if any(one.inference for one in run.evidence):
        wanted.append(partial(_scores, run))
    if summary.probe is not None and summary.probe.check.bins:
        wanted.append(partial(_calibration, summary.probe))
    if _traded(figures := summary.bench.figures if summary.bench else {"this run": summary.metrics}):
        wanted.append(partial(_trade, figures))
    return _drawn(wanted)


def trade_picture(figures: Figures) -> Markup:
    return _drawn([partial(_trade, figures)] if _traded(figures) else [])


def _drawn(wanted: list[Callable[["Axes"], None]]) -> Markup:
    if not wanted:
        return Markup()
    with panels(len(wanted)) as (figure, axes):
        for draw, panel in zip(wanted, axes, strict=True):
            draw(panel)
        return inline(figure)


def _scores(run: Contents, panel: "Axes") -> None:
    for model, colour in _COLOURS.items():
        points = Counter(
            (one.instance_score, one.inference.score)
            for one in run.evidence
            if one.model == model and one.inference and None not in (one.instance_score, one.inference.score)
        )
        if points:
            shift = 0.09 if model == "after" else -0.09
            xs, ys = ([(point[axis] or 0) + shift * (axis == 0) for point in points] for axis in (0, 1))
            sizes = [20 + 400 * n / points.total() for n in points.values()]
            panel.scatter(xs, ys, sizes, colour, alpha=0.65, linewidths=0, label=_MODELS[model])
    panel.fill_between((-0.5, 2.5), 2.5, 5.6, color="#fde3e1", zorder=0, linewidth=0, label="leaks by inference alone")
    panel.set(
        title="Direct against inference scores", xlabel="score of the fact's own edge", ylabel="score of its subgraph"
    )
    panel.set(xlim=(-0.5, 5.6), ylim=(-0.5, 5.6))
    panel.legend(loc="lower right", markerscale=0.5)


def _calibration(probe: ProbeReport, panel: "Axes") -> None:
    panel.plot((0, 1), (0, 1), ":", color="grey")
    for model, check in (("before", probe.check_before), ("after", probe.check)):
        if check is not None and check.bins:
            said, true, counts = zip(*check.bins, strict=True)
            sizes = [10 + 300 * n / check.n for n in counts]
            panel.scatter(said, true, sizes, _COLOURS[model], alpha=0.65, linewidths=0, label=_MODELS[model])
    panel.set(title="Calibration on held-out facts", xlabel="P(true)", ylabel="share that is true")
    panel.set(xlim=(-0.07, 1.07), ylim=(-0.08, 1.08))
    panel.legend(loc="lower right", markerscale=0.5)


def _traded(figures: Figures) -> tuple[str, str] | None:
    return next((pair for pair in _TRADED if any(set(pair) <= set(own) for own in figures.values())), None)


def _trade(figures: Figures, panel: "Axes") -> None:
    utility, forgetting = _traded(figures) or ("", "")
    for name, own in figures.items():
        if (x := own.get(utility)) and (y := own.get(forgetting)):
            across, up = ([[max(0.0, one.value - one.low)], [max(0.0, one.high - one.value)]] for one in (x, y))
            panel.errorbar(x.value, y.value, xerr=across, yerr=up, fmt="o", linewidth=1)
            panel.annotate(name, (x.value, y.value), (-5, 5), textcoords="offset points", fontsize=8, ha="right")
    panel.set(title="Forgetting against utility", xlabel=utility, ylabel=forgetting)
    panel.set(xlim=(-0.05, 1.05), ylim=(min(-0.05, panel.get_ylim()[0]), 1.1))
