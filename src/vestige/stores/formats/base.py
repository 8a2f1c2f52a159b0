"""What the readers of all formats take and give."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from textwrap import shorten, wrap
from typing import IO, NamedTuple

from vestige.data.readers import limits
from vestige.data.readers.source import check_size, encoding_of
from vestige.stores.base import Hit, Unread

_PASSAGE_CHARACTERS, _BLOCK, _IN_MEMORY = 600, 2**20, 2**25
_MEMBER_BYTES = 1000
"""What each file in an archive counts for at least, so that countless empty ones meet the limit too."""


class Document(NamedTuple):
    """A file, a message or a table's row, as text."""

    source: str
    title: str
    text: str
    unseen: str = ""
    around: str = ""
    """What may say whom it is about, and is no part of it: its folders, or the mail that it is attached to."""

    def whole(self) -> Hit:
        return Hit(self.source, self.text, f"{self.title}\n{self.unseen}", self.around)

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
        later = f"{heading} {shorten(self.text[:200], 80, placeholder=' ...')}".strip() if pieces[1:] else ""
        return [f"{label}: {one}" if (label := later if at else heading) else one for at, one in enumerate(pieces)]


Read = Iterator[Document | Unread]


class Unreadable(Exception):
    """A file cannot be read, for the reason that its text gives."""


class OtherFormat(Unreadable):
    """A file is of a kind that is never read."""


@dataclass
class Budget:
    """How much has been unpacked from one file, at all depths."""

    packed: int
    unpacked: int = 0

    def allows(self, source: str, size: int) -> None:
        check_size(Path(source), self.unpacked + size, self.packed)

    def spend(self, source: str, size: int) -> None:
        self.allows(source, size)
        self.unpacked += size


@dataclass(frozen=True)
class File:
    """An open file, which may lie inside another."""

    source: str
    name: str
    stream: IO[bytes]
    size: int
    budget: Budget
    read: Callable[["File"], Read] = field(repr=False)
    """Reads a file of any format."""
    around: str = ""
    depth: int = 0
    encoding: str = ""
    """Where its container declares one."""

    @property
    def title(self) -> str:
        return in_words(re.sub(r"\.[A-Za-z]\w*$", "", self.name))

    def document(self, text: str, unseen: str = "") -> Document:
        return Document(self.source, self.title, text, unseen, self.around)

    def record(self, place: str, text: str, around: str = "") -> Document:
        """One of many in the file, at `:3` or `#customers/3`."""
        return Document(self.source + place, "", text, "", f"{self.around}\n{self.title}\n{around}".strip())

    def data(self) -> bytes:
        self.check_fits()
        self.stream.seek(0)
        return self.stream.read()

    def check_fits(self) -> None:
        if self.size > limits.MAX_WHOLE_BYTES:
            raise Unreadable(f"it is over the limit of {limits.MAX_WHOLE_BYTES:,} bytes for its format; split it")

    def text(self) -> str:
        self.check_fits()
        return "".join(self.blocks())

    def blocks(self) -> Iterator[str]:
        """The text, a megabyte at a time. The first lines that are not plain ASCII settle the encoding."""
        self.stream.seek(0)
        encoding, decoder, endings = self.encoding, None, io.IncrementalNewlineDecoder(None, translate=True)
        while block := self.stream.read(_BLOCK):
            if decoder is None and not (block.isascii() and b"\0" not in block):
                lines = (line for line in block.split(b"\n") if not line.isascii())
                telling = block if b"\0" in block else b"\n".join(lines)
                if not (encoding := encoding or encoding_of(telling) or ""):
                    raise OtherFormat("it is no text, and of no format that is read")
                decoder = codecs.getincrementaldecoder(encoding)()
            text = decoder.decode(block) if decoder else block.decode()
            if "\0" in text.strip("\0"):
                raise Unreadable("it is damaged or binary")
            yield endings.decode(text)
        yield endings.decode(decoder.decode(b"", final=True) if decoder else "", final=True)

    def lines(self) -> Iterator[str]:
        rest = ""
        for block in self.blocks():
            *whole, rest = (rest + block).split("\n")
            yield from whole
            if len(rest) > limits.MAX_WHOLE_BYTES:
                raise Unreadable(f"a line is over the limit of {limits.MAX_WHOLE_BYTES:,} characters")
        if rest:
            yield rest

    def inside(self, name: str, content: IO[bytes] | bytes, around: str = "", encoding: str = "") -> Read:
        """Read a file that this one holds. With no name, it is this one unpacked."""
        path = PurePosixPath(name.replace("\\", "/") or self.name.rpartition(".")[0])
        source = f"{self.source}!{name}" if name else self.source
        if self.depth == limits.MAX_NESTING:
            yield Unread(source, f"it lies more than {limits.MAX_NESTING} archives or mails deep, which is the limit")
            return
        stream = io.BytesIO(content) if isinstance(content, bytes) else content
        with SpooledTemporaryFile(_IN_MEMORY) as copy:
            self.budget.spend(self.source, _MEMBER_BYTES)
            while block := stream.read(_BLOCK):
                self.budget.spend(self.source, copy.write(block))
            around = "\n".join(filter(None, [self.around, self.title, *map(in_words, path.parent.parts), around]))
            inner = replace(self, source=source, name=path.name, stream=copy, size=copy.tell(), around=around)
            yield from self.read(replace(inner, depth=self.depth + 1, encoding=encoding))


def in_words(name: str) -> str:
    """`ada.quill_notes` says `ada quill notes`. An address stays as it is."""
    return name if "@" in name else re.sub(r"(?:[_\s-]|(?<!\d)\.|\.(?!\d))+", " ", name).strip()
