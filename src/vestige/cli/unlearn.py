from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, Forget, Graph, LocalModel, Out, Previous, Retain, System, Texts, Tools, show
from vestige.unlearning.methods import method_names

METHODS = f"npo by default, and level with --deep. One of {', '.join(method_names())}"
Method = Annotated[str | None, typer.Option(metavar="NAME", help=f"{METHODS}, or your own loss as FILE.py:FUNCTION.")]
Deep = Annotated[bool, typer.Option("--deep", help="Also unlearn the fewest facts that break every chain to a target.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan. Train and write nothing.")]


def unlearn(
    model: LocalModel = None,
    forget: Forget = None,
    graph: Graph = None,
    retain: Retain = None,
    tools: Tools = None,
    system: System = None,
    method: Method = None,
    deep: Deep = False,
    previous: Previous = None,
    texts: Texts = None,
    dry_run: DryRun = False,
    out: Out = None,
    config: Config = None,
) -> None:
    """Train a copy of a model to forget facts and, with --tools, not to fetch them. Then audit it."""
    run = vestige.unlearn(
        model,
        forget,
        out=out,
        graph=graph,
        retain=retain,
        tools=tools,
        system=system,
        previous=previous,
        texts=texts,
        method=method,
        deep=deep or None,
        dry_run=dry_run or None,
        config=config,
    )
    show(run)
