"""PDF: the text of its pages, its comments, form fields, properties and attachments."""

import logging
import re
from typing import TYPE_CHECKING

from vestige.stores.base import Unread
from vestige.stores.formats.base import File, Read, Unreadable
from vestige.stores.formats.records import fields
from vestige.stores.formats.text import WINDOW

if TYPE_CHECKING:
    from pypdf import PageObject

_STAMP_WORDS, _BLANK_BYTES, _PAGE_PIXELS = 30, 500, 100_000
"""A scanner may stamp a few words on a page that is a picture. A blank page takes a few bytes to draw."""

logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def pdf(file: File) -> Read:
    from pypdf import PdfReader

    file.check_fits()
    reader = PdfReader(file.stream)
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("it has a password")
    pages, notes, scanned = [], [value for name, value in fields(dict(reader.metadata or {})) if "Date" not in name], []
    for number, page in enumerate(reader.pages, 1):
        pages.append(re.sub(" +", " ", page.extract_text()))
        marks = [mark.get_object() for mark in page.annotations or ()]
        notes += [str(mark[key]) for mark in marks for key in ("/Contents", "/T") if key in mark]
        words = len(re.findall(r"[^\W_]+", pages[-1]))
        if words < _STAMP_WORDS and _shows_more(page, words):
            scanned.append(number)
    filled = [f"{name}: {one.value}" for name, one in (reader.get_fields() or {}).items() if one.value]
    if (text := "\n\n".join([*pages, *filled])).strip() or not scanned:
        joined, hyphens = re.subn(r"(?<=\w)- ?\n(?=[a-z])", "", text)
        yield file.document(text, "\n".join([*notes, joined if hyphens else ""]))
    if scanned:
        where = f"{len(scanned)} of its {len(pages)} page(s), from page {scanned[0]} on,"
        yield Unread(file.source, f"{where} are scanned or have no text to read; run OCR on it", is_fault=False)
    for name, contents in reader.attachments.items():
        for content in contents:
            yield from file.inside(name, content, text[:WINDOW])


def _shows_more(page: "PageObject", words: int) -> bool:
    if not words:
        return bool(page.images.keys()) or len(getattr(page.get_contents(), "get_data", bytes)()) > _BLANK_BYTES
    return any(image.image and image.image.width * image.image.height > _PAGE_PIXELS for image in page.images)
