"""What the terminal and the page both say about a benchmark."""

from vestige.runs.records import Metric
from vestige.runs.summary import BenchReport

_TOO_LOW = " *"


def cell(metric: Metric | None, signed: bool = False) -> str:
    if metric is None:
        return ""
    shape = "+" * signed + (".1f" if max(abs(metric.low), abs(metric.high)) >= 10 else ".2f")
    if metric.low == metric.high and not signed:
        return f"{metric.value:.3g}"
    return f"{metric.value:{shape}} ({metric.low:{shape}} to {metric.high:{shape}})"


def table(report: BenchReport) -> tuple[list[str], list[list[str]]]:
    """The columns and rows. `kg` has a row for each model, as the paper's table does."""
    names = list(dict.fromkeys(name for own in report.figures.values() for name in own))
    if report.name != "kg":
        names.sort(key=lambda name: name.endswith(" with tools"))
    labels = [name + _TOO_LOW * (name in report.too_low) for name in names]
    cells = [[cell(own.get(name)) for name in names] for own in report.figures.values()]
    if report.name == "kg":
        return ["model", *labels], [[model, *row] for model, row in zip(report.figures, cells, strict=True)]
    sizes = [next(own[name].n for own in report.figures.values() if name in own) for name in names]
    return ["figure", "n", *report.figures], [list(map(str, row)) for row in zip(labels, sizes, *cells, strict=True)]


def notes(report: BenchReport) -> list[str]:
    lines = []
    if report.too_low:
        lines.append(
            f"* The {next(iter(report.figures))} column is too near chance here for a change to mean anything."
        )
    gaps: dict[str, dict[str, None]] = {}
    for model, own in report.left_out.items():
        for name, reason in own.items():
            gaps.setdefault(reason, {})[model if name == "all" else name] = None
    lines += [f"Left out ({', '.join(names)}): {reason.rstrip('.')}." for reason, names in gaps.items()]
    if report.cut:
        lines.append(f"{report.cut} texts were shortened to fit a model's context.")
    return [*lines, *report.notes]
