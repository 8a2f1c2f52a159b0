"""A corpus: the files of a folder, or one file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from vestige.data.readers import limits
from vestige.errors import InputError
from vestige.stores.base import Hit, Unread, in_batches
from vestige.stores.formats.base import Read, in_words
from vestige.stores.formats.reading import read_stream

_BATCH_FILES, _BATCH_BYTES = 200, 2**20
_SHARED_BYTES = 2**23
"""A file of this size is too much work for one core, and is handed out in batches of documents."""


class Corpus(Protocol):
    """A source of documents, in parts that can be read again when they change."""

    identity: str

    def parts(self) -> dict[str, str]:
        """The name of each part, and a stamp that changes when it does."""

    def read(self, part: str) -> Read: ...


class Files:
    """The corpus in a folder, or in one file."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"there is no file or folder {path}")
        self._path = path.resolve()
        self.identity = str(self._path)

    def parts(self) -> dict[str, str]:
        return {part: stamp(part) for part in self._walk()}

    def read(self, part: str) -> Read:
        path = Path(part)
        folders = "\n".join(map(in_words, path.parent.parts[len(self._path.parts) - 1 :]))
        try:
            if path.is_dir():
                yield Unread(part, "the folder cannot be listed")
            elif not path.is_file():
                yield Unread(part, "it is not a file")
            elif (size := path.stat().st_size) > limits.MAX_BYTES:
                yield Unread(part, f"it is over the limit of {limits.MAX_BYTES:,} bytes; split it")
            else:
                with path.open("rb") as stream:
                    yield from read_stream(part, path.name, stream, size, folders)
        except OSError as error:
            yield Unread(part, f"the file cannot be read: {error.strerror}")

    def batches(self) -> Iterator[Iterable[Hit | Unread]]:
        """Small files are left unopened, for whichever core takes them."""
        waiting, total = list[str](), 0
        for part in self._walk():
            if (size := int(stamp(part).partition(" ")[0] or 0)) > _SHARED_BYTES:
                yield from in_batches(Unopened(self, [part]))
                continue
            waiting, total = [*waiting, part], total + size
            if len(waiting) == _BATCH_FILES or total > _BATCH_BYTES:
                yield Unopened(self, waiting)
                waiting, total = [], 0
        yield Unopened(self, waiting)

    def _walk(self) -> Iterator[str]:
        if not self._path.is_dir():
            yield str(self._path)
            return
        visited, closed = {self._path}, list[OSError]()
        for folder, inside, names in os.walk(self._path, onerror=closed.append, followlinks=True):
            real = {name: Path(folder, name).resolve() for name in sorted(inside) if name != ".git"}
            inside[:] = [name for name, place in real.items() if place not in visited]
            visited.update(real.values())
            yield from (f"{folder}{os.sep}{name}" for name in sorted(names))
        yield from (str(error.filename) for error in closed)


@dataclass(frozen=True)
class Unopened:
    """Some parts of a corpus, which are read as they are gone through."""

    corpus: Corpus
    parts: Sequence[str]

    def __iter__(self) -> Iterator[Hit | Unread]:
        for part in self.parts:
            yield from (one if isinstance(one, Unread) else one.whole() for one in self.corpus.read(part))


def stamp(path: str | Path) -> str:
    """The time of the last change of status cannot be set back, as that of the content can."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
