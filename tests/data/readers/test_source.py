import gc
import gzip
import os
import subprocess
import sys

import pytest

from vestige.data.readers import limits, read_facts, read_json, read_table, read_text
from vestige.errors import InputError

LINE = "Bern,country,Switzerland\n"


def test_read_text_unpacks_decodes_and_unifies_line_ends(write):
    assert read_text(write(gzip.compress("Zürich\r\nBern\r".encode("utf-16")), "a.txt.gz")) == "Zürich\nBern\n"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "José Muñoz,born in,São Paulo\nHélène Lefèvre,lives in,Besançon\nSøren Kjær,born in,Århus\n"),
        ("cp1250", "Małgorzata Dąbrowska,born in,Łódź\nJiří Dvořák,lives in,Plzeň\n"),
        ("cp1254", "Ayşe Yılmaz,born in,Eskişehir\nÇağrı Öztürk,lives in,İzmir\n"),
        ("cp1251", LINE + "Москва,in,Россия\n"),
        ("mac-roman", "Zürich,in,CH\n"),
        ("shift-jis", "東京都,in,日本\n"),
        ("utf-16-le", "Москва,in,Россия\n"),
        ("utf-8", LINE * 20_000 + "Łódź,country,Poland\n"),
    ],
    ids=lambda value: value[:9],
)
def test_text_is_read_as_it_was_saved(write, encoding, text):
    assert read_text(write(text.encode(encoding))) == text


@pytest.mark.parametrize("read", [read_facts, read_table, read_text])
def test_a_guessed_code_page_is_shown_with_the_names_that_it_gives(write, caplog, read):
    read(write("Zürich,in,CH\n".encode("utf-16")))
    assert not caplog.text
    read(write("Zürich,in,CH\n".encode() + "Genève,in,CH\n".encode("cp1252")))
    assert "is not UTF-8, and was read as cp1252: 'ZÃ¼rich', 'Genève'" in caplog.text


def test_the_notes_name_the_encoding(write):
    assert "encoding: cp1251" in read_facts(write("Москва,in,Россия\n".encode("cp1251"))).notes


def test_a_letter_may_straddle_the_chunks_in_which_text_is_checked(write):
    text = "a" + "€" * 400_000
    assert read_text(write(text)) == text


@pytest.mark.parametrize("read", [read_facts, read_json, read_table, read_text])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0", "binary"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", ".xls"),
        (gzip.compress(LINE.encode(), mtime=0)[:-6], "gzip data is damaged"),
        (LINE.encode("utf-16")[:-1], "damaged UTF-16"),
        (LINE.encode() + b"a\0,b,c", "line 2: a NUL byte"),
        ("Genève,in,Zürich €".encode()[:-1], "damaged UTF-8"),
        (b"%PDF-1.7\n1 0 obj", "binary"),
    ],
)
def test_unreadable_files_are_refused(refusal, read, content, cause):
    assert cause in refusal(content, read=read)


def test_missing_files_and_wrong_kinds_of_path(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        read_facts(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="cannot be read"):
        read_facts(tmp_path / ("x" * 5000))
    with pytest.raises(InputError, match="this is a folder"):
        read_text(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="pipes have no path on Windows")
def test_a_pipe_is_read():
    out, into = os.pipe()
    os.write(into, LINE.encode())
    os.close(into)
    try:
        assert read_facts(f"/dev/fd/{out}").facts == [("Bern", "country", "Switzerland")]
    finally:
        os.close(out)


def test_a_web_page_is_no_table(refusal):
    assert "XML or HTML" in refusal("<!DOCTYPE html>\n<p>one, two, three</p>")


def test_a_gzip_bomb_is_refused_before_its_end_is_reached(refusal):
    bomb = gzip.compress(b"a" * 2**20) * 40 + b"damage that is never reached" * 100_000
    assert "unpacks to over 200 times" in refusal(bomb, "facts.csv.gz")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_size_limit(write, refusal, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_BYTES", 10 * len(LINE))
    assert len(read_facts(write(pack(LINE.encode() * 10))).facts) == 10
    assert "larger than the limit of 250 bytes" in refusal(pack(LINE.encode() * 11))


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.csv", "Ann,said,%s"), ("a.csv", 'Ann,said,"%s"'), ("a.json", '[["Ann", "said", "%s"]]')],
)
def test_field_limit(write, refusal, name, form):
    longest = "x" * limits.MAX_FIELD
    assert read_facts(write(form % longest, name)).facts == [("Ann", "said", longest)]
    for excess in ("x", longest):
        assert "line 1: a field is longer than the limit of 100,000" in refusal(form % (longest + excess), name)


def test_line_limit(refusal):
    assert "line 2: the line is longer" in refusal(LINE + "," * (limits.MAX_LINE + 1))
    assert "line 2: the row has more than the limit of 16,384 columns" in refusal(LINE + "," * limits.MAX_COLUMNS)


def test_the_garbage_collector_runs_again_after_a_refusal(refusal):
    refusal("Bern,country\n")
    assert gc.isenabled()


def test_a_small_table_needs_no_heavy_library(write):
    script = "import sys; from vestige.data.readers import read_facts; read_facts(sys.argv[1]); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script, write(LINE)], capture_output=True, text=True, check=True)
    heavy = {"numpy", "pydantic", "torch", "pyoxigraph", "python_calamine"}
    assert not heavy & set(run.stdout.split())
