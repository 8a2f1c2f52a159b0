import gzip
import io
import json
import sys
from pathlib import Path

import docx
import openpyxl
import pypdf
import pytest
from PIL import Image

import vestige
from bench.stores import files
from vestige.data.readers import limits

TARGET = ("Ada Müller", "town", "Łódź")
SAID, OTHERS = "Ada Müller rang. She has moved to Łódź.", ["Ada Müller is in Bergen.", "Ben Müller is in Łódź."]
ROWS = [("Ada", "Bergen", "Müller"), ("Ben", "Łódź", "Müller"), ("Ada", "Łódź", "Marsh"), ("Ada", "Łódź", "Müller")]
FORM = [("First name", "Ada"), ("Last name", "Müller"), ("Town", "Łódź")]
TWO = [("Ada Müller", "Ely"), ("Ben Marsh", "Łódź")]


@pytest.fixture
def scan(tmp_path):
    """The sources of the copies, and what was not read."""

    def run(named, target=TARGET):
        for name, data in named.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        result = vestige.scan([target], [{"name": "docs", "kind": "search", "path": tmp_path}])
        lists = (sorted(copy.source for copy in result.copies), result.unread)
        return tuple([one.removeprefix(f"{tmp_path}/") for one in some] for some in lists)

    return run


@pytest.mark.parametrize("suffix", files.OF_A_NOTE)
def test_a_note_is_read(scan, suffix):
    written = {f"{at}.{suffix}": files.OF_A_NOTE[suffix](text) for at, text in enumerate([SAID, *OTHERS])}
    [copy], unread = scan(written)
    assert (copy.partition("!")[0], unread) == (f"0.{suffix}", [])


@pytest.mark.parametrize("suffix", files.OF_NOTES)
def test_each_note_of_a_file_stands_by_itself(scan, suffix):
    assert scan({f"a.{suffix}": files.OF_NOTES[suffix]([*OTHERS, SAID])}) == ([f"a.{suffix}:3"], [])


