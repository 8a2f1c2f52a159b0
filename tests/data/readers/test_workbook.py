import datetime
import io
import sys
import zipfile

import pytest
from openpyxl import Workbook

from vestige.data.readers import read_facts, read_table
from vestige.errors import InputError

HEADER = ["Subject", "Relation", "Object"]
FACT = ("Bern", "country", "Switzerland")


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1999, "1999"),
        (1999.0, "1999"),
        (0.1 + 0.2, "0.3"),
        ("007", "007"),
        ("NA", "NA"),
        (True, "TRUE"),
        (datetime.date(1960, 8, 12), "1960-08-12"),
        (datetime.datetime(1960, 8, 12), "1960-08-12"),
        (datetime.datetime(1960, 8, 12, 9, 30), "1960-08-12 09:30:00"),
    ],
)
def test_cells_come_out_as_a_person_writes_them(write, value, text):
    path = write(saved(workbook(a=[HEADER, ["Ann", "has", value]])), "a.xlsx")
    assert read_facts(path).facts == [("Ann", "has", text)]


def test_the_sheet_with_the_header_is_read_wherever_its_table_stands(write):
    book = workbook(cover=[["Read me"]], data=[[], [None, "Title"], [None, *HEADER], [], [None, *FACT]])
    result = read_facts(write(saved(book), "a.xlsx"))
    assert result.facts == [FACT]
    assert "sheets passed over: 'cover'" in result.notes


def test_two_sheets_of_facts_are_ambiguous_unless_one_is_hidden(write, refusal):
    book = workbook(new=[HEADER, FACT], old=[HEADER, ["Bonn", "capital of", "Germany"]])
    assert "any of the sheets 'new', 'old'" in refusal(saved(book), "a.xlsx")
    book["old"].sheet_state = "hidden"
    assert read_facts(write(saved(book), "a.xlsx")).facts == [FACT]


def test_a_merged_cell_holds_for_each_of_its_rows(write):
    book = workbook(a=[HEADER, FACT, [None, "river", "Aare"]])
    book["a"].merge_cells("A2:A3")
    assert read_facts(write(saved(book), "a.xlsx")).facts == [FACT, ("Bern", "river", "Aare")]


def test_lines_are_the_row_numbers_of_the_sheet(write, refusal):
    content = saved(workbook(a=[[], HEADER, [], ["Ann", "one\ntwo", "=A2"]]))
    assert refusal(content, "a.xlsx").startswith(", line 4: no object")
    assert read_table(write(content, "a.xlsx")) == [(2, HEADER), (4, ["Ann", "one\ntwo", ""])]


def test_a_far_cell_is_refused_before_the_grid_is_built(refusal):
    book = workbook(a=[HEADER, FACT])
    book["a"]["ZZ100000"] = "stray"
    assert "spans 100,000 rows and 702 columns" in refusal(saved(book), "a.xlsx")


@pytest.mark.parametrize(
    ("member", "size", "cause"),
    [("facts.csv", 10, "no xlsx workbook"), ("xl/workbook.xml", 10, "damaged"), ("xl/workbook.xml", 2**25, "unpacks")],
)
def test_other_archives_are_refused(refusal, member, size, cause):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, b"a" * size)
    assert cause in refusal(stream.getvalue(), "a.xlsx")


def test_empty_and_cut_workbooks_are_refused(refusal):
    assert "empty" in refusal(saved(workbook(a=[])), "a.xlsx")
    assert "damaged" in refusal(saved(workbook(a=[FACT]))[:-100], "a.xlsx")


def test_the_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match="'excel' extra"):
        read_facts(write(saved(workbook(a=[FACT])), "a.xlsx"))
