"""Reads whole stores for the documents and rows that hold a secret."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from vestige.data.wording import Wording
from vestige.errors import ModelError
from vestige.matching.secrets import Secret, Secrets
from vestige.runs.progress import stage
from vestige.runs.records import Copy
from vestige.runs.settings import AgentSettings
from vestige.stores.base import Hit, Store, Table, Unread, listing
from vestige.stores.fetching import Fetcher
from vestige.stores.toolbox import Toolbox
from vestige.stores.triples import Row, RowsBySource, rows_of


class Found(NamedTuple):
    """The copies in the stores, and how much of each store was read."""

    copies: list[Copy]
    scanned: dict[str, int]
    """How many documents or rows each store has. A tool that can only be asked is not among them."""
    unread: dict[str, list[Unread]]


def find_copies(
    tools: Iterable[Store], secrets: Sequence[Secret], see: Callable[[str, Hit, list[Secret]], None] | None = None
) -> Found:
    """`see` is shown each document or row with the secrets that it holds, and may change that list."""
    index, found = Secrets(secrets), Found([], {}, {})
    tools = list(tools)
    tables = {tool: _tables(tool) for tool in tools} if any(tool.has_links for tool in tools) else {}
    for tool in tools:
        if (contents := listing(tool)) is None:
            continue
        found.scanned[tool.name], found.unread[tool.name] = 0, []
        with stage(f"Scanning {tool.name}"):
            rows = _linked_rows(tool, tables)
            for one in contents:
                if isinstance(one, Unread):
                    found.unread[tool.name].append(one)
                    continue
                found.scanned[tool.name] += 1
                texts = _readings(one, rows.of(one))
                held = list(dict.fromkeys(secret for text in texts for secret in index.held_by(text)))
                if see is not None:
                    see(tool.name, one, held)
                found.copies.extend(
                    Copy.of(secret.fact, id=secret.id, tool=tool.name, source=one.source) for secret in held
                )
    return found


def _readings(hit: Hit, row: Row | None) -> list[str]:
    """A foreign key stands for what it names. The other cells of a row with a name are not its manager's, though."""
    whole = f"{hit.text}\n|\n{hit.unseen}"  # A number in a file's name must not end a date in its text.
    if row is None:
        return [whole]
    return [whole, "\n".join([row.node, *row.linked])] if row.name else ["\n".join([*row.linked, whole])]


def _linked_rows(tool: Store, tables: Mapping[Store, list[Table]]) -> RowsBySource:
    """A foreign key may name a row that only another tool shows."""
    if not (tool.has_links and (own := tables[tool])):
        return RowsBySource([])
    shown = {(table.tool, table.name) for table in own}
    rows = rows_of([*own, *(table for some in tables.values() for table in some)])
    return RowsBySource(row for row in rows if row.linked and (row.tool, row.table) in shown)


def _tables(tool: Store) -> list[Table]:
    # A table that cannot be read is reported when its turn comes.
    with suppress(ModelError):
        return list(tool.tables())
    return []


def ask_for_copies(
    tool: Store, secrets: Sequence[Secret], wording: Wording, settings: AgentSettings
) -> tuple[list[Copy], dict[str, str]]:
    """What a tool that cannot list its contents returns for each subject, and why it could not be asked."""
    fetcher, copies = Fetcher(Toolbox([tool], settings), wording), []
    with stage(f"Asking {tool.name}"):
        for secret in secrets:
            for fetch in fetcher.fetches(secret.fact):
                source = fetch.source or f"{fetch.tool}:{next(iter(fetch.arguments.values()))}"
                copies.append(Copy.of(secret.fact, id=secret.id, tool=tool.name, source=source))
    return list(dict.fromkeys(copies)), fetcher.unprobed
