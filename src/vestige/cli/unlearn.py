from typing import Annotated

import typer

import vestige
from vestige.cli.shared import (
    Config,
    Evaluation,
    Forget,
    Graph,
    LocalModel,
    Out,
    Previous,
    Retain,
    System,
    Texts,
    Tools,
    Verbose,
    show,
)
from vestige.unlearning.methods import method_names

METHODS = f"Train once with this method, and not in rounds of attack and training. One of {', '.join(method_names())}"
Method = Annotated[str | None, typer.Option(metavar="NAME", help=f"{METHODS}, or your own loss as FILE.py:FUNCTION.")]
Deep = Annotated[
    bool | None,
    typer.Option(
        "--deep/--no-deep",
        help="Also unlearn the fewest facts that break every chain to a target. On, unless --method is given.",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan. Train and write nothing.")]


def unlearn(
    model: LocalModel = None,
    forget: Forget = None,
    graph: Graph = None,
    retain: Retain = None,
    tools: Tools = None,
    system: System = None,
    method: Method = None,
    deep: Deep = None,
    previous: Previous = None,
    texts: Texts = None,
    evaluation: Evaluation = None,
    dry_run: DryRun = False,
    verbose: Verbose = False,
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
        evaluation=evaluation,
        method=method,
        deep=deep,
        dry_run=dry_run or None,
        config=config,
    )
    show(run, verbose, config)
