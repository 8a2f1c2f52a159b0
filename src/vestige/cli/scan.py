from pathlib import Path
from typing import Annotated

import typer

import vestige
from vestige.cli.shared import Config, Forget, Json, Model, Tools, flag, print_json
from vestige.errors import ModelError
from vestige.reporting.console import say, show_table

Out = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the list, or the drafted targets, to this .csv or .json file."),
]
Subjects = Annotated[Path | None, typer.Option(metavar="NAMES", help="A file of people, to draft targets for.")]

_ROWS = 200


def scan(
    forget: Forget = None,
    subjects: Subjects = None,
    tools: Tools = None,
    model: Model = None,
    json: Json = False,
    out: Out = None,
    config: Config = None,
) -> None:
    """List every document and row that holds a target, or draft targets from names."""
    from vestige.reporting.phrases import fact_words

    result = vestige.scan(forget, tools, subjects=subjects, model=model, out=out, config=config)
    if flag("json", json, config):
        print_json([copy.model_dump() for copy in result.copies])
        for one in result.mentions:
            say(f"{one.subject}: {one.found} in {one.tool} ({one.source})", stderr=True)
    else:
        found = len({copy.id for copy in result.copies})
        if result.scanned or result.copies or not result.drafted:
            say(f"Copies: {len(result.copies):,}, of {found:,} of the {result.targets:,} targets.", "bold")
        if result.copies:
            rows = [(copy.id, fact_words(copy), copy.tool, copy.source) for copy in result.copies[:_ROWS]]
            show_table(("id", "target", "tool", "source"), rows)
        if len(result.copies) > _ROWS:
            say(f"and {len(result.copies) - _ROWS:,} more, which --out and --json list")
        _show_draft(result, out)
        for tool, count in result.scanned.items():
            say(f"{tool}: {count:,} documents or rows read.", "dim")
    for doubt in dict.fromkeys(filter(None, (one.to_review for one in result.drafted))):
        say(f"To review: {doubt}. Delete its lines, or empty their to_review cells.", "yellow", stderr=True)
    if result.unread:
        for part in result.unread:
            say(f"Not read: {part}", "yellow", stderr=True)
        raise ModelError(f"the list may lack copies: {len(result.unread):,} part(s) could not be read")


def _show_draft(result: "vestige.ScanResult", out: Path | None) -> None:
    from vestige.erasure.drafting import FROM_A_DOCUMENT, FROM_MODEL
    from vestige.reporting.phrases import fact_words

    if result.mentions:
        say(f"Mentions and namesakes, for you to read: {len(result.mentions):,}.", "bold")
        rows = [(one.subject, one.found, one.tool, one.source) for one in result.mentions]
        show_table(("subject", "found", "tool", "source"), rows)
    if believed := [one for one in result.drafted if one.source == FROM_MODEL]:
        say(f"What the model believes of them, which need not be true: {len(believed):,}.", "bold")
        show_table(("id", "target"), [(one.id, fact_words(one)) for one in believed[:_ROWS]])
    if noted := [one for one in result.drafted if one.to_review == FROM_A_DOCUMENT]:
        say(f"What only documents say of them: {len(noted):,}.", "bold")
        show_table(("id", "target", "source"), [(one.id, fact_words(one), one.source) for one in noted[:_ROWS]])
    if result.drafted:
        where = f"They are in {out}, to be reviewed." if out else "Give --out targets.csv to write them."
        say(f"Drafted targets: {len(result.drafted):,}. {where}", "bold")
