import sys
from pathlib import Path
from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, flag
from vestige.reporting.console import say

Runs = Annotated[list[Path] | None, typer.Argument(metavar="RUN...", help="Run folders.", show_default=False)]
Indexes = Annotated[bool, typer.Option("--indexes", help="Remove every search index too, whatever built it.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first. Only a terminal is ever asked.")]


def purge(
    runs: Runs = None, indexes: Indexes = False, dry_run: DryRun = False, yes: Yes = False, config: Config = None
) -> None:
    """Remove Vestige's own copies of the secrets. The redacted record and the model stay."""
    runs = runs or []
    plan = vestige.purge(*runs, indexes=indexes, dry_run=True)
    lists = {
        "To be deleted": plan.removed,
        "To be written anew, redacted": plan.redacted,
        "Models, which stay": plan.models,
        "Not written by the run, so left as they are. Check them yourself": plan.others,
    }
    for title, paths in lists.items():
        if paths:
            say(f"{title}:", "bold")
        for path in paths:
            say(f"  {path}")
    if not (plan.removed or plan.redacted):
        say("There is nothing left to purge.")
        return
    if runs:
        say("A purged run can no longer serve as --previous or --before, nor be resumed.", "yellow")
    asks = sys.stdin.isatty() and not flag("yes", yes, config)
    if flag("dry_run", dry_run, config) or (asks and not typer.confirm("Go on?", err=True)):
        say("Nothing was changed.")
        return
    say(f"Purged: {len(vestige.purge(*runs, indexes=indexes).removed)} file(s) deleted.")
