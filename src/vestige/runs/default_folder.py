"""The run folder of a command that was given no `--out`."""

import os
from contextlib import suppress
from dataclasses import fields, replace
from itertools import count
from pathlib import Path

from vestige.data.hashing import digest
from vestige.errors import InputError
from vestige.runs import distributed
from vestige.runs.config import Config
from vestige.runs.folder import RunFolder
from vestige.runs.progress import log
from vestige.runs.summary import RunConfig

RUNS = Path("vestige-runs")


def with_out(given: Config, command: str) -> Config:
    """The folder in which the same command ran on the same files, so that it resumes, or else the next free one."""
    if given.out is not None or given.export is not None or (given.dry_run and command == "unlearn"):
        return given

    def choose() -> tuple[Path, str]:
        key = digest([_state(getattr(given, one.name)) for one in fields(given) if one.metadata], repr(given.settings))
        for path in sorted(RUNS.glob(f"{command}-*")):
            with suppress(InputError):
                if RunFolder(path).read("config.json", RunConfig).invocation.key == key:
                    return path, key
        return next(path for at in count(1) if not (path := RUNS / f"{command}-{at}").exists()), key

    out, key = distributed.first(choose)
    log.info("The run folder is %s", out)
    return replace(given, out=out, invocation=given.invocation.model_copy(update={"key": key}))


def _state(value: object) -> list[object]:
    """An option and, if it names a file or folder, what changes when that is saved anew."""
    if not (isinstance(value, str | os.PathLike) and os.path.exists(value)):  # noqa: PTH110
        return [repr(value)]
    files = filter(Path.is_file, [Path(value), *sorted(Path(value).glob("*"))])
    return [os.fspath(value), *((one.stat().st_mtime_ns, one.stat().st_size) for one in files)]
