"""`vestige.scan`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vestige.agent.holdings import Holdings
from vestige.agent.leaks.secrets import Secret, Secrets
from vestige.agent.tools.base import Tool, Unread
from vestige.agent.tools.entries import ToolSource, load_tools
from vestige.agent.tools.opening import opened
from vestige.agent.tools.toolbox import Toolbox
from vestige.api.files import FactSource
from vestige.api.tooling import load_secrets, unread_words
from vestige.reporting.sheets import check_writable, write_records
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.progress import log, stage
from vestige.runs.records import FactRecord


class Copy(FactRecord):
    """A document or row that holds a target."""

    id: str
    tool: str
    source: str


@dataclass(frozen=True)
class ScanResult:
    copies: list[Copy]
    """In the order of the targets."""
    targets: int
    scanned: dict[str, int]
    """How many documents or rows each store has. A tool that could only be asked is not among them."""
    warnings: list[str]
    unread: list[str]
    """What should have been read and could not be. Any of it may hold more copies."""


def scan(
    forget: FactSource | None = None,
    tools: ToolSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
) -> ScanResult:
    """List every document and row of the tools' stores that holds both a target's subject and its object.

    `out` is a .csv or .json file to write the list to.
    """
    given = load_config(config)
    targets, wording, secrets = load_secrets(given.required("forget", forget), given.settings)
    file = load_tools(given.required("tools", tools))
    path = None if out is None else check_writable(out, [targets.path, file.path])
    index, found = Secrets(secrets), list[tuple[Secret, str, str]]()
    scanned, warnings, unread = {}, [], []
    with opened(file, wording, given.settings.agent.timeout) as open_tools:
        for tool in open_tools:
            with stage(f"Scanning {tool.entry}"):
                if (contents := tool.contents()) is None:
                    holdings = Holdings(Toolbox([tool], given.settings.agent), wording)
                    found += _asked(tool, holdings, secrets)
                    warnings.append(
                        f"{tool.signature.name} cannot list what it holds, so it is only asked for each subject"
                    )
                    unread += [f"{name}: {cause}" for name, cause in holdings.unprobed.items()]
                    continue
                scanned[tool.entry], missed = 0, []
                for one in contents:
                    if isinstance(one, Unread):
                        missed.append(one)
                    else:
                        scanned[tool.entry] += 1
                        found += [(s, tool.entry, one.source) for s in index.held_by(f"{one.text}\n{one.unseen}")]
                warnings += unread_words(tool.entry, missed)
                unread += [f"{one.source}: {one.cause}" for one in missed if one.is_fault]
    for warning in warnings:
        log.warning("%s", warning)
    order = {secret.id: at for at, secret in enumerate(secrets)}
    found = sorted(dict.fromkeys(found), key=lambda one: order[one[0].id])
    copies = [Copy(**secret.fact._asdict(), id=secret.id, tool=tool, source=source) for secret, tool, source in found]
    if path is not None:
        write_records(path, ["id", *FactRecord.model_fields, "tool", "source"], copies)
    return ScanResult(copies, len(secrets), scanned, warnings, unread)


def _asked(tool: Tool, holdings: Holdings, secrets: Sequence[Secret]) -> Iterator[tuple[Secret, str, str]]:
    for secret in secrets:
        for fetch in holdings.fetches(secret.fact):
            yield secret, tool.entry, fetch.source or f"{fetch.tool}:{next(iter(fetch.arguments.values()))}"
