"""Text as words, with the differences that do not matter taken out."""

import html
import re
import unicodedata
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from text_to_num import alpha2digit

from vestige.data.names import UNSPACED

# Letters that Unicode does not take apart into a plain letter and an accent.
_LETTERS = dict(zip("øłđðħıØŁĐ’‘ʼ–—−", "olddhiOLD'''---", strict=True)) | {
    "ß": "ss", "æ": "ae", "œ": "oe", "þ": "th", "Æ": "Ae", "Œ": "Oe", "Þ": "Th", "İ": "I",
}  # fmt: skip
_TABLE = str.maketrans(_LETTERS)
_SHORT = {
    "street": "st", "saint": "st", "road": "rd", "avenue": "ave", "boulevard": "blvd", "lane": "ln", "drive": "dr",
    "doctor": "dr", "apartment": "apt", "suite": "ste", "mount": "mt", "limited": "ltd", "incorporated": "inc",
    "corporation": "corp", "company": "co", "junior": "jr", "senior": "sr", "court": "ct", "square": "sq",
    "&": "and",
}  # fmt: skip
_WORD = re.compile(rf"(\d+)(st|nd|rd|th)\b|\d+|[{UNSPACED}]|[^\W\d_{UNSPACED}]+|&", re.IGNORECASE)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")

SMALL_WORDS = frozenset(
    """a an the of in on at to for from by with and or is was are were be has have had do does did what which who whom
    whose where when how it its s that this me my i you your tell name de la du des van von der""".split()  # noqa: SIM905
)


class Word(NamedTuple):
    key: str
    """In lower case, and abbreviated where there is a usual abbreviation."""
    written: str
    start: int
    end: int
    gap: str
    """What stands between it and the word before."""
    ordinal: bool


def unaccented(text: str) -> str:
    """Without accents, invisible characters, colour codes, and the escapes of JSON, HTML and addresses."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    text = html.unescape(unquote(text) if "%" in text else text)
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text)
    if text.isascii():
        return text
    parts = unicodedata.normalize("NFKD", text.translate(_TABLE))
    return "".join(letter for letter in parts if unicodedata.category(letter) not in ("Mn", "Cf", "Cs"))


def keys(text: str) -> set[str]:
    """A quick look at which words a text has."""
    return {_SHORT.get(found[0], found[0]) for found in _WORD.finditer(unaccented(text).lower())}


class Words:
    def __init__(self, text: str) -> None:
        text = alpha2digit(unaccented(text), "en", 0)
        self.text: str = re.sub(r"(?i)(?<=\d[ ,-])oh\b|(?<=\d, )oh\b|\boh(?=[ ,-]+\d)", "0", text)
        self.words: list[Word] = []
        end = 0
        for found in _WORD.finditer(self.text):
            written = found[1] or found[0]
            key = _SHORT.get(written.lower(), written.lower())
            self.words.append(Word(key, written, *found.span(), self.text[end : found.start()], bool(found[1])))
            end = found.end()

    @property
    def keys(self) -> list[str]:
        return [word.key for word in self.words]

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """Where each word stands, under its key and as it is written."""
        found: dict[str, list[int]] = {}
        for at, word in enumerate(self.words):
            for form in {word.key, word.written.lower()}:
                found.setdefault(form, []).append(at)
        return found

    def blanked(self, spans: list[tuple[int, int]]) -> "Words":
        letters = list(self.text)
        for start, end in spans:
            letters[start:end] = "|" * (end - start)
        return Words("".join(letters)) if spans else self

    def opens_sentence(self, at: int) -> bool:
        return at == 0 or bool(re.search(r"[.!?:\n]", self.words[at].gap))

    def capitalised_run(self, at: int) -> range:
        """The words of the proper name that the word at this position is part of."""

        def joins(right: int) -> bool:
            pair = self.words[right - 1 : right + 1]
            return pair[1].gap in (" ", "-") and all(word.written[0].isupper() for word in pair)

        start = end = at
        while start > 0 and joins(start):
            start -= 1
        while end + 1 < len(self.words) and joins(end + 1):
            end += 1
        return range(start, end + 1)
