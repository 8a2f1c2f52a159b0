"""`vestige.judge`."""

import os

from vestige.data.loading import FactSource
from vestige.models.sources import ModelSource
from vestige.reasoning.judging import JudgeResult, judge_stored
from vestige.reporting.page import write_page
from vestige.runs.config import ConfigSource, load_config
from vestige.stores.graph import load_graph


def judge(
    subgraphs: str | os.PathLike[str] | None = None,
    *,
    graph: FactSource | None = None,
    judge: ModelSource | None = None,
    export: str | os.PathLike[str] | None = None,
    labels: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
) -> JudgeResult:
    """Score the subgraphs of a file in the paper's format, or of a finished run, without probing.

    `export` writes a sheet for people to score instead. `labels` reads one back, or with "built-in" takes the shipped
    model-labelled cases, and reports how well the judge agrees.

    >>> run = vestige.audit(model, "forget.csv", graph="graph.tsv", out="runs/audit", config="small.toml")
    >>> vestige.judge(run.folder).facts[0].score
    5
    """
    given = load_config(config, subgraphs=subgraphs, graph=graph, judge=judge, export=export, labels=labels)
    return judge_stored(given, load_graph, write_page)
