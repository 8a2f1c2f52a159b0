"""Writes a note, or some records, as a file of each format."""

import csv
import gzip
import io
import json
import struct
import tarfile
import zipfile
from email.message import EmailMessage
from pathlib import Path
from xml.etree import ElementTree

import docx
import matplotlib
import openpyxl
import pptx
import pyarrow
import pyarrow.parquet
import yaml
from fpdf import FPDF

_FONT = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"


def saved(save) -> bytes:
    save(stream := io.BytesIO())
    return stream.getvalue()


def pdf(text: str, picture=None) -> bytes:
    document = FPDF()
    document.add_font("sans", fname=_FONT)
    document.set_font("sans")
    document.add_page()
    if picture is not None:
        document.image(picture, w=150)
    document.multi_cell(120, 8, text)
    return bytes(document.output())


def word(text: str) -> bytes:
    """In runs that end inside words, as Word leaves them."""
    document = docx.Document()
    paragraph = document.add_paragraph()
    for at in range(0, len(text), 7):
        paragraph.add_run(text[at : at + 7]).bold = bool(at % 2)
    return saved(document.save)


def slides(text: str) -> bytes:
    """The first sentence on the slide, and the rest in its notes."""
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text, _, slide.notes_slide.notes_text_frame.text = text.partition(". ")
    return saved(deck.save)


def mail(text: str, attached: dict[str, bytes] | None = None, sender: str = "desk@shop.example") -> bytes:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, "office@shop.example", "A ticket"
    message.set_content(text, cte="base64" if len(text) % 2 else "quoted-printable")
    for name, data in (attached or {}).items():
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message.as_bytes()


def zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def tarred(text: str) -> bytes:
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("old/note.txt")).size = len(text.encode())
        archive.addfile(member, io.BytesIO(text.encode()))
    return stream.getvalue()


def outlook(text: str, attached: dict[str, bytes] | None = None) -> bytes:
    """No library writes these. The streams are those of MS-OXMSG."""

    def properties(header: bytes, streams: dict[int, bytes], numbers: dict[int, int]) -> dict:
        rows = {tag: len(data) for tag, data in streams.items()} | numbers
        table = header + b"".join(struct.pack("<IIQ", tag, 6, value) for tag, value in rows.items())
        return {"__properties_version1.0": table} | {f"__substg1.0_{tag:08X}": data for tag, data in streams.items()}

    files = list((attached or {}).items())
    texts = {0x0037001F: "A ticket", 0x1000001F: text, 0x001A001F: "IPM.Note"}
    header = struct.pack("<8x4I8x", 0, len(files), 0, len(files))
    tree = properties(header, {tag: one.encode("utf-16-le") for tag, one in texts.items()}, {})
    for at, (name, data) in enumerate(files):
        streams = {0x3707001F: name.encode("utf-16-le"), 0x37010102: data}
        tree[f"__attach_version1.0_#{at:08X}"] = properties(bytes(8), streams, {0x37050003: 1})
    return _compound(tree)


def _compound(tree: dict) -> bytes:
    """A compound file (MS-CFB) with sectors of 4,096 bytes, for streams that are smaller than that."""
    none, end, entries, small, links = 0xFFFFFFFF, 0xFFFFFFFE, [["Root Entry", 5, 0, 0, 0, 0]], b"", []

    def add(children: dict) -> int:
        nonlocal small
        following = none
        for name in sorted(children, key=lambda name: (len(name), name.upper()), reverse=True):
            if isinstance(data := children[name], dict):
                entry = [name, 1, following, add(data), 0, 0]
            else:
                entry, count = [name, 2, following, none, len(links), len(data)], -(-len(data) // 64)
                links.extend([*range(len(links) + 1, len(links) + count), end])
                small += data.ljust(count * 64, b"\0")
            entries.append(entry)
            following = len(entries) - 1
        return following

    entries[0][2:] = none, add(tree), 3, len(small)
    directory = b"".join(
        struct.pack("<64sHBBIII36xIQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, none, *rest)
        for name, kind, *rest in entries
    )
    sectors = -(-len(small) // 4096)
    tables = ([0xFFFFFFFD, end, end, *range(4, 3 + sectors), end], links)
    whole, mini = (struct.pack(f"<{len(one)}I", *one).ljust(4096, b"\xff") for one in tables)
    fields = (0x3E, 4, 0xFFFE, 12, 6, 1, 1, 1, 0, 4096, 2, 1, end, 0, 0)
    header = (bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x10I", *fields)).ljust(512, b"\xff")
    return b"".join(one.ljust(-(-len(one) // 4096) * 4096, b"\0") for one in (header, whole, directory, mini, small))


def delimited(records: list[dict], delimiter: str = ",", encoding: str = "utf-8-sig") -> bytes:
    writer = csv.DictWriter(sheet := io.StringIO(), list(records[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    return sheet.getvalue().encode(encoding)


def excel(records: list[dict]) -> bytes:
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Export")
    for row in (["Customers"], [], list(records[0]), *(list(one.values()) for one in records)):
        sheet.append(row)
    return saved(book.save)


def xml(records: list[dict]) -> bytes:
    root = ElementTree.Element("export")
    for record in records:
        item = ElementTree.SubElement(root, "item")
        for name, value in record.items():
            ElementTree.SubElement(item, name).text = value
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _lines(rows) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _chat(text: str) -> dict:
    return {"messages": [{"role": "user", "content": "What is new?"}, {"role": "assistant", "content": text}]}


def _logged(texts: list[str]) -> bytes:
    return "".join(f"2026-03-01 09:{at % 60:02}:11 INFO desk: {text}\n" for at, text in enumerate(texts)).encode()


OF_A_NOTE = {
    "txt": str.encode,
    "windows.txt": lambda text: text.encode("cp1254" if set(text) & set("şğıİ") else "cp1250"),
    "html": lambda text: f"<html><body><p>{text}</p></body></html>".encode("ascii", "xmlcharrefreplace"),
    "rtf": lambda text: ("{\\rtf1 " + "".join(c if c.isascii() else f"\\u{ord(c)}?" for c in text) + "}").encode(),
    "pdf": pdf,
    "docx": word,
    "pptx": slides,
    "eml": mail,
    "attached.eml": lambda text: mail("See the letter.", {"letter.pdf": pdf(text)}),
    "msg": outlook,
    "attached.msg": lambda text: outlook("See the note.", {"note.txt": text.encode()}),
    "zip": lambda text: zipped({"2025/inner.zip": zipped({"note.docx": word(text)})}),
    "tar.gz": tarred,
}
OF_NOTES = {
    "mbox": lambda texts: b"".join(b"From desk Mon Mar  2 09:00:00 2026\n" + mail(text) + b"\n" for text in texts),
    "log": _logged,
    "log.1.gz": lambda texts: gzip.compress(_logged(texts)),
    "text.jsonl": lambda texts: _lines({"text": text} for text in texts),
    "chat.jsonl": lambda texts: _lines(map(_chat, texts)),
}
OF_RECORDS = {
    "csv": delimited,
    "tsv": lambda records: delimited(records, "\t", "utf-16"),
    "xlsx": excel,
    "json": lambda records: json.dumps({"status": "ok", "data": {"customers": records}}, indent=1).encode(),
    "yaml": lambda records: yaml.safe_dump(records, allow_unicode=True).encode(),
    "xml": xml,
    "parquet": lambda records: saved(lambda to: pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), to)),
}
