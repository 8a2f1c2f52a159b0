from pathlib import Path
from typing import Annotated, Any

import typer

import vestige
from vestige.cli.shared import Before, Config, Graph, Judge, Model, Out, Retain, Routes, System, Verbose, show
from vestige.errors import ModelError
from vestige.reporting.console import say


def _option(metavar: str, words: str) -> Any:
    return typer.Option(metavar=metavar, help=words)


def bench(
    name: Annotated[str, typer.Argument(metavar="NAME", help="kg, rwku, muse or tofu.")],
    model: Model = None,
    before: Before = None,
    data: Annotated[str | None, _option("DIR", "The benchmark's folder, or its Hugging Face name.")] = None,
    limit: Annotated[int | None, _option("N", "A seeded sample of N items a set; for kg, N targets.")] = None,
    subject: Annotated[str | None, _option("NAME", "rwku: one person. Default: the mean of all.")] = None,
    split: Annotated[str | None, _option("NAME", "Such as books, news-scal2, news-sust4 or forget05.")] = None,
    retrained: Annotated[str | None, _option("M", "muse, tofu: a model that never saw the forget set.")] = None,
    method: Annotated[str | None, _option("A,B", "Unlearn with these methods, and score each result.")] = None,
    tools: Annotated[str | None, _option("T", "search or retrieve, over the corpus; or a tools file.")] = None,
    routes: Routes = None,
    system: System = None,
    ability: Annotated[str | None, _option("DIR", "RWKU's data, to score MMLU and BBH as well.")] = None,
    tasks: Annotated[str | None, _option("A,B", "lm-eval tasks to score as well.")] = None,
    export: Annotated[Path | None, _option("DIR", "Only write the files for teach, unlearn and audit.")] = None,
    graph: Graph = None,
    forget: Annotated[Path | None, _option("FILE", "kg: the targets. Default: picked from the graph.")] = None,
    retain: Retain = None,
    judge: Judge = None,
    deep: Annotated[bool, typer.Option("--deep", help="Also unlearn as vestige unlearn does by default.")] = False,
    protocol: Annotated[str | None, _option("NAME", "kg: 'paper' turns off all that is Vestige's own.")] = None,
    verbose: Verbose = False,
    out: Out = None,
    config: Config = None,
) -> None:
    """Run one of the field's benchmarks, with or without tools."""
    options: dict[str, Any] = {**locals(), "deep": deep or None}
    del options["verbose"]
    run = vestige.bench(**options)
    if (report := run.summary.bench) is None:
        say(f"Wrote {', '.join(sorted(path.name for path in run.folder.iterdir()))} to {run.folder}")
        return
    show(run, verbose, config)
    if failed := [column for column, own in report.left_out.items() if "all" in own]:
        raise ModelError(f"no result for {'; '.join(failed)}. The same command tries again.")
