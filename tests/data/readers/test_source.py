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
        ("Zürich,in,CH\n".encode() + "Genève,in,CH\n".encode("cp1252"), "line 2: a byte that is not UTF-8"),
        ((LINE + "Москва,in,Россия\n").encode("cp1251"), "line 2: the text near"),
        ("Zürich,in,CH\n".encode("mac-roman"), "neither UTF-8 nor cp1252"),
        ("東京都,in,日本\n".encode("shift-jis"), "neither UTF-8 nor cp1252"),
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
    heavy = {"numpy", "pydantic", "torch", "pyoxigraph", "python_calamine", "charset_normalizer"}
    assert not heavy & set(run.stdout.split())
