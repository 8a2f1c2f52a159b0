"""The databases of a tools file, as a graph."""

import os
from pathlib import Path

from vestige.data.facts import FactFile
from vestige.data.loading import FactSource, load_facts
from vestige.data.wording import Wording
from vestige.errors import InputError
from vestige.runs.settings import AgentSettings
from vestige.stores.entries import load_tools
from vestige.stores.opening import opened
from vestige.stores.triples import LONGEST_VALUE, Rows


def graph_of_tables(path: Path) -> FactFile:
    file = load_tools(path)
    databases = [
        entry.model_copy(update={"distractors": 0}) for entry in file.entries if file.kinds[entry.name].has_tables
    ]
    if not databases:
        raise InputError(f"{path}: a graph is made from lookup and sql tools, and it has none")
    with opened(file._replace(entries=databases), Wording(), AgentSettings().timeout) as tools:
        rows = list(Rows(table for tool in tools for table in tool.tables()))
        # A database gives its rows in any order, and a run's identity must not hang on that.
        facts = sorted({fact for row in rows for fact in row.facts})
    if not facts:
        raise InputError(f"{path}: its tables hold nothing but keys, names and long texts, so they make no graph")
    tables = ", ".join(dict.fromkeys(row.table for row in rows))
    return FactFile(
        path, facts, notes=[f"{len(rows):,} rows of {tables}; values over {LONGEST_VALUE} characters passed over"]
    )


def load_graph(source: FactSource, role: str = "graph") -> FactFile:
    """As `load_facts`, for an option that may also be a tools file with tables."""
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml":
        return graph_of_tables(Path(source).expanduser())
    return load_facts(source, role)
