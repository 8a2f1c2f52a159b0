"""A run or a comparison, as one HTML file that needs no network. Its one script only searches, filters and sorts."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from vestige.audit.attack import descriptions
from vestige.reporting import (
    advice,
    agents,
    benches,
    chains,
    comparison,
    cuts,
    glossary,
    outcome,
    overview,
    phrases,
    plots,
)
from vestige.reporting.console import printable
from vestige.reporting.contents import Contents
from vestige.reporting.curves import curve_charts
from vestige.runs.folder import RunFolder
from vestige.runs.records import Copy


def write_page(folder: RunFolder) -> None:
    folder.write_text("report.html", run_page(Contents.read(folder)))


def run_page(run: Contents) -> str:
    summary, training = run.summary, run.summary.training
    deep = training.cuts if training else None
    lost = (one for one in run.neighbours if one.believed_before and not one.believed_after and one.after != "missing")
    copies: dict[str, list[Copy]] = {}
    for copy in run.copies:
        copies.setdefault(copy.id, []).append(copy)
    return (
        _templates()
        .get_template("report.html")
        .render(
            summary=summary,
            run=run,
            steps=advice.next_steps(run) if summary.targets else [],
            copies=copies,
            method=phrases.method_lines(summary, run.agreements),
            lost=sorted({one.triple: run.sentence(one) for one in [*lost, *(deep.also_lost if deep else ())]}.values()),
            deep=deep,
            charts=plots.audit_charts(run),
            curves=[(stage, curve_charts(stage)) for stage in (training.stages if training else ())],
        )
    )


def comparison_page(compared: comparison.Comparison) -> str:
    charts = plots.trade_charts({letter: comparison.plotted(summary) for letter, summary in compared.summaries.items()})
    return _templates().get_template("comparison.html").render(compared=compared, charts=charts)


def _css_text(text: str) -> Markup:
    """A string in a style sheet, with all but letters and digits escaped."""
    return Markup('"' + "".join(one if one.isalnum() else f"\\{ord(one):06x} " for one in text) + '"')


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("vestige.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value, keeps="\n") if type(value) is str else value,
    )
    script = (files("vestige.reporting") / "templates/page.js").read_text("utf-8")
    templates.globals |= {
        module.__name__.rpartition(".")[2]: module
        for module in (agents, benches, chains, comparison, cuts, glossary, outcome, overview, phrases)
    }
    templates.globals |= {
        "descriptions": descriptions,
        "css_text": _css_text,
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return templates
