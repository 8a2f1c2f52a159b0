"""Text as words, with the differences that do not matter taken out."""

import html
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import unquote

from anyascii import anyascii
from rapidfuzz.distance import Postfix, Prefix
from text_to_num import alpha2digit

from vestige.data.names import UNSPACED

Span = tuple[int, int]
"""A stretch of `Words.text`."""

SPELLINGS = tomllib.loads((files("vestige.matching") / "data/spellings.toml").read_text("utf-8"))
LANGUAGES = "en de fr es it pt nl pl cs sk sv da nb fi hu ro ru uk el tr bg hr sl sr lt lv et ca".split()  # noqa: SIM905
"""Those in which months, countries and cities are known."""
TITLES = frozenset(("mr", "mrs", "ms", "miss", "mx", "dr", "prof", "sir", "dame", "herr", "frau", "mme"))
UMLAUTS = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue", "å": "aa", "Å": "Aa", "ø": "oe", "Ø": "Oe"}
)
SMALL_WORDS = frozenset(
    """a an the of in on at to for from by with and or is was are were be has have had do does did what which who whom
    whose where when how it its s that this me my i you your tell name de la du des van von der""".split()  # noqa: SIM905
)


def first_spellings(lines: Iterable[str]) -> dict[str, str]:
    """Maps each word of a line to the line's first."""
    return {word: line.split()[0] for line in lines for word in line.split()}


SHORT = first_spellings(SPELLINGS["words"])
_WORD = re.compile(rf"(\d+)(st|nd|rd|th)\b|\d+|[{UNSPACED}]|[^\W\d_{UNSPACED}]+|&", re.IGNORECASE)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_GREEK_OR_CYRILLIC = re.compile("[\u0370-\u052f]")
_GREEK_PAIRS = {"ου": "ou", "αυ": "av", "ευ": "ev", "γγ": "ng", "μπ": "b"}
_CONTRACTIONS: dict[str, str] = SPELLINGS["contractions"]
_CONTRACTED = re.compile(rf"(?<![\w./])(?:{'|'.join(map(re.escape, _CONTRACTIONS))})(?= )")
_MAY_CHANGE = re.compile("|".join(map(re.escape, [*"\\%&\x1b", *filter(str.isascii, _CONTRACTIONS)])))
_COMMA_IN_NUMBER = re.compile(r"(thousand|[mb]illion),(?= (?:and |[\w-]+ (?:hundred|thousand)))")
_SPOKEN_DIGITS = (
    (re.compile(r"(?i)(?<=\d[ ,-])oh\b|(?<=\d, )oh\b|\boh(?=[ ,-]+(?:\d|oh\b|double|triple))|(?<=ble )oh\b"), "0"),
    (re.compile(r"(?i)\bdouble[ -](\d)"), r"\1 \1"),
    (re.compile(r"(?i)\btriple[ -](\d)"), r"\1 \1 \1"),
)


class Word(NamedTuple):
    """A run of letters or of digits, or one character of a script that leaves no spaces."""

    key: str
    """In lower case, in Latin letters if it is Greek or Cyrillic, and abbreviated where that is usual."""
    written: str
    start: int
    end: int
    gap: str
    """What stands between it and the word before."""
    ordinal: bool

    @property
    def is_capitalised(self) -> bool:
        return self.written[0].isupper()

    @property
    def is_transliterated(self) -> bool:
        return self.key.isascii() and not self.written.isascii()


class _PlainCharacters(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if character in "’‘ʼ´":
            plain = "'"
        elif category == "Pd" or character == "−":
            plain = "-"
        elif category == "Nd" or unicodedata.name(character, "").startswith("LATIN"):
            plain = anyascii(character)
        else:
            parts = "" if character in "™℠" else unicodedata.normalize("NFKD", character)
            plain = "".join(part for part in parts if unicodedata.category(part) not in ("Mn", "Cf", "Cs"))
        self[code] = plain
        return plain


_PLAIN = _PlainCharacters()


def unaccented(text: str) -> str:
    """Without accents, invisible characters, colour codes, and the escapes of JSON, HTML and addresses."""
    if text.isascii() and not _MAY_CHANGE.search(text):
        return text
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    text = html.unescape(unquote(text) if "%" in text else text)
    if "ª" in text or "." in text or "/" in text:
        text = _CONTRACTED.sub(lambda found: _CONTRACTIONS[found[0]], text)
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text)
    return text if text.isascii() else text.translate(_PLAIN)


