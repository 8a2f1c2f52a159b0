"""From the entries of a tools file to open tools."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from vestige.data.readers import read_facts
from vestige.data.wording import Wording
from vestige.errors import InputError, ModelError, VestigeError, missing_extra
from vestige.stores import simulated
from vestige.stores.base import Tool
from vestige.stores.documents import Files
from vestige.stores.entries import DatabaseEntry, DocumentsEntry, Entry, FunctionEntry, McpEntry, ToolFile
from vestige.stores.functions import Function
from vestige.stores.searching import Retrieve, Search

_EXTRAS = {"sqlalchemy": "sql", "sqlglot": "sql", "mcp": "mcp", "anyio": "mcp", "httpx2": "mcp"}


@contextmanager
def opened(file: ToolFile, wording: Wording, seconds: float, down: list[str] | None = None) -> Iterator[list[Tool]]:
    """Nothing is indexed yet. `seconds` limits each call. Given `down`, a server that fails is noted there instead."""
    with ExitStack() as stack:
        tools = []
        for entry in file.entries:
            try:
                with naming(file, entry.name):
                    for tool in _open(entry, file.folder, wording, seconds, stack):
                        stack.callback(tool.close)
                        tools.append(tool)
            except ModelError as error:
                if down is None or len(down) + 1 == len(file.entries):
                    raise
                down.append(str(error))
        name, count = Counter(tool.signature.name for tool in tools).most_common(1)[0]
        if count > 1:
            raise InputError(f"{file.path}: {count} tools are named '{name}', counting those of MCP servers")
        yield tools


@contextmanager
def naming(file: ToolFile, entry: str) -> Iterator[None]:
    """Say which tool an error is about."""
    try:
        yield
    except VestigeError as error:
        raise type(error)(f"{file.path}, tool {entry}: {error}") from error
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        raise missing_extra(_EXTRAS[error.name], f"the tool {entry}") from error


def _open(entry: Entry, folder: Path, wording: Wording, seconds: float, stack: ExitStack) -> list[Tool]:
    if isinstance(entry, FunctionEntry):
        return [Function(entry, folder)]
    if isinstance(entry, McpEntry):
        from vestige.stores.remote import open_remote

        return open_remote(entry, folder, seconds)
    if isinstance(entry, DocumentsEntry):
        return [_documents(entry, folder, wording)]
    assert isinstance(entry, DatabaseEntry)
    from vestige.stores.connection import Database
    from vestige.stores.database import Lookup, Sql

    if entry.graph is not None:
        facts = read_facts(folder / entry.graph.expanduser()).facts
        folder = Path(stack.enter_context(TemporaryDirectory()))
        simulated.write_table(simulated.with_distractors(facts, entry.distractors), folder / "simulated.db")
        entry = entry.model_copy(
            update={"url": "sqlite:///simulated.db", "table": simulated.TABLE, "key": simulated.KEY}
        )
    return [(Lookup if entry.kind == "lookup" else Sql)(entry, Database(str(entry.url), folder), seconds)]


def _documents(entry: DocumentsEntry, folder: Path, wording: Wording) -> Tool:
    kind = Retrieve if entry.kind == "retrieve" else Search
    if entry.path is not None:
        files = Files(folder / entry.path.expanduser())
        return kind(entry, files, simulated.Distracting(files, entry.distractors) if entry.distractors else files)
    assert entry.graph is not None
    path = folder / entry.graph.expanduser()
    facts = read_facts(path).facts
    more = simulated.with_distractors(facts, entry.distractors)
    shown = simulated.Pages(path, more, wording, f"with {entry.distractors} distractors")
    return kind(entry, simulated.Pages(path, facts, wording, ""), shown, more)
