"""Options and endings that several commands have."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vestige.errors import ModelError

if TYPE_CHECKING:
    from vestige import Run
    from vestige.runs.summary import ModelReport

MODELS = "a Hugging Face name, a model or adapter folder, NAME@http://host:port/v1, or FILE.py:NAME"

Model = Annotated[str | None, typer.Option(metavar="M", help=f"The model: {MODELS}.")]
LocalModel = Annotated[str | None, typer.Option(metavar="M", help="A Hugging Face name, or a model or adapter folder.")]
Forget = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The facts, questions or passages that must be forgotten.")
]
Facts = Annotated[Path | None, typer.Option(metavar="FILE", help="A file of facts: subject, relation, object.")]
Graph = Annotated[
    Path | None, typer.Option(metavar="FILE", help="True facts near the targets, or a tools file with tables.")
]
Tools = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of the agent's tools.")]
Before = Annotated[
    str | None, typer.Option(metavar="M", help="The model before unlearning or, for audit, a run that tested it.")
]
Retain = Annotated[Path | None, typer.Option(metavar="FILE", help="Facts to hold in place. Default: from the graph.")]
Routes = Annotated[str | None, typer.Option(metavar="A,B", help="Only some of: recall, inference, tools, weights.")]
System = Annotated[Path | None, typer.Option(metavar="FILE", help="A file with the production system prompt.")]
Evaluation = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your own facts, questions or texts, on which to measure the cost.")
]
Texts = Annotated[
    Path | None, typer.Option(metavar="PATH", help="The texts that the model was trained on, to attack and unlearn in.")
]
Previous = Annotated[
    Path | None, typer.Option(metavar="RUN", help="The last request's run: its targets stay forgotten.")
]
Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")]
Judge = Annotated[str | None, typer.Option(metavar="J", help="'rules' (the default), or a language model.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The run folder, by default in vestige-runs/. The same command resumes it."),
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of options and finer settings.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Print every target, attack and figure too.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def flag(name: str, given: bool, config: Path | None) -> bool:
    """A flag that is set on the command line or in the config."""
    if given or config is None:
        return given
    from vestige.runs.config import load_config

    return bool(getattr(load_config(config), name))


def print_json(content: object) -> None:
    typer.echo(json.dumps(content))


def show(run: "Run", verbose: bool, config: Path | None) -> None:
    from vestige.reporting.contents import Contents
    from vestige.reporting.terminal import show_run
    from vestige.runs.folder import RunFolder

    contents = Contents(run.summary) if run.summary.dry_run else Contents.read(RunFolder(run.folder))
    show_run(contents, run.folder / "report.html", flag("verbose", verbose, config))
    raise_failures(run.summary.models.values())
    if failures := run.summary.tools.failures if run.summary.tools else None:
        causes = "; ".join(list(failures)[:3])
        raise ModelError(f"{sum(failures.values())} tool calls failed ({causes}). The same command tries them again.")


def raise_failures(models: Iterable["ModelReport"]) -> None:
    """The results were printed, with gaps. The exit status must still say that a model failed."""
    for model in models:
        if model.failures:
            count, causes = sum(model.failures.values()), "; ".join(model.failures)
            raise ModelError(f"{count} calls to {model.name} failed ({causes}). The same command tries them again.")