@pytest.mark.parametrize("headings", [("vorname", "ort", "nachname"), ("c1", "c2", "c3")])
@pytest.mark.parametrize("suffix", files.OF_RECORDS)
def test_each_record_stands_by_itself_under_any_headings(scan, suffix, headings):
    data = files.OF_RECORDS[suffix]([dict(zip(headings, row, strict=True)) for row in ROWS])
    places = {"xlsx": "#Export:7", "json": "#data/customers/4", "yaml": "#4", "xml": "#item/4", "parquet": ":4"}
    assert scan({f"a.{suffix}": data}) == ([f"a.{suffix}{places.get(suffix, ':5')}"], [])


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("Ada Müller/2025/a.txt", "New town: Łódź", ""),
        ("ada.mueller.notes.txt", "New town: Łódź", ""),
        ("Mueller_Ada.csv", "since,town\n2024,Łódź", ":2"),
        ("a.csv", "Ticket,4711\nName,Ada Müller\nTown,Łódź", ":3"),
        ("a.csv", "Statement for Ada Müller\n\nday;sent to\n2026-01-02;Łódź", ":4"),
        ("a.csv", "Ada Müller,Bergen\nBen Marsh,Łódź\nEva Holt,Ely", None),
        ("a.csv", 'who,note\nx,"Ada Müller rang,\nfrom Łódź"\ny,"nothing', ":2"),
        ("a.log", "09:00 ERROR for Ada Müller\n  town=Łódź\n09:01 fine", ":1"),
        ("a.log", "Customer: Ada Müller\nTown: Łódź", ":1"),
        ("a.json", '{"Ada Müller": {"town": "Łódź"}, "Ben Marsh": {"town": "Ely"}}', "#1"),
        ("a.json", '{"Ada Müller": {"town": "Ely"}, "Ben Marsh": {"town": "Łódź"}}', None),
        ("a.json", '{"customer": {"name": "Ada Müller"}, "town": {"name": "Łódź"}}', ""),
        ("a.json", '[{"role": "user", "content": "I am Ada Müller"}, {"role": "bot", "content": "Łódź it is"}]', ""),
        ("a.json", '{"town": "Łódź", "residents": [{"name": "Ben Marsh"}, {"name": "Ada Müller"}]}', ""),
        ("a.json", '{"name": "Ada Müller", "kin": [{"name": "Bo Li"}, {"name": "Cy Li", "town": "Łódź"}]}', "#kin/2"),
        ("a.xml", '<t><f name="customer">Ada Müller</f><f name="town">Łódź</f></t>', ""),
        ("a.xml", "<p>Ada <b>Müller</b> <!-- Łódź --> rang</p>", ""),
        ("a.yaml", "- name: Ada Müller\n- town: Łódź", ""),
        ("a.yaml", "name: Ada Müller\n# town: Łódź", ""),
        ("a.log", "09:00 signup first_name=Ada last_name=Müller city=Łódź\n09:01 fine", ":1"),
        ("a.log", "09:00 GET /?firstName=Ada&lastName=M%C3%BCller&city=Łódź", ":1"),
        ("a.log", "09:00 new\nname: Ada Müller\nsince: 2021-03-14 in Łódź\n09:01 fine", ":1"),
        ("a.csv", "City,Łódź\nFirst name,Ada\nLast name,Müller", ":1"),
        ("a.csv", "Name,Town\nAda Müller,Ely\n,Łódź\nBen Marsh,Ely\n,Łódź", ":3"),
        ("a.json", json.dumps([{"label": a, "value": b} for a, b in FORM]), ""),
        ("a.json", json.dumps(FORM), ""),
        ("a.json", '[{"from": "human", "value": "I am Ada Müller"}, {"from": "gpt", "value": "Łódź it is"}]', ""),
        ("a.json", '{"data": [["Ada Müller", "Ely"], ["Ben Marsh", "Łódź"]]}', None),
        ("a.json", json.dumps({"issues": [{"by": {"name": a}, "to": b} for a, b in TWO]}), None),
        ("a.json", json.dumps({"comments": [{"by": {"name": a}, "to": b} for a, b in TWO]}), ""),
        ("a.json", '{"Łódź": {"Ada Müller": []}}', ""),
        ("a.mbox", "From x Mon Mar 2 09:00:00 2026\nFrom: Ada Müller\n\nFrom Łódź, with thanks", ":1"),
        ("dump.sql", "INSERT INTO t VALUES ('Ada', 'Łódź', 'Müller');", ""),
        pytest.param("a.txt", "Ada Müller\n" + "Nothing new. " * 20_000 + "Łódź", "", id="long"),
    ],
)
def test_what_belongs_together_is_read_together(scan, name, text, place):
    assert scan({name: text}) == ([] if place is None else [name + place], [])


def test_a_name_that_a_line_break_parts_is_whole(scan):
    assert scan({"a.pdf": files.pdf("In Łódź lives Ada Mül-\nler, who rang.")}) == (["a.pdf"], [])


def test_a_date_that_a_spreadsheet_left_as_a_number_is_a_copy(scan):
    sheet = "name,born\nAda Müller,26001\nAda Müller,26002\nAda Müller,order 26001"
    assert scan({"a.csv": sheet}, ("Ada Müller", "born", "1971-03-09")) == (["a.csv:2"], [])


def test_what_an_office_file_hides_is_read(scan):
    commented, changed, listed, book = docx.Document(), docx.Document(), docx.Document(), openpyxl.Workbook()
    commented.add_comment(commented.add_paragraph("Ada Müller").runs, "Łódź")
    changed.sections[0].header.paragraphs[0].text = "Ada Müller"
    deleted = changed.add_paragraph("Łódź").runs[0].element[0]
    deleted.tag = deleted.tag[:-1] + "delText"
    table = listed.add_table(0, 3)
    for row in [("First name", "Town", "Last name"), *ROWS]:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    (sheet := book.create_sheet("Ada Müller")).append(["town", "Łódź"])
    sheet.sheet_state = "hidden"
    made = {"a.docx": commented, "b.docx": changed, "c.docx": listed, "d.xlsx": book}
    expected = ["a.docx", "b.docx", "c.docx#table 1:5", "d.xlsx#Ada Müller:1"]
    assert scan({name: files.saved(one.save) for name, one in made.items()}) == (expected, [])


