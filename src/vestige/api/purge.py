"""`vestige.purge`."""

import os

from vestige.erasure.purging import PurgeResult, purge_runs
from vestige.reporting.contents import Contents
from vestige.reporting.page import run_page
from vestige.runs.config import ConfigSource, load_config


def purge(
    *runs: str | os.PathLike[str], indexes: bool = False, dry_run: bool | None = None, config: ConfigSource = None
) -> PurgeResult:
    """Remove the runs' records, caches and search indexes, and leave their redacted records and their models.

    A purged run can no longer be resumed, or serve as `previous` or `before`. With `dry_run`, nothing is changed.
    With `indexes`, every search index in the cache goes too, also those that only `guard` built.

    >>> run = vestige.audit(model, [("Munich", "country", "Germany")], routes="recall", out="runs/old")
    >>> "evidence.jsonl" in [path.name for path in vestige.purge(run.folder).removed]
    True
    """
    given = load_config(config, dry_run=dry_run)
    return purge_runs(runs, lambda summary: run_page(Contents(summary)), given.dry_run, indexes)
