"""`vestige.check`. Settings and databases are imported only where they are used, so that it answers at once."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from vestige.data.checking import CheckResult, check_file
from vestige.data.readers import read_targets
from vestige.data.wording import Wording
from vestige.errors import InputError

if TYPE_CHECKING:
    from vestige.runs.config import ConfigSource


def check(file: str | os.PathLike[str] | None = None, *, config: "ConfigSource" = None) -> CheckResult:
    """Read a facts or graph file, with no model.

    >>> vestige.check("forget.csv").sentences
    {'country': 'Munich is located in the country of Germany.'}
    """
    wording = Wording()
    if config is not None:
        from vestige.runs.config import load_config, make_wording

        given = load_config(config, file=file)
        file, wording = given.file, make_wording(given.settings)
    if file is None:
        raise InputError("name a file to check")
    if Path(file).suffix.lower() == ".toml":
        from vestige.stores.graph import load_graph

        return check_file(load_graph(file), wording)
    return check_file(read_targets(Path(file).expanduser()), wording)
