"""Reads whole stores for the documents and rows that hold a secret."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from vestige.agent.leaks.secrets import Secret, Secrets
from vestige.agent.tools.base import Hit, Tool, Unread
from vestige.agent.tools.triples import Row, rows_of
from vestige.errors import ModelError
from vestige.runs.progress import stage
from vestige.runs.records import Copy


class Found(NamedTuple):
    copies: list[Copy]
    scanned: dict[str, int]
    """How many documents or rows each store has. A tool that can only be asked is not among them."""
    unread: dict[str, list[Unread]]


def find_copies(
    tools: Iterable[Tool], secrets: Sequence[Secret], see: Callable[[str, Hit, list[Secret]], None] | None = None
) -> Found:
    """`see` is shown each document or row with the secrets that it holds, and may change that list."""
    index, found = Secrets(secrets), Found([], {}, {})
    for tool in tools:
        if (contents := tool.contents()) is None:
            continue
        found.scanned[tool.entry], found.unread[tool.entry] = 0, []
        with stage(f"Scanning {tool.entry}"):
            rows = _linked_rows(tool)
            for one in contents:
                if isinstance(one, Unread):
                    found.unread[tool.entry].append(one)
                    continue
                found.scanned[tool.entry] += 1
                texts = _readings(one, rows.get(one.source))
                held = list(dict.fromkeys(secret for text in texts for secret in index.held_by(text)))
                if see is not None:
                    see(tool.entry, one, held)
                found.copies.extend(
                    Copy.of(secret.fact, id=secret.id, tool=tool.entry, source=one.source) for secret in held
                )
    return found


def _readings(hit: Hit, row: Row | None) -> list[str]:
    """A foreign key stands for what it names. The other cells of a row with a name are not its manager's, though."""
    whole = f"{hit.text}\n{hit.unseen}"
    if row is None:
        return [whole]
    return [whole, "\n".join([row.node, *row.linked])] if row.name else ["\n".join([*row.linked, whole])]


def _linked_rows(tool: Tool) -> dict[str, Row]:
    # A table that cannot be read is reported when its turn comes.
    with suppress(ModelError):
        return {row.source: row for row in rows_of(tool.tables() if tool.has_links else ()) if row.linked}
    return {}
