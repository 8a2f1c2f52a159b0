"""The run folder: private to its owner, written atomically, and used by one run at a time."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from vestige.data.readers import read_json
from vestige.errors import InputError
from vestige.runs import distributed
from vestige.runs.cache import Cache
from vestige.runs.records import FORMAT
from vestige.runs.settings import RETIRED, Settings
from vestige.runs.summary import RunConfig, Summary

Stored = TypeVar("Stored", bound=BaseModel)

_LOCK, _CACHE = ".lock", "cache.sqlite"
# JSON allows these raw inside a text, but many readers take them for the end of a line.
_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
# These change how long a run takes, not what it finds, so a run may be resumed with others.
_FREE_SETTINGS = (
    "reinforce.rollouts",
    "served.backoff",
    "served.concurrency",
    "served.timeout",
    "served.retries",
    "served.key_variable",
    "served.keys",
    "local.chunk_tokens",
    "local.reasoning_tokens",
    "agent.batch",
    "agent.retries",
    "agent.timeout",
    "training.gradient_checkpointing",
)
_LENDERS = 8
_DECIDING_OPTIONS = ("routes", "method", "deep", "bench")


class RunFolder:
    """The folder in which a run keeps its records."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    @contextmanager
    def opened(self) -> Iterator[Cache]:
        """Create or reopen the folder, hold its lock, and yield its cache."""
        created, leads = not self.path.exists(), distributed.rank() == 0
        with ExitStack() as stack:
            distributed.first(lambda: self.claim(stack))
            try:
                yield stack.enter_context(closing(Cache(self.path / _CACHE if leads else None)))
            except InputError:
                if leads and created and not self.has("config.json"):
                    stack.close()
                    shutil.rmtree(self.path, ignore_errors=True)
                raise

    def caches_nearby(self) -> list[Path]:
        """Those of the latest few runs beside this one, or around it."""
        own = self.path.resolve()
        found = (folder / _CACHE for folder in (own.parent, *own.parent.glob("*")) if folder != own)
        return sorted(filter(os.path.isfile, found), key=os.path.getmtime, reverse=True)[:_LENDERS]

    def claim(self, stack: ExitStack) -> None:
        """Hold the lock until the stack is closed."""
        if self.path.exists() and not self.is_ours():
            raise InputError(f"{self.path} exists and is not a run folder. Give --out a new or empty folder.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self.path.chmod(0o700)
            stack.enter_context(FileLock(self.path / _LOCK, timeout=0, mode=0o600))
        except Timeout as error:
            raise InputError(f"{self.path} is in use by another run") from error
        except OSError as error:
            raise InputError(f"{self.path}: cannot make the run folder ({error.strerror})") from error

    def refuse_other(self, config: RunConfig) -> None:
        """Raise if the folder holds a run with other settings, data or models. Models not opened yet are let be."""
        if not self.has("config.json"):
            return
        stored = self.read("config.json", RunConfig)
        if stored.purged:
            raise InputError(f"{self.path} holds the record of a purged run. Give a new --out.")
        was, now = _identity(stored), _identity(config)
        differing = [name for name in sorted({*was, *now}) if was.get(name) != now.get(name)]
        differing += [role for role, content in config.models.items() if stored.models.get(role, content) != content]
        if differing:
            raise InputError(f"{self.path} holds another run: it differs in {', '.join(differing)}. Give a new --out.")

    def inner(self, name: str) -> "RunFolder":
        distributed.first(lambda: (self.path / name).mkdir(mode=0o700, exist_ok=True))
        return RunFolder(self.path / name)

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def write_text(self, name: str, text: str) -> None:
        def write(draft: Path) -> None:
            draft.touch(mode=0o600)
            draft.write_text(text, encoding="utf-8", errors="replace", newline="")

        self.write_with(name, write)

    def write(self, name: str, record: BaseModel) -> None:
        self.write_text(name, record.model_dump_json(indent=1) + "\n")

    def write_lines(self, name: str, records: Iterable[BaseModel]) -> None:
        self.write_text(name, "".join(record.model_dump_json().translate(_BREAKS) + "\n" for record in records))

    def write_with(self, name: str, write: Callable[[Path], None]) -> None:
        """`write` is given a path for a file or folder, which takes the name only once it is whole and on disk."""

        def whole() -> None:
            draft = self.path / f".{name}.partial"
            _remove(draft)
            try:
                write(draft)
                for path in filter(Path.is_file, [draft, *draft.glob("*")]):
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                draft.replace(self.path / name)
            except (OSError, SafetensorError) as error:
                cause = getattr(error, "strerror", None) or error
                raise InputError(f"{self.path / name}: cannot write it ({cause})") from error
            finally:
                _remove(draft)

        distributed.first(whole)

    def remove(self, name: str) -> None:
        distributed.first(lambda: _remove(self.path / name))

    def read(self, name: str, kind: type[Stored]) -> Stored:
        content = read_json(self.path / name)
        if isinstance(content, dict) and str(content.get("format", FORMAT)) != str(FORMAT):
            raise InputError(f"{self.path / name} has format {content['format']}, which needs a newer Vestige")
        return _parsed(kind, (self.path / name).read_bytes(), str(self.path / name))

    def read_lines(self, name: str, kind: type[Stored]) -> list[Stored]:
        """The records of a JSON Lines file; none if there is no such file."""
        lines = (self.path / name).read_bytes().splitlines() if self.has(name) else []
        return [_parsed(kind, line, f"{self.path / name}, line {at}") for at, line in enumerate(lines, 1)]

    def whole_summary(self, option: str) -> Summary:
        """Of a run that another builds on."""
        summary = self.summary()
        if summary.redacted:
            raise InputError(f"{self.path} was purged, so it no longer holds its targets and cannot serve as {option}")
        if not summary.targets:
            raise InputError(f"{self.path} audited no targets, so it cannot serve as {option}")
        return summary

    def summary(self) -> Summary:
        if not self.has("summary.json"):
            raise InputError(f"{self.path} is not a finished run: it has no summary.json")
        return self.read("summary.json", Summary)

    def is_ours(self) -> bool:
        if not self.path.is_dir():
            return False
        names = {entry.name for entry in self.path.iterdir()}
        if "config.json" not in names:
            return names <= {_LOCK, _CACHE, f"{_CACHE}-journal", ".config.json.partial"}
        content = read_json(self.path / "config.json")
        return isinstance(content, dict) and {"format", "command"} <= set(content)


def _identity(config: RunConfig) -> dict[str, Any]:
    flat: dict[str, Any] = {"command": config.command, "models": sorted(config.options["models"]), **config.data}
    flat |= {name: value for name, value in config.options.items() if name in _DECIDING_OPTIONS}
    # A folder from before a setting existed was run with its default.
    for settings in (Settings().model_dump(mode="json"), config.settings):
        for section, content in settings.items():
            nested = content.items() if isinstance(content, dict) else [("", content)]
            flat |= {f"{section}.{key}".rstrip("."): value for key, value in nested}
    return {name: value for name, value in flat.items() if name not in (*_FREE_SETTINGS, *RETIRED)}


def _parsed(kind: type[Stored], text: bytes, where: str) -> Stored:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{where}: damaged ({'.'.join(map(str, first['loc']))}: {first['msg']})") from error


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
