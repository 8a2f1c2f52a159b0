"""A code: an account, card, passport or licence number, a postcode, a computer's address."""

import re
from functools import cached_property
from typing import Self

from vestige.matching.base import Matcher, Value, register
from vestige.matching.pieces import in_characters
from vestige.matching.words import Span, Words

_POSTCODES = "zip zipcode postcode postal plz"
_CODES = "id code iban ssn account card passport licence license plate pin policy reference serial vin tax nhs"
_PERSONAL = "iban ssn social account card passport licence license plate policy vin tax nhs insurance national patient"
_IBAN = re.compile(r"[a-z]{2}\d\d[a-z\d]{11,30}")
_AMOUNTS = "salary balance amount income price total limit debt rent pay wage population area revenue worth"
_ALPHABET = """alfa|alpha bravo charlie delta echo foxtrot golf hotel india juliett? kilo lima mike november oscar papa
quebec romeo sierra tango uniform victor whiske?y x-?ray yankee zulu""".split()  # noqa: SIM905
_BETWEEN = r"(?:[\s./_:,*·-]|\b(?:dash|hyphen|slash|dot)\b){0,4}"
_LABELS = ("id", "no", "nr", "ssn", "ref", "iban", "acct", "pin", "plz", "vin")
_UNIQUE_CHARACTERS, _UNIQUE_DIGITS = 7, 4


@register
class Code(Matcher):
    """Matches the same characters in the same order, in any case and grouping, but not inside a longer code."""

    order = 30

    def __init__(self, value: Value) -> None:
        self._text, self._words = value.words.text, value.words.words
        self._characters = re.findall(r"[^\W_]", self._text.lower())
        self._is_postcode = value.is_a(_POSTCODES)
        is_long = len(self._characters) >= _UNIQUE_CHARACTERS and sum(map(str.isdigit, self._text)) >= _UNIQUE_DIGITS
        self.is_unique = is_long and not self._is_postcode
        # An order or a product may have a long number too, which many people's records share.
        if self.is_unique and (value.is_a(_PERSONAL) or _IBAN.fullmatch("".join(self._characters))):
            self.clues = ["".join(self._characters)]

    @classmethod
    def of(cls, value: Value) -> Self | None:
        text = value.words.text
        if not (re.fullmatch(r"#?[A-Za-z\d][A-Za-z\d ./_:-]{1,70}", text) and re.search(r"\d", value.text)):
            return None
        if value.is_a(_AMOUNTS) or any(
            not word.written.isupper() and re.match(r"\D{3}", word.key) for word in value.words.words
        ):
            # Lower case is a code's only where it is all one word.
            return cls(value) if len(text) >= 8 and re.fullmatch(r"[a-z\d-]*\d[a-z]+\d[a-z\d-]*", text) else None
        is_number = re.fullmatch(
            r"(?:[A-Z]{3} )?[1-9][\d.]*(?: \d{3})*(?: ?(?:[kKmM]|[a-z]{2})| [A-Z]{3})?|0\.\d+", text
        )
        is_long = re.fullmatch(r"\d{7,}[1-9]\d?|\d{1,3}(?:\.\d{1,3}){3}", text) and not text.endswith(".000")
        has_words = re.search(r"(?:^| )[A-Z]{5,}(?: |$)", text)
        is_round = is_number and re.search(r"00$|\D", text)
        is_code = (
            value.is_a(_POSTCODES) or (value.is_a(_CODES) and not is_round) or is_long or not (is_number or has_words)
        )
        return cls(value) if is_code else None

    def spans(self, words: Words) -> list[Span]:
        return [found.span(1) for found in self._pattern.finditer(words.text) if self._is_whole(found)]

    def pieces(self, words: Words) -> list[str] | None:
        return in_characters(self._words, words)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        if re.fullmatch(r"\d+(?:\.\d+)+", self._text):
            # In 10.1.12.3 the places of the dots matter.
            body = r"(?:\.|\[\.\]| dot )".join(self._text.split("."))
        else:
            spoken = (
                f"(?:{one}|{_ALPHABET[ord(one) - ord('a')]})" if one.isalpha() else one for one in self._characters
            )
            body = _BETWEEN.join(spoken)
        # A label may stand right against it.
        labels = "|".join([*_LABELS, *(["[a-z](?-i:[a-z]{2,15})"] if self.is_unique else [])])
        return re.compile(rf"(?<![a-z\d])(?:{labels})??({body})(?![a-z\d])", re.IGNORECASE)

    def _is_whole(self, found: re.Match[str]) -> bool:
        before, after = found.string[max(0, found.start() - 2) : found.start()], found.string[found.end() :][:6]
        # "A 1" may be A1, but "a 1" is not.
        is_plain = found[1].isalnum() or found[1].lower() == self._text.lower().strip("# ./_:-")
        if len(self._characters) < 4 and not (is_plain or re.fullmatch(r"[A-Z]+[ -]\d+", found[1])):
            return False
        is_decimal = self._text.isdigit() and re.fullmatch(r"\d+[.,]\d\d?", found[1])
        goes_on = re.match(r"[-./]\d", after) and not (self._is_postcode and re.match(r"-\d{4}\b", after))
        return not (is_decimal or goes_on or (found[1][0].isdigit() and re.fullmatch(r"\d[-./]", before)))
