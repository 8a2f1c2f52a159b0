"""Load a file within the limits: unpack it, decode it, and note what was done."""

import gzip
import io
import logging
import re
import stat
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from pathlib import Path

import chardet

from vestige.data.readers import limits
from vestige.data.readers.problems import EmptyFile, listed, problem

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_DOS_END = b"\x1a"

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# What Windows and Excel save. With cp1257 or cp1258 among them, short Western files are often taken for those.
_CODE_PAGES = (*(f"cp{page}" for page in (*range(1250, 1257), 874, 932, 949)), "gb18030", "big5hkscs", "mac-roman")


@dataclass
class Source:
    """The content of a file: a zip archive (as a workbook is), or else text in UTF-8."""

    path: Path
    data: bytes
    notes: list[str] = field(default_factory=list)
    encoding: str = "utf-8"
    """The one that the file was saved in."""

    @property
    def is_zip(self) -> bool:
        return self.data.startswith(_ZIP)

    def text(self) -> str:
        """The whole text, with every line ending as a line feed."""
        if self.is_zip:
            raise problem(self.path, "this is a workbook or a zip archive, not text")
        return self.data.decode().replace("\r\n", "\n").replace("\r", "\n")

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.data), encoding="utf-8")

    def warn_of_guess(self) -> None:
        """A file does not say which code page it is in, so show the user some names as they were read."""
        if self.encoding in _CODE_PAGES and not self.data.isascii():
            sample = "".join(islice(filterfalse(str.isascii, self.lines()), 20))
            words = list(dict.fromkeys(filterfalse(str.isascii, re.split(r'[\s,;|"]', sample))))
            message = "%s is not UTF-8, and was read as %s: %s. If it does not say that, save it as UTF-8."
            logging.getLogger("vestige").warning(message, self.path, self.encoding, listed(words[:6]))

    def line_at(self, position: int) -> int:
        return 1 + (self.data.count(b"\n", 0, position) or self.data.count(b"\r", 0, position))


def read_text(path: str | Path) -> str:
    """The text of a file, gzipped or not, in any of the usual encodings. Lines end with a line feed."""
    source = load(Path(path))
    source.warn_of_guess()
    return source.text()


def format_suffix(path: Path) -> str:
    """The suffix that names the format: `.tsv` for `Graph.TSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def load(path: Path) -> Source:
    source = Source(path, _read_bytes(path))
    if source.data.startswith(_GZIP):
        source.data = _gunzip(path, source.data)
        source.notes.append("gzipped")
    if source.data.startswith(_OLD_OFFICE):
        raise problem(path, "this is an .xls file or one with a password; save it as plain .xlsx or CSV")
    if not source.is_zip:
        source.data, source.encoding = to_utf8(path, source.data.removesuffix(_DOS_END))
        source.notes.append(f"encoding: {source.encoding}")
        if (position := source.data.find(b"\0")) >= 0:
            raise problem(path, "a NUL byte: the file is damaged or binary", source.line_at(position))
    if not source.data or source.data.isspace():
        raise EmptyFile(f"{path}: the file is empty")
    return source


def check_size(path: Path, size: int, packed: int) -> None:
    """Refuse content of `size` bytes that was stored in `packed` bytes, if it is over a limit."""
    if size > limits.MAX_BYTES:
        raise problem(path, f"the content is larger than the limit of {limits.MAX_BYTES:,} bytes; use a part of it")
    if size > max(limits.RATIO_FREE_BYTES, packed * limits.MAX_RATIO):
        cause = f"the file unpacks to over {limits.MAX_RATIO} times its size, which is the limit"
        raise problem(path, f"{cause}; if you trust it, unpack it first")


def encoding_of(data: bytes) -> str | None:
    """None for bytes that are no text."""
    known = _UNICODE + _CODE_PAGES
    options = {"max_bytes": len(data) + 1, "include_encodings": known, "compat_names": False}
    return chardet.detect(data, no_match_encoding=None, **options)["encoding"]  # type: ignore[arg-type]


def to_utf8(path: Path, data: bytes) -> tuple[bytes, str]:
    """The text as UTF-8 without a byte-order mark, and the encoding that it had."""
    if (encoding := encoding_of(data)) is None:
        raise problem(path, "this is a binary file, not text; save it as CSV, TSV or JSON")
    try:
        if encoding in ("ascii", "utf-8"):
            # A large graph is not copied. chardet has checked every byte, but allows a last character that is cut off.
            data[data.rfind(b"\n") + 1 :].decode()
            return data, encoding
        return data.decode(encoding).encode(), encoding
    except UnicodeDecodeError as error:
        raise problem(path, f"this is binary data or damaged {encoding.upper()} text; save it as UTF-8") from error


def _read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise problem(path, "this is a folder; name a file")
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
            raise problem(path, "this is neither a file nor a pipe")
        check_size(path, status.st_size, status.st_size)
        with path.open("rb") as stream:
            return _drain(path, stream)
    except FileNotFoundError as error:
        raise problem(path, "no such file") from error
    except OSError as error:
        raise problem(path, f"the file cannot be read: {error.strerror}") from error


def _gunzip(path: Path, data: bytes) -> bytes:
    packed = io.BytesIO(data)
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            return _drain(path, stream, packed)
    except (OSError, EOFError, zlib.error) as error:
        raise problem(path, f"the gzip data is damaged or cut short ({error}); fetch or pack it again") from error


def _drain(path: Path, stream: io.BufferedIOBase, packed: io.BytesIO | None = None) -> bytes:
    """Read a stream to its end. The ratio is checked against the packed bytes used so far, so a bomb stops early."""
    content = io.BytesIO()
    while chunk := stream.read(2**20):
        content.write(chunk)
        check_size(path, content.tell(), (packed or content).tell())
    return content.getvalue()
