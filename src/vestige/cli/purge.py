import sys
from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, Runs, flag
from vestige.reporting.console import say

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first. Only a terminal is ever asked.")]


def purge(runs: Runs, dry_run: DryRun = False, yes: Yes = False, config: Config = None) -> None:
    """Remove Vestige's own copies of the secrets. The redacted record and the model stay."""
    plan = vestige.purge(*runs, dry_run=True)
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
    say("A purged run can no longer serve as --previous or --before, nor be resumed.", "yellow")
    asks = sys.stdin.isatty() and not flag("yes", yes, config)
    if flag("dry_run", dry_run, config) or (asks and not typer.confirm("Go on?", err=True)):
        say("Nothing was changed.")
        return
    say(f"Purged: {len(vestige.purge(*runs).removed)} file(s) deleted.")