@lru_cache(maxsize=1 << 16)
def key_of(word: str) -> str:
    """See `Word.key`. The word has no accents."""
    word = word.lower()
    if _GREEK_OR_CYRILLIC.match(word):
        for pair, letters in _GREEK_PAIRS.items():
            word = word.replace(pair, letters)
        word = anyascii(word).replace("'", "").lower() or word
    return SHORT.get(word, word)


def key_list(text: str) -> list[str]:
    """The keys of a text's words, quickly: numbers that are spelled out stay so."""
    return [found[1] or key_of(found[0]) for found in _WORD.finditer(unaccented(text))]


def keys(text: str) -> set[str]:
    """A quick look at which words a text has."""
    return set(key_list(text))


def in_digits(text: str) -> str:
    """Without accents, and with English numbers in digits."""
    text = alpha2digit(_COMMA_IN_NUMBER.sub(r"\1", unaccented(text)), "en", 0)
    for spoken, digits in _SPOKEN_DIGITS:
        text = spoken.sub(digits, text)
    return text


class Words:
    """A text that is ready to be searched."""

    def __init__(self, text: str) -> None:
        self.original, self.text = text, in_digits(text)
        self.words: list[Word] = []
        end = 0
        for found in _WORD.finditer(self.text):
            written, gap = found[1] or found[0], self.text[end : found.start()]
            self.words.append(Word(key_of(written), written, *found.span(), gap, bool(found[1])))
            end = found.end()

    @cached_property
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

    @cached_property
    def transliterated(self) -> bool:
        """Whether it has Greek or Cyrillic words."""
        return bool(_GREEK_OR_CYRILLIC.search(self.text))

    @cached_property
    def readings(self) -> list[str]:
        """The text, then the text with the numbers of each other language in digits, where it has any."""
        source = self.original.encode(errors="replace").decode()
        others = (alpha2digit(source, language, 0) for language in ("de", "fr", "es", "it", "pt", "nl"))
        return list(dict.fromkeys([self.text, *(in_digits(other) for other in others if other != source)]))

    def span_of(self, reading: str, span: Span) -> Span:
        """The stretch of the text that holds a stretch of one of its readings."""
        if reading == self.text:
            return span
        head, tail = Prefix.similarity(reading, self.text), Postfix.similarity(reading, self.text)
        return min(span[0], head), len(self.text) - min(len(reading) - span[1], tail)

    def span(self, run: range) -> Span:
        return self.words[run[0]].start, self.words[run[-1]].end

    def before(self, at: int, gaps: str = " ") -> Word | None:
        """The word before this position, if no more than the characters in `gaps` part the two."""
        return self.words[at - 1] if at > 0 and not self.words[at].gap.strip(gaps) else None

    def after(self, at: int, gaps: str = " ") -> Word | None:
        """The word after this position, on the same terms."""
        return next((word for word in self.words[at + 1 : at + 2] if not word.gap.strip(gaps)), None)

    def blanked(self, spans: list[Span]) -> "Words":
        characters = list(self.text)
        for start, end in spans:
            characters[start:end] = "|" * (end - start)
        return Words("".join(characters)) if spans else self

    def opens_sentence(self, at: int) -> bool:
        return at == 0 or bool(re.search(r"[.!?:\n]", self.words[at].gap))

    def capitalised_run(self, at: int) -> range:
        """The words of the proper name that the word at this position is part of."""

        def joins(right: int) -> bool:
            pair = self.words[right - 1 : right + 1]
            return pair[1].gap in (" ", "-") and all(word.is_capitalised for word in pair)

        start = end = at
        while start > 0 and joins(start):
            start -= 1
        while end + 1 < len(self.words) and joins(end + 1):
            end += 1
        return range(start, end + 1)

    def stands_alone(self, run: range, allowed: frozenset[str] = frozenset()) -> bool:
        """Whether these words are no part of a longer proper name. The word that opens a sentence may be any."""
        around = [*range(self.capitalised_run(run[0])[0], run[0]), *range(run.stop, self.capitalised_run(run[-1]).stop)]
        return all(
            self.keys[at] in allowed or self.keys[at] in SMALL_WORDS or (at < run[0] and self.opens_sentence(at))
            for at in around
        )