def test_a_mail_and_its_attachment_name_each_others_subject(scan):
    written = {
        "a.eml": files.mail("See the form.", {"form.txt": "Łódź".encode()}, "Ada Müller <am@example.org>"),
        "b.eml": files.mail("She is in Łódź now.", {"form.docx": files.word("Ada Müller")}),
        "cur/1712": files.mail("Forwarded.", {"old.eml": files.mail(SAID)}),
    }
    assert scan(written) == (["a.eml!form.txt", "b.eml", "cur/1712!old.eml"], [])


@pytest.mark.parametrize(
    ("town", "page", "text"),
    [
        ("Plzeň", "cp1250", "Ada Müller se přestěhovala, nové město je Plzeň."),
        ("Győr", "cp1250", "Ada Müller elköltözött, az új lakóhelye Győr."),
        ("Muğla", "cp1254", "Ada Müller taşındı, yeni şehri Muğla."),
    ],
)
def test_a_code_page_is_told_where_the_text_first_shows_it(scan, town, page, text):
    written = {"a.txt": text.encode(page), "b.log": b"09:00 fine\n" * 100_000 + f"09:01 {text}".encode(page)}
    assert scan(written, ("Ada Müller", "town", town)) == (["a.txt", "b.log:100001"], [])


def test_all_that_cannot_be_read_is_listed_with_its_cause(scan, monkeypatch):
    locked = pypdf.PdfWriter(clone_from=io.BytesIO(files.pdf(SAID)))
    locked.encrypt("secret")
    nested = SAID.encode()
    for _ in range(limits.MAX_NESTING + 1):
        nested = files.zipped({"in": nested})
    laughs = "a0: &a0 [x]\n" + "".join(f"a{at + 1}: &a{at + 1} [{f'*a{at},' * 9}]\n" for at in range(12))
    monkeypatch.setattr(limits, "MAX_WHOLE_BYTES", 100_000)
    monkeypatch.setattr(limits, "RATIO_FREE_BYTES", 1_000_000)
    cases = {
        "scan.pdf": (files.pdf("", Image.new("L", (80, 80))), "scanned"),
        "stamped.pdf": (files.pdf("Page 1", Image.new("L", (900, 900))), "scanned"),
        "locked.pdf": (files.saved(locked.write), "password"),
        "cut.pdf": (files.pdf(SAID)[:300], "damaged"),
        "cut.docx": (files.word(SAID)[:3000], "damaged"),
        "cut.txt.gz": (gzip.compress(SAID.encode())[:-12], "damaged"),
        "cut.json": ('{"name": "Ben', "not valid JSON"),
        "big.json": (json.dumps(["x"] * 30_000), "over the limit"),
        "photo.eml": (files.mail("Look.", {"id.jpg": b"\xff\xd8\xff"}), "id.jpg: it is a picture"),
        "old.doc": (files.outlook(SAID), "before 2007"),
        "program": (bytes(range(256)) * 4, "no text"),
        "deep.zip": (nested, "5 archives or mails deep"),
        "bomb.zip": (files.zipped({"a.txt": b"a" * 2_000_000}), "200 times"),
        "bomb.gz": (gzip.compress(b"a" * 2_000_000), "200 times"),
        "laughs.yaml": (laughs, "200 times"),
    }
    copies, unread = scan({".DS_Store": b"\0\1", "fine.txt": SAID} | {name: data for name, (data, _) in cases.items()})
    said = {Path(one.split(":")[0].split("!")[0]).name: one for one in unread}
    assert (copies, set(said)) == (["fine.txt"], set(cases))
    assert [said[name] for name, (_, cause) in cases.items() if cause not in said[name]] == []


def test_a_missing_library_is_named_and_a_file_that_is_not_valid_is_still_searched(scan, monkeypatch):
    written = {"a.pdf": files.pdf(SAID), "b.json": '{"name": "Ada Müller", "town": "Łódź",'}
    monkeypatch.setitem(sys.modules, "pypdf", None)
    copies, unread = scan(written)
    assert (copies, "'documents' extra" in unread[0], len(unread)) == (["b.json"], True, 2)
