"""Chooses a file's reader, by its first bytes and its name. Whatever goes wrong ends as an `Unread`."""

import re
from collections.abc import Callable
from io import BytesIO
from typing import IO

from vestige.errors import InputError, missing_extra
from vestige.stores.base import Unread
from vestige.stores.formats import archives, mail, pdf, records, tables, text
from vestige.stores.formats.base import Budget, File, OtherFormat, Read, Unreadable

Reader = Callable[[File], Read]


def _old_office(file: File) -> Read:
    if _suffix(file.name) not in ("msg", "xls"):
        raise OtherFormat("it is an Office file of before 2007, or has a password; save it anew")
    return mail.msg(file) if _suffix(file.name) == "msg" else tables.workbook(file)


def _media(file: File) -> Read:
    raise OtherFormat("it is a picture or a recording, which may hold text")


_BY_START: list[tuple[bytes, Reader]] = [
    (rb"\s*%PDF-", pdf.pdf),
    (rb"PK[\x03\x05]", archives.zipped),
    (rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ", archives.compressed),
    (rb"(?s).{257}ustar(?:\0|  \0)", archives.tarred),
    (rb"\xd0\xcf\x11\xe0", _old_office),
    (rb"PAR1[\0-\x1f]", records.parquet),
    (rb"\{\\rtf", text.rich_text),
    (rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}W|\0...ftyp|ID3[\2-\4]|OggS\0", _media),
]
_BY_HEADERS: list[tuple[bytes, Reader]] = [
    (rb"From \S+ .*\d\d:\d\d.*\n[\w-]+:", mail.mbox),
    (rb"(?i)(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?(?:mime-version|message-id|return-path):", mail.eml),
]
"""Mail programs store their files with no suffix."""
_BY_SUFFIX: dict[str, Reader] = {
    suffix: reader
    for suffixes, reader in (
        ("html htm xhtml", text.page),
        ("log", text.log),
        ("csv tsv tab psv", tables.delimited),
        ("json geojson ipynb har", records.json_file),
        ("jsonl ndjson", records.json_lines),
        ("yaml yml", records.yaml_file),
        ("xml", records.xml_file),
        ("eml emlx mht mhtml", mail.eml),
        ("mbox mbx", mail.mbox),
        ("pdf", pdf.pdf),
        ("zip docx xlsx pptx odt ods odp", archives.zipped),
        ("parquet", records.parquet),
    )
    for suffix in suffixes.split()
}
_LITTER = re.compile(r"\._.*|~\$.*|\.DS_Store|Thumbs\.db")
"""What an operating system or Office leaves beside people's files."""
_START_BYTES = 8192


def read_stream(source: str, name: str, stream: IO[bytes], size: int, around: str = "") -> Read:
    return _read(File(source, name, stream, size, Budget(size), _read, around))


def read_bytes(source: str, name: str, data: bytes) -> Read:
    return read_stream(source, name, BytesIO(data), len(data))


def is_a_file(data: bytes) -> bool:
    """Whether the bytes start as some format does."""
    return _first(_BY_START, data[:_START_BYTES]) is not None


def _read(file: File) -> Read:
    if not file.size or _LITTER.fullmatch(file.name):
        return
    try:
        file.stream.seek(0)
        start = file.stream.read(_START_BYTES)
        reader = _first(_BY_START, start) or _BY_SUFFIX.get(_suffix(file.name)) or _first(_BY_HEADERS, start)
        file.stream.seek(0)
        for one in (reader or text.plain_text)(file):
            if isinstance(one, Unread) or len(one.text) <= text.WINDOW:
                yield one
            else:
                yield from text.windows(one, [one.text])
    except Exception as error:  # A damaged file can make its library raise anything.
        yield Unread(file.source, _cause(error, file), is_fault=not isinstance(error, OtherFormat))


def _cause(error: Exception, file: File) -> str:
    if isinstance(error, ModuleNotFoundError):
        return str(missing_extra("documents", "reading it"))
    if isinstance(error, InputError | Unreadable):
        return str(error).removeprefix(file.source).lstrip(":, ")
    if isinstance(error, UnicodeDecodeError):
        return f"it is binary data or damaged {error.encoding.upper()} text"
    return f"it is damaged ({str(error).strip().partition(chr(10))[0][:200] or type(error).__name__})"


def _first(readers: list[tuple[bytes, Reader]], start: bytes) -> Reader | None:
    return next((reader for pattern, reader in readers if re.match(pattern, start)), None)


def _suffix(name: str) -> str:
    """A log is still one after it was rotated: `app.log.1`, `app.log-20260101`."""
    return re.sub(r"[._\d-]+$", "", name.lower()).rpartition(".")[2]
