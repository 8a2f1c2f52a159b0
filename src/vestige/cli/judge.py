from pathlib import Path
from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, Graph, Json, Judge, flag, print_json, raise_failures
from vestige.reporting.console import say, show_table

Subgraphs = Annotated[Path | None, typer.Argument(metavar="SUBGRAPHS|RUN", help="A subgraph file or a run folder.")]
Export = Annotated[Path | None, typer.Option(metavar="SHEET", help="Write masked cases for people to score, as CSV.")]
Labels = Annotated[
    str | None,
    typer.Option(metavar="SHEET", help="Check the judge against a scored sheet, or against 'built-in' cases."),
]


def judge(
    subgraphs: Subgraphs = None,
    graph: Graph = None,
    judge: Judge = None,
    export: Export = None,
    labels: Labels = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Score how far subgraphs give their targets away, from 0 to 5."""
    from vestige.reporting.phrases import agreement_words, fact_words

    result = vestige.judge(subgraphs, graph=graph, judge=judge, export=export, labels=labels, config=config)
    as_json = flag("json", json, config)
    if as_json:
        print_json([fact.model_dump() for fact in result.facts])
    if result.exported is not None:
        say(
            f"Wrote {result.exported} cases. Fill in the score column, then give the sheet to --labels.", stderr=as_json
        )
    elif not as_json and not result.agreements:
        rows = [
            (fact_words(fact), "unscored" if fact.score is None else fact.score, fact.reason) for fact in result.facts
        ]
        show_table(("target", "score", "reason"), rows)
    for record in result.agreements:
        say(agreement_words(record), stderr=as_json)
    raise_failures([result.model] if result.model else [])
