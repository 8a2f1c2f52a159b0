"""Word, PowerPoint, Excel and OpenDocument files.

Each is a zip archive of XML, and all its parts are read. The libraries for these formats give the body, and pass over
what a deletion request must also cover: tracked changes, comments, text boxes, footnotes and properties.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile

from vestige.data.readers.headings import looks_like_a_name, name_columns
from vestige.stores.base import Unread
from vestige.stores.formats.base import File, Read
from vestige.stores.formats.tables import table_rows, workbook
from vestige.stores.formats.text import WINDOW

LOGO_BYTES = 100_000
"""A smaller picture inside a text is taken for a logo."""
_BODY = re.compile(r"word/(document|header|footer|\w+notes)\d*\.xml|ppt/(slides|notesSlides)/\w+\.xml|content\.xml")
_NO_TEXT = re.compile(
    r"(?i)theme|styles|settings|font|numbering|layout|master|props\.xml|app\.xml|Content_Types|manifest"
)
_SHEETS = re.compile(r"xl/(worksheets/[^/]+|sharedStrings\.\w+|calcChain\.\w+)$")
_WITHIN_WORDS = {
    "t",
    "r",
    "span",
    "delText",
    "proofErr",
    "bookmarkStart",
    "bookmarkEnd",
    "hyperlink",
    "a",
    "lastRenderedPageBreak",
    "softHyphen",
}
_TABLES, _ROWS, _CELLS = ("tbl", "table"), ("tr", "table-row"), ("tc", "table-cell")


def is_office(archive: ZipFile) -> bool:
    return "[Content_Types].xml" in archive.namelist() or {"mimetype", "content.xml"} <= set(archive.namelist())


def office(file: File, archive: ZipFile) -> Read:
    file.check_fits()
    names = sorted(archive.namelist(), key=lambda name: (not _BODY.fullmatch(name), len(name), name))
    is_sheets = any(name.startswith("xl/workbook.") for name in names)
    is_sheets |= "mimetype" in names and b"spreadsheet" in archive.read("mimetype")
    seen, unseen, tables = list[str](), list[str](), list[list[list[str]]]()
    for name in names:
        if name.endswith((".xml", ".rels")) and not (_NO_TEXT.search(name) or _SHEETS.match(name)):
            root = ElementTree.fromstring(archive.read(name))
            unseen += [link for one in root.iter() if one.get("TargetMode") and (link := one.get("Target"))]
            if not (is_sheets and name == "content.xml"):
                (seen if _BODY.fullmatch(name) else unseen).append("".join(_text(root, tables)))
    text = re.sub(r"\s*\n\s*", "\n\n", "\n".join(seen)).strip()
    rows = list(workbook(file)) if is_sheets else []
    for at, table in enumerate(tables, 1):
        rows += [file.record(f"#table {at}:{n}", row, text[:WINDOW]) for n, row, _ in table_rows(enumerate(table, 1))]
    yield from rows
    around = "\n".join([file.around, *(row.text for row in rows[:1000] if not isinstance(row, Unread))])
    yield file.document(text, "\n".join(unseen))._replace(around=around[:WINDOW])
    for name in names:
        folder, size = PurePosixPath(name).parent.name, archive.getinfo(name).file_size
        if folder == "embeddings" or re.fullmatch(r"word/[^/]+\.(?!xml$)\w+", name):
            yield from file.inside(name, archive.read(name), text[:WINDOW])
        elif folder in ("media", "Pictures") and size and (size > LOGO_BYTES or not (text or rows)):
            yield Unread(f"{file.source}!{name}", "it is a picture, which may show text", is_fault=False)


def _text(element: ElementTree.Element, tables: list[list[list[str]]]) -> Iterator[str]:
    """A table of people goes to `tables`. Any other may be a form, and stays in the text."""
    tag = _tag(element)
    if tag in _TABLES:
        rows = (row for row in element if _tag(row) in _ROWS)
        grid = [["".join(_text(cell, tables)).strip() for cell in row if _tag(cell) in _CELLS] for row in rows]
        if len(grid) > 2 and name_columns(grid[0]) and (len(grid[0]) > 2 or not looks_like_a_name(grid[0][-1])):
            tables.append(grid)
            return
    gap = "" if tag in _WITHIN_WORDS else "\n" if tag in ("p", "h", "br") else " "
    yield from (gap, element.text or "")
    for child in element:
        if not _tag(child).endswith("Pr"):
            yield from _text(child, tables)
        yield child.tail or ""
    yield gap


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
