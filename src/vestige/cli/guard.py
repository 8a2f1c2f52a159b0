from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, Forget, Tools

Port = Annotated[int | None, typer.Option(metavar="N", help="Serve over HTTP on this machine's port N, not on stdio.")]


def guard(forget: Forget = None, tools: Tools = None, port: Port = None, config: Config = None) -> None:
    """Serve tools over MCP, less the targets."""
    from vestige.runs.config import load_config

    with vestige.guard(forget, tools, config=config) as guarded:
        guarded.serve(load_config(config, port=port).port)
