"""Reads a corpus: a folder of text, Markdown and HTML files, or JSON Lines."""

import json
import os
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from textwrap import shorten, wrap
from typing import Any, NamedTuple, Protocol

from vestige.data.readers.problems import EmptyFile
from vestige.data.readers.source import format_suffix, load
from vestige.errors import InputError
from vestige.stores.base import Hit, Unread
from vestige.stores.triples import name_columns, whole_name

_PAGES, _LINES = (".html", ".htm"), (".jsonl", ".ndjson")
_SUFFIXES = (".txt", ".md", ".markdown", *_PAGES, *_LINES)
_PASSAGE_CHARACTERS = 600
_INLINE = {"a", "abbr", "b", "code", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "time", "u"}


class Document(NamedTuple):
    """A file, or one line of JSON Lines, as text."""

    source: str
    title: str
    text: str
    unseen: str = ""

    def whole(self) -> Hit:
        return Hit(self.source, self.text, f"{self.title}\n{self.unseen}")

    def passages(self) -> list[str]:
        """Pieces that each say what they are part of, and that end with a sentence where they can."""
        pieces = [""]
        for sentence in re.split(r"(?<=[.!?])\s+(?=\D)|\n\s*\n", self.text):
            words = " ".join(sentence.split())
            for part in wrap(words, _PASSAGE_CHARACTERS) if len(words) > _PASSAGE_CHARACTERS else [words]:
                if len(pieces[-1]) + len(part) > _PASSAGE_CHARACTERS:
                    pieces.append("")
                pieces[-1] = f"{pieces[-1]} {part}".strip()
        pieces = [piece for piece in pieces if piece]
        heading = self.title if self.title.casefold() not in self.text.casefold() else ""
        later = f"{heading} {shorten(self.text[:200], 80, placeholder=' ...')}".strip()
        return [f"{label}: {one}" if (label := later if at else heading) else one for at, one in enumerate(pieces)]


class Corpus(Protocol):
    """A source of documents, in parts that can be read again when they change."""

    identity: str

    def parts(self) -> dict[str, str]:
        """The name of each part, and a stamp that changes when it does."""

    def read(self, part: str) -> Iterator[Document | Unread]: ...


class Files:
    """The corpus in a folder, or in one file."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"there is no file or folder {path}")
        if not path.is_dir() and format_suffix(path) not in _SUFFIXES:
            raise InputError(f"{path}: documents are read from a folder, or from {', '.join(_SUFFIXES)}")
        self._path = path.resolve()
        self.identity = str(self._path)

    def parts(self) -> dict[str, str]:
        if not self._path.is_dir():
            return {str(self._path): stamp(self._path)}
        found: dict[str, str] = {}
        visited = {self._path}
        walk = os.walk(self._path, onerror=lambda error: found.update({error.filename: ""}), followlinks=True)
        for folder, inside, names in walk:
            real = {name: Path(folder, name).resolve() for name in sorted(inside) if name != ".git"}
            inside[:] = [name for name, place in real.items() if place not in visited]
            visited.update(real.values())
            found.update((f"{folder}{os.sep}{name}", stamp(f"{folder}{os.sep}{name}")) for name in sorted(names))
        return found

    def read(self, part: str) -> Iterator[Document | Unread]:
        path = Path(part)
        suffix = format_suffix(path)
        if path.is_dir():
            yield Unread(part, "the folder cannot be listed")
        elif suffix not in _SUFFIXES or path.name.startswith("._"):
            yield Unread(part, f"only {', '.join(_SUFFIXES)} are read", is_fault=False)
        elif not path.is_file():
            yield Unread(part, "it is not a file")
        else:
            try:
                yield from _documents(path, suffix)
            except EmptyFile:
                return
            except InputError as error:
                yield Unread(part, str(error).removeprefix(part).lstrip(":, "))


def stamp(path: str | Path) -> str:
    """The time of the last change of status cannot be set back, as that of the content can."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _documents(path: Path, suffix: str) -> Iterator[Document | Unread]:
    source = load(path)
    name = re.sub(r"[_\s-]+", " ", path.name.partition(".")[0])
    if suffix in _LINES and not source.is_zip:
        for number, line in enumerate(source.lines(), 1):
            if line.strip():
                yield _record(f"{path}:{number}", line)
    elif suffix in _PAGES:
        page = _Page()
        page.feed(source.text())
        page.close()
        yield Document(str(path), name, "".join(page.seen), "\n".join(page.unseen))
    else:
        yield Document(str(path), name, source.text())


def _record(source: str, line: str) -> Document | Unread:
    try:
        entry = json.loads(line, strict=False)
        fields = list(_fields("", entry))
    except (ValueError, RecursionError):
        return Unread(source, "this is not valid JSON")
    if any(name == "text" for name, _ in fields):
        fields.sort(key=lambda field: field[0] not in ("title", "text"))
        shown = [field for field in fields if field[0] not in ("id", "_id")]
    else:
        shown = fields
    text = "\n\n".join(value if name in ("", "text") else f"{name}: {value}".rstrip(".") + "." for name, value in shown)
    cells = {name.rpartition(" ")[2]: value for name, value in reversed(fields)}
    split = whole_name(cells, name_columns(cells)) if len(cells) > 1 else ""
    unseen = " ".join([*(value for _, value in fields), split])
    return Document(source, "", text.encode(errors="replace").decode(), unseen)


def _fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(f"{name} {key}".strip(), inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(name, inner)
    elif value is not None:
        yield name, str(value)


class _Page(HTMLParser):
    """Splits an HTML page into the text that a reader sees, and its comments, scripts and attributes."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[str] = []
        self.unseen: list[str] = []
        self._in_code = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_endtag(tag)
        self._in_code = tag in ("script", "style")
        self.unseen += [value for name, value in attrs if value and name not in ("class", "style", "width", "height")]

    def handle_endtag(self, tag: str) -> None:
        self._in_code = False
        if tag not in _INLINE:
            self.seen.append(" " if tag in ("td", "th", "br") else "\n\n")

    def handle_data(self, data: str) -> None:
        # A tag between two letters mostly parts a label from its value, but an editor may also have split a word so.
        abuts = bool(self.seen) and self.seen[-1][-1:].isalnum() and data[:1].isalnum()
        if self._in_code or (abuts and data[:1].islower()):
            self.unseen.append(data)
        if not self._in_code:
            self.seen.append(f" {data}" if abuts and not data[:1].islower() else data)

    def handle_comment(self, data: str) -> None:
        self.unseen.append(data)
