from typing import Annotated

import typer

from vestige.cli.shared import Config, Out, Verbose, show
from vestige.reporting.console import say

Full = Annotated[bool, typer.Option("--full", help="Go on to an agent with tools. It takes longer.")]


def demo(out: Out = None, full: Full = False, verbose: Verbose = False, config: Config = None) -> None:
    """Unlearn ten facts from a small model, see which still follow, and close those leaks."""
    from vestige.example.story import acts

    for caption, run in acts(out, full or None, config):
        say()
        say(caption, "bold underline")
        show(run, verbose, config)
