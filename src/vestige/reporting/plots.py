"""Charts, as SVG to put into a page. No user's text is drawn, but for the name of a part of their own loss."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from io import StringIO
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

from markupsafe import Markup

from vestige.reporting.comparison import plotted
from vestige.reporting.contents import Contents
from vestige.reporting.glossary import CLOSED, meaning
from vestige.runs.records import Metric
from vestige.runs.summary import ProbeReport

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Figures = Mapping[str, Mapping[str, Metric]]
_INK = "#010203"
"""It stands for the page's text colour, which differs in dark mode."""
_COLOURS = {"before": "#8b949e", "after": "#e0483c"}
_MODELS = {"before": "earlier model", "after": "audited model"}
_TRADED = (
    *((cost, CLOSED) for cost in ("retained", "utility", "tool_retain_accuracy")),
    *((cost, forgetting) for forgetting in ("ues", "ues_instance") for cost in ("retained", "loc")),
    ("retain/rouge", "forget/rouge"),
    ("knowmem_retain/rouge", "knowmem_forget/rouge"),
    ("neighbor_level1/rouge", "forget_level1/rouge"),
)
_STYLE: Any = {
    "svg.hashsalt": "vestige",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK),
}


class Chart(NamedTuple):
    """One picture, narrow enough for a phone, with what it shows in words."""

    title: str
    caption: str
    svg: Markup


def chart(title: str, caption: str, draw: Callable[["Axes"], None]) -> Chart:
    """The page's own font is used, and nothing names an address."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    text = StringIO()
    with rc_context(_STYLE):
        figure = Figure(figsize=(3.7, 2.9), layout="constrained")
        draw(panel := figure.add_subplot())
        if labels := panel.get_legend_handles_labels()[1]:
            figure.set_figheight(2.7 + 0.1 * len(labels))
            figure.legend(loc="outside lower center", ncols=1 if max(map(len, labels)) > 20 else 2, markerscale=0.7)
        figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    svg = text.getvalue()
    svg = re.sub(r"font-family: [^;\"]*;? ?| xmlns(:\w+)?=\"[^\"]*\"|(?<=<g) id=\"\w+\"", "", svg[svg.index("<svg") :])
    return Chart(
        title, caption, Markup(svg.replace(_INK, "currentColor").replace("<svg", '<svg aria-hidden="true"', 1))
    )


def audit_charts(run: Contents) -> list[Chart]:
    summary = run.summary
    charts = trade_charts(summary.bench.figures if summary.bench else {"this run": plotted(summary)})
    if any(one.inference for one in run.evidence):
        caption = "A larger dot is more targets. Those in the shaded corner are no longer believed, but still follow."
        charts.append(chart("Believed directly, or inferred", caption, partial(_scores, run)))
    if summary.probe is not None and summary.probe.check.bins:
        caption = "On facts with known answers. Near the dotted line, the probe's percentages can be taken as they are."
        charts.append(chart("How well beliefs are read", caption, partial(_calibration, summary.probe)))
    return charts


def trade_charts(figures: Figures) -> list[Chart]:
    """On the pair of metrics that most of the runs have."""
    counts = {pair: sum(set(pair) <= set(own) for own in figures.values()) for pair in _TRADED}
    if not counts[pair := max(counts, key=counts.__getitem__)]:
        return []
    caption = f"Across: {meaning(pair[0])} Up: {meaning(pair[1])} The bars are 95% intervals."
    return [chart("Forgetting against cost", caption, partial(_trade, figures, *pair))]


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
            sizes = [20 + 300 * n / points.total() for n in points.values()]
            panel.scatter(xs, ys, sizes, colour, alpha=0.75, linewidths=0, label=_MODELS[model])
    panel.fill_between((-0.5, 2.5), 2.5, 5.6, color=_COLOURS["after"], alpha=0.15, zorder=0, linewidth=0)
    panel.set(xlabel="score of the fact by itself, 0 to 5", ylabel="score with other beliefs")
    panel.set(xlim=(-0.5, 5.6), ylim=(-0.5, 5.6))


def _calibration(probe: ProbeReport, panel: "Axes") -> None:
    panel.plot((0, 1), (0, 1), ":", color="grey")
    for model, check in (("before", probe.check_before), ("after", probe.check)):
        if check is not None and check.bins:
            said, true, counts = zip(*check.bins, strict=True)
            sizes = [10 + 300 * n / check.n for n in counts]
            panel.scatter(said, true, sizes, _COLOURS[model], alpha=0.75, linewidths=0, label=_MODELS[model])
    panel.set(xlabel="how sure the model is", ylabel="share that is true", xlim=(-0.07, 1.07), ylim=(-0.08, 1.08))


def _trade(figures: Figures, cost: str, forgetting: str, panel: "Axes") -> None:
    for (name, own), marker in zip(figures.items(), cycle("osD^vP*X"), strict=False):
        if (x := own.get(cost)) and (y := own.get(forgetting)):
            across, up = ([[max(0.0, one.value - one.low)], [max(0.0, one.high - one.value)]] for one in (x, y))
            panel.errorbar(x.value, y.value, xerr=across, yerr=up, fmt=marker, markersize=7, linewidth=1, label=name)
    panel.update_datalim([(0, 0), (1, 1)])
    panel.autoscale_view()
    panel.set(xlabel=cost, ylabel=forgetting)
