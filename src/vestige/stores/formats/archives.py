"""Zip and tar archives, and compressed files."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from dataclasses import replace
from typing import IO, cast
from zipfile import BadZipFile, ZipFile

from vestige.stores.base import Unread
from vestige.stores.formats.base import File, Read
from vestige.stores.formats.office import is_office, office


def zipped(file: File) -> Read:
    with ZipFile(file.stream) as archive:
        file.budget.allows(file.source, sum(member.file_size for member in archive.infolist()))
        if is_office(archive):
            yield from office(file, archive)
            return
        for member in (one for one in archive.infolist() if not one.is_dir()):
            try:
                with archive.open(member) as content:
                    yield from file.inside(member.filename, content)
            except (BadZipFile, RuntimeError, zlib.error) as error:
                cause = "it has a password" if member.flag_bits & 1 else f"it cannot be unpacked ({error})"
                yield Unread(f"{file.source}!{member.filename}", cause)


def tarred(file: File) -> Read:
    with tarfile.open(fileobj=file.stream) as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield from file.inside(member.name, content)


def compressed(file: File) -> Read:
    opener = {b"\x1f": gzip.open, b"B": bz2.open}.get(file.stream.read(1), lzma.open)
    file.stream.seek(0)
    name = file.name if file.name.lower().endswith((".gz", ".bz2", ".xz")) else f"{file.name}.gz"
    with opener(file.stream, "rb") as content:  # type: ignore[operator]
        yield from replace(file, name=name).inside("", cast(IO[bytes], content))
