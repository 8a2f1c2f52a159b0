from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, Out, flag, show
from vestige.reporting.console import say

Full = Annotated[bool, typer.Option("--full", help="Go on to close the leaks with --deep. It takes longer.")]


def demo(out: Out = None, full: Full = False, config: Config = None) -> None:
    """Unlearn ten facts from a small model, and see which still follow."""
    full = flag("full", full, config)
    show(vestige.demo(out=out, full=False, config=config))
    if full:
        say()
        say("Now the same facts from the same model, with --deep.", "bold")
        # The first part is finished, and is read back from its folder.
        show(vestige.demo(out=out, full=True, config=config))
