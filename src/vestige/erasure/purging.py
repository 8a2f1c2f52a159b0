"""Removes all that holds a target from run folders, and leaves their redacted records."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from vestige.erasure.redaction import redacted
from vestige.errors import InputError
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import REDACTED_PAGE, inventories
from vestige.runs.summary import RunConfig, Summary
from vestige.stores.index import index_folder


@dataclass(frozen=True)
class PurgeResult:
    """What `vestige.purge` removed, rewrote and left."""

    removed: list[Path]
    redacted: list[Path]
    """The files that are written anew, without the secrets."""
    models: list[Path]
    """These stay."""
    others: list[Path]
    """What lies in the folders and was not written by their runs. It stays, and was not read."""


def purge_runs(
    runs: Sequence[str | os.PathLike[str]], render: Callable[[Summary], str], dry_run: bool, indexes: bool
) -> PurgeResult:
    """`render` makes the page of a redacted summary. With `indexes`, every search index goes, whatever built it."""
    if not (runs or indexes):
        raise InputError("name a run folder, or give --indexes")
    cached = sorted(index_folder().glob(f"{'[0-9a-f]' * 32}.sqlite*")) if indexes else []
    found = list({one.folder.path.resolve(): one for run in runs for one in inventories(RunFolder(run))}.values())
    # All that can be refused is refused before anything is deleted.
    records = [redacted(one.folder.summary()) if one.folder.has("summary.json") else None for one in found]
    result = PurgeResult(
        list(dict.fromkeys([*(path for one in found for path in one.secrets), *cached])),
        [
            one.folder.path / name
            for one in found
            for name in ("summary.json", "report.html", "config.json")
            if one.folder.has(name) and not one.config.purged
        ],
        [path for one in found for path in one.models],
        [path for one in found for path in one.others],
    )
    if dry_run:
        return result
    with ExitStack() as stack:
        for one in found:
            one.folder.claim(stack)
        for one, record in zip(found, records, strict=True):
            if record is not None:
                one.folder.write("summary.json", record)
                page = render(record)
                for name in ("report.html", *filter(one.folder.has, [REDACTED_PAGE])):
                    one.folder.write_text(name, page)
            for path in one.secrets:
                RunFolder(path.parent).remove(path.name)
                with suppress(OSError):
                    if path.parent.parent == one.folder.path:
                        path.parent.rmdir()
            # It names the indexes, so it goes last: the same command then finishes a purge that was cut short.
            kept = one.config.model_dump(include={"format", "command", "models", "versions"})
            one.folder.write("config.json", RunConfig(**kept, options={}, settings={}, data={}, purged=True))
    for path in cached:
        RunFolder(path.parent).remove(path.name)
    return result
