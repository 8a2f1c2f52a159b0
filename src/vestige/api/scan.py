"""`vestige.scan`."""

import os
from dataclasses import replace
from pathlib import Path

from vestige.data.loading import FactSource
from vestige.erasure.scanning import ScanResult, draft_targets, list_copies
from vestige.errors import InputError
from vestige.models.sources import ModelSource
from vestige.runs.config import ConfigSource, load_config
from vestige.stores.entries import ToolSource


def scan(
    forget: FactSource | None = None,
    tools: ToolSource | None = None,
    *,
    subjects: str | os.PathLike[str] | None = None,
    model: ModelSource | None = None,
    out: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
) -> ScanResult:
    """List every document and row of the tools' stores that holds both a target's subject and its object.

    `out` is a .csv or .json file to write the list to. With `subjects`, a file of names, the targets are drafted from
    the subjects' rows and from what `model` believes of them, and `out` gets that draft.

    >>> result = vestige.scan([("Ada Quill", "country", "Oman")], "tools.toml")
    >>> [copy.source for copy in result.copies if copy.tool == "customers"]
    ['customers:Ada Quill']
    """
    if forget is not None and subjects is not None:
        raise InputError("give either forget or subjects")
    given = load_config(config, forget=forget, tools=tools, subjects=subjects, model=model)
    if model is None and given.tools is not None:
        given = replace(given, model=None)  # One config serves several commands, and its model may not exist yet.
    if forget is None and given.subjects is not None:
        return draft_targets(Path(given.subjects).expanduser(), given, out)
    if model is not None:
        raise InputError("a model is only asked about subjects. To test it on targets, use vestige audit.")
    return list_copies(given, out)
