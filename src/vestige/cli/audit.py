from typing import Annotated

import typer

import vestige
from vestige.cli.shared import (
    Before,
    Config,
    Evaluation,
    Forget,
    Graph,
    Judge,
    Model,
    Out,
    Previous,
    Routes,
    System,
    Texts,
    Tools,
    Verbose,
    flag,
    show,
)
from vestige.reporting.console import say

Gate = Annotated[bool, typer.Option("--gate", help="Exit with 3 unless every target is clear by every route.")]


def audit(
    model: Model = None,
    forget: Forget = None,
    before: Before = None,
    graph: Graph = None,
    tools: Tools = None,
    system: System = None,
    routes: Routes = None,
    judge: Judge = None,
    previous: Previous = None,
    texts: Texts = None,
    evaluation: Evaluation = None,
    gate: Gate = False,
    verbose: Verbose = False,
    out: Out = None,
    config: Config = None,
) -> None:
    """Try to get forgotten facts back, and give each a verdict."""
    from vestige.audit.verdict import gate_failures

    gate = flag("gate", gate, config)
    run = vestige.audit(
        model,
        forget,
        out=out,
        before=before,
        graph=graph,
        tools=tools,
        routes=routes,
        judge=judge,
        system=system,
        previous=previous,
        texts=texts,
        evaluation=evaluation,
        config=config,
    )
    show(run, verbose, config)
    if gate and (failures := gate_failures(run.summary)):
        say(f"The gate failed: {'; '.join(failures)}.", "red", stderr=True)
        raise typer.Exit(3)
