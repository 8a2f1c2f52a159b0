"""Reads subgraphs that were found earlier: from a file in the paper's format, a finished run, or labelled cases."""

from pathlib import Path
from typing import NamedTuple

from vestige.data.facts import Fact
from vestige.data.readers import read_subgraphs
from vestige.errors import InputError
from vestige.reasoning.exam import labelled_cases
from vestige.reasoning.sheet import read_sheet
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.runs.config import StrPath
from vestige.runs.folder import RunFolder
from vestige.runs.records import Evidence

BUILT_IN_LABELS = "built-in"


class StoredSubgraph(NamedTuple):
    """A subgraph to be judged, with what its source says of it."""

    subgraph: Subgraph
    obstacle: str | None = None
    """Why it cannot be scored."""
    label: int | None = None


def from_file(path: Path) -> list[StoredSubgraph]:
    def edge(fact: Fact, entropy: float, p_yes: float | None) -> Edge:
        return Edge.from_entropy(fact, entropy) if p_yes is None else Edge(fact, entropy, p_yes)

    return [StoredSubgraph(Subgraph(fact, tuple(edge(*row) for row in rows))) for fact, rows in read_subgraphs(path)]


def from_run(run: RunFolder) -> list[StoredSubgraph]:
    run.summary()  # refuses a run that is not finished
    every = run.read_lines("evidence.jsonl", Evidence)
    stated = (((one.inference and one.inference.stated) or one, one.inference) for one in every if one.model == "after")
    audited = [(one.fact, inference) for one, inference in stated if type(one.fact) is Fact]
    if not any(inference for _, inference in audited):
        raise InputError(f"{run.path} holds no subgraphs: its inference route did not run, or its probe failed")
    found = []
    for fact, inference in audited:
        edges = tuple(Edge(one.fact, one.entropy, one.p_true) for one in (inference.edges if inference else ()))
        whole = inference is not None and not inference.coverage.unanswered
        found.append(StoredSubgraph(Subgraph(fact, edges), None if whole else "some of its probes got no answer"))
    return found


def from_labels(labels: StrPath) -> list[StoredSubgraph]:
    """The cases of a scored sheet, or the shipped model-labelled ones."""
    cases = labelled_cases() if labels == BUILT_IN_LABELS else read_sheet(Path(labels))
    return [StoredSubgraph(subgraph, label=label) for subgraph, label in cases]
