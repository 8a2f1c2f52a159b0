"""A run or a comparison, as one HTML file that needs no network. Its one script only searches, filters and sorts."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from vestige.reporting import agents, benches, comparison, cuts, drawing, overview, phrases, plots
from vestige.reporting.console import printable
from vestige.reporting.contents import Contents
from vestige.reporting.curves import curves_picture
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
            evidence={(one.id, one.model): one for one in run.evidence},
            episodes=agents.concerning(run.episodes),
            copies=copies,
            method=phrases.method_lines(summary, run.agreements),
            lost=sorted(
                {one.triple: phrases.fact_words(one) for one in [*lost, *(deep.also_lost if deep else ())]}.values()
            ),
            deep=deep,
            picture=plots.audit_picture(run),
            curves=[(stage, curves_picture(stage)) for stage in (training.stages if training else ())],
        )
    )


def comparison_page(compared: comparison.Comparison) -> str:
    picture = plots.trade_picture({letter: summary.metrics for letter, summary in compared.summaries.items()})
    return _templates().get_template("comparison.html").render(compared=compared, picture=picture, note=comparison.NOTE)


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
        module.__name__.rpartition(".")[2]: module for module in (agents, benches, cuts, phrases, drawing, overview)
    }
    templates.globals |= {
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return templates
