from pathlib import Path
from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, Forget, Graph, LocalModel, Out, show

Retain = Annotated[Path | None, typer.Option(metavar="FILE", help="Facts to hold in place. Default: from the graph.")]
Method = Annotated[str | None, typer.Option(metavar="NAME", help="The unlearning method: npo.")]


def unlearn(
    model: LocalModel = None,
    forget: Forget = None,
    graph: Graph = None,
    retain: Retain = None,
    method: Method = None,
    out: Out = None,
    config: Config = None,
) -> None:
    """Train a copy of a model to forget facts, and audit it."""
    show(vestige.unlearn(model, forget, out=out, graph=graph, retain=retain, method=method, config=config))
