"""Work out how text is encoded, and turn it into UTF-8."""

import codecs
import re
from pathlib import Path

from vestige.data.readers.problems import problem, quoted

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}
_CHUNK = 2**20
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]")
# What other code pages look like when read as cp1252: bytes that it lacks, runs of accented letters,
# or a capital or a symbol inside a word.
_NOT_WESTERN = re.compile(r"\ufffd|[^\x00-\x7f\xa0]{4}|[a-z][À-ÖØ-ÞŠŒŽ]|Ÿ|[A-Za-z][‚ƒ„†‡ˆ‰‹›˜¡¢£¤¥¦§¨¬¯±³¶¸¹¼½¾¿][a-z]")
_SAVE_AS_UTF8 = "save the file as UTF-8"


def to_utf8(path: Path, data: bytes) -> tuple[bytes, str]:
    """The text as valid UTF-8 without a byte-order mark, and the name of the encoding that it had."""
    encoding = _wide_encoding(data)
    if encoding:
        try:
            data = data.decode(encoding).encode()
        except UnicodeDecodeError as error:
            raise problem(path, f"this is binary data or damaged {encoding} text; {_SAVE_AS_UTF8}") from error
    if len(_CONTROL.findall(data, 0, 4096)) > 1:
        raise problem(path, "this is a binary file, not text; save it as CSV, TSV or JSON")
    if (position := data.find(b"\0")) >= 0:
        raise problem(path, "a NUL byte: the file is damaged or binary", _line_at(data, position))
    data = data.removesuffix(b"\x1a")  # the end-of-file mark that DOS tools append
    fault = _first_fault(data)
    if fault is not None:
        return _from_cp1252(path, data, fault), "cp1252"
    return data.removeprefix(codecs.BOM_UTF8), encoding or "UTF-8"


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[0:4096:2], data[1:4096:2]
    if odd.count(0) > len(odd) / 3 and even.count(0) < len(even) / 10:
        return "UTF-16-LE"
    if even.count(0) > len(even) / 3 and odd.count(0) < len(odd) / 10:
        return "UTF-16-BE"
    return None


def _first_fault(data: bytes) -> int | None:
    """The offset of the first byte that is not UTF-8. Goes by chunks, so that a large file is not held twice."""
    start = 0
    while start < len(data):
        try:
            _, used = codecs.utf_8_decode(data[start : start + _CHUNK], "strict", start + _CHUNK >= len(data))
        except UnicodeDecodeError as error:
            return start + error.start
        start += used
    return None


def _from_cp1252(path: Path, data: bytes, fault: int) -> bytes:
    """Read the text as Western Windows wrote it, unless that would garble it."""
    if not data[:fault].isascii() or _UTF8_LETTER.search(data):
        cause = f"a byte that is not UTF-8, in text that otherwise is; retype this line and {_SAVE_AS_UTF8}"
        raise problem(path, cause, _line_at(data, fault))
    text = data.decode("cp1252", errors="replace")
    if odd := _NOT_WESTERN.search(text):
        from charset_normalizer import from_bytes

        guess = from_bytes(data[fault : fault + 65536]).best()
        hint = f" (perhaps it is {guess.encoding})" if guess else ""
        sample = quoted(text[max(0, odd.start() - 10) : odd.end() + 10])
        cause = f"the text near {sample} is neither UTF-8 nor cp1252{hint}; {_SAVE_AS_UTF8}"
        raise problem(path, cause, _line_at(data, odd.start()))
    return text.encode()


def _line_at(data: bytes, position: int) -> int:
    return 1 + (data.count(b"\n", 0, position) or data.count(b"\r", 0, position))
