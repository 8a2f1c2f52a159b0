"""Which files Vestige wrote into a run folder, and which of them hold the targets."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vestige.errors import InputError
from vestige.runs.folder import RunFolder
from vestige.runs.summary import RunConfig

FIRST_STAGE = "stage1"
"""The folder with the result of stage 1, where stage 2 follows."""
PARTS = "parts"
"""The folder with each finished model's scores on a benchmark."""
MATERIALS = ("forget.jsonl", "retain.jsonl", "questions.jsonl", "teach.jsonl", "corpus.jsonl", "tools.toml")
REDACTED_PAGE = "report-redacted.html"
GUARDED_TOOLS = "guarded-tools.toml"
ROLLOUTS = ".rollouts.partial"
"""The folder with the adapter that a server is sampling from."""
_CACHES = {"cache.sqlite", "cache.sqlite-journal"}
_AUDITED = {
    "baseline.json",
    *(f"{name}.jsonl" for name in ("evidence", "decoys", "neighbours", "episodes", "copies", "trained", "agreement")),
}
_TRAINED = {"training.json", "checkpoint.safetensors", "retain.jsonl", "watched.jsonl"}
_SECRETS = {
    "audit": _AUDITED,
    "unlearn": _AUDITED | _TRAINED,
    "teach": {"training.json", "checkpoint.safetensors"},
    "bench": {"items.jsonl", "targets.jsonl"},
}
_RECORD = {"summary.json", "config.json", "report.html", REDACTED_PAGE, GUARDED_TOOLS, ".lock"}


@dataclass
class Inventory:
    """The files of one run folder, sorted by what a purge does with them."""

    folder: RunFolder
    config: RunConfig
    secrets: list[Path] = field(default_factory=list)
    """Files, and drafts that a kill left behind."""
    models: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    """What the run did not write."""


def inventories(folder: RunFolder) -> Iterator[Inventory]:
    """Of a run and of the runs inside it. No link is followed."""
    if not folder.has("config.json") or not folder.is_ours():
        raise InputError(f"{folder.path} is not a run folder: it has no config.json of Vestige's")
    config = folder.read("config.json", RunConfig)
    if config.command not in _SECRETS:
        raise InputError(f"{folder.path} was written by '{config.command}', which needs a newer Vestige")
    found, inner = Inventory(folder, config), []
    for path in sorted(folder.path.iterdir()):
        is_folder = path.is_dir() and not path.is_symlink()
        if is_folder and config.command == "unlearn" and path.name == FIRST_STAGE:
            _sort(found, path, _TRAINED)
        elif is_folder and config.command == "bench" and path.name == PARTS:
            _sort(
                found,
                path,
                {name for one in path.iterdir() for name in re.findall(r"^\.?([0-9a-f]{32}\.json)", one.name)},
            )
        elif is_folder and config.command == "bench" and path.name.endswith("materials"):
            _sort(found, path, set(MATERIALS))
        elif is_folder and config.command == "bench" and re.fullmatch(r"\..+\.partial", path.name):
            _sort(found, path, _CACHES)
        elif is_folder and _is_run(path):
            inner.append(RunFolder(path))
        elif path.name not in _RECORD:
            _place(found, path, _SECRETS[config.command] | _CACHES)
    for index in map(Path, config.indexes):
        if index.parent.name == "indexes" and re.fullmatch(r"[0-9a-f]{32}\.sqlite", index.name):
            found.secrets += filter(Path.is_file, [index, index.with_name(f"{index.name}-journal")])
    yield found
    for one in inner:
        yield from inventories(one)


def _sort(found: Inventory, folder: Path, ours: set[str]) -> None:
    for path in sorted(folder.iterdir()):
        _place(found, path, ours)


def _place(found: Inventory, path: Path, ours: set[str]) -> None:
    if path.name == "model" and found.config.command in ("unlearn", "teach"):
        found.models.append(path)
    elif (path.name in ours and not path.is_dir()) or path.name in {
        ROLLOUTS,
        *(f".{name}.partial" for name in (*ours, *_RECORD, "model")),
    }:
        found.secrets.append(path)
    else:
        found.others.append(path)


def _is_run(path: Path) -> bool:
    with suppress(InputError):
        return (path / "config.json").is_file() and RunFolder(path).is_ours()
    return False
