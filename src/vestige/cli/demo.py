from typing import Annotated

import typer

from vestige.cli.shared import Config, Out, show
from vestige.reporting.console import say

Full = Annotated[bool, typer.Option("--full", help="Go on to --deep and to an agent with tools. It takes longer.")]


def demo(out: Out = None, full: Full = False, config: Config = None) -> None:
    """Unlearn ten facts from a small model, and see which still follow."""
    from vestige.example.story import acts

    for caption, run in acts(out, full or None, config):
        if caption:
            say()
            say(caption, "bold underline")
        show(run)
