"""Plain text, logs, pages and RTF."""

import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser

from vestige.stores.formats.base import Document, File, Read

WINDOW, _OVERLAP, OPENING = 100_000, 10_000, 2000
"""In characters: a longer text is read in overlapping windows, each of which knows how the text opens."""
_NEW_ENTRY = re.compile(r"\{|(?=\S).{0,60}?(?:\d\d:\d\d|\d{4}-\d\d-\d\d|\b1\d{9}|\b(?:DEBUG|INFO|WARN|ERROR))")
_LABEL = re.compile(r"(?!DEBUG|INFO|WARN|ERROR)[A-Za-z_ ]+[:=]")
_INLINE = {"a", "abbr", "b", "code", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "time", "u"}


def plain_text(file: File) -> Read:
    return windows(file.document(""), file.blocks())


def windows(document: Document, blocks: Iterable[str]) -> Iterator[Document]:
    """The document with the blocks as its text, in as many parts as that takes."""
    text, opening = "", ""
    for block in blocks:
        text, start = text + block, 0
        while len(text) - start > WINDOW:
            end = _at_a_gap(text, start + WINDOW)
            yield document._replace(text=text[start:end])
            if not opening:
                opening = text[:OPENING]
                document = document._replace(unseen="", around=f"{document.around}\n{opening}")
            start = _at_a_gap(text, end - _OVERLAP)
        text = text[start:]
    if text.strip() or document.unseen.strip():
        yield document._replace(text=text)


def _at_a_gap(text: str, place: int) -> int:
    return next((at for mark in "\n " if (at := text.rfind(mark, place - OPENING, place)) > 0), place)


def log(file: File) -> Read:
    """An entry starts at a line with a time or a level, and has the lines that follow it."""
    lines, start, size, around = list[str](), 1, 0, file.record("", "").around
    usual = None
    for number, line in enumerate(file.lines(), 1):
        # "born: 1971-03-09" is a field of an entry, unless the log's first line starts so too.
        label = found[0] if (found := _LABEL.match(line)) else ""
        usual = label if usual is None else usual
        if lines and (size > WINDOW or (label in ("", usual) and _NEW_ENTRY.match(line))):
            yield Document(f"{file.source}:{start}", "", "\n".join(lines), "", around)
            lines, start, size = [], number, 0
        lines.append(line)
        size += len(line) + 1
    if lines:
        yield Document(f"{file.source}:{start}", "", "\n".join(lines), "", around)


def page(file: File) -> Read:
    yield file.document(*page_text(file.text()))


def rich_text(file: File) -> Read:
    from striprtf.striprtf import rtf_to_text

    yield file.document(rtf_to_text(file.text(), errors="replace"))  # type: ignore[no-untyped-call]


def page_text(html: str) -> tuple[str, str]:
    """What a reader sees, and the page's comments, scripts and attributes."""
    parser = _Page()
    parser.feed(html)
    parser.close()
    return "".join(parser.seen), "\n".join(parser.unseen)


class _Page(HTMLParser):
    """Sorts the parts of an HTML page into seen and unseen."""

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
