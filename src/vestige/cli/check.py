from pathlib import Path
from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, Json, flag, print_json
from vestige.reporting.console import say, show_table

_RELATIONS = 50


def check(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A facts or graph file, or a folder.")] = None,
    json: Json = False,
    config: Config = None,
) -> None:
    """Show what was understood from a facts or graph file."""
    result = vestige.check(file, config=config)
    if flag("json", json, config):
        print_json({"facts": result.facts})
        return
    entities = {name for fact in result.facts for name in (fact.subject, fact.object)}
    say(f"Facts: {len(result.facts):,}. Entities: {len(entities):,}. Relations: {len(result.relations):,}.", "bold")
    for note in result.notes:
        say(note, "dim")
    rows = [(name, f"{count:,}", result.sentences[name]) for name, count in result.relations.items()]
    show_table(("relation", "facts", "the first, in words"), rows[:_RELATIONS])
    if len(rows) > _RELATIONS:
        say(f"and {len(rows) - _RELATIONS:,} rarer relations")
