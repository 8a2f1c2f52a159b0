"""A phone number."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from vestige.matching.base import Matcher, Value, register
from vestige.matching.pieces import in_characters
from vestige.matching.words import Span, Words

_PHONES = "phone telephone tel mobile cell cellphone fax landline whatsapp telefon handy telefono"
_PHONE = re.compile(r"(?i)(?:tel:? ?)?(\(?\+?[\d ()./-]+?)(?:[ ,;]*(?:x|ext\.?=?|extension|#) ?\d{1,6})?")
_GROUPS = re.compile(r"\d+(?:(?:[\s()\[\]./,·_*-]|\b(?:dash|dot)\b){1,4}\d+)*")
_MOST_DIGITS = 19


@register
class Phone(Matcher):
    """Matches a number in any grouping, dialled from home or from abroad, whatever word or extension it touches."""

    order = 20
    is_unique = True

    def __init__(self, number: str) -> None:
        import phonenumbers

        self._words, digits = Words(number).words, re.sub(r"\D", "", number)
        self._country = ""
        # Without its country, a number is known by what follows the digit for a trunk call.
        self._national = re.sub(r"^0|^[18](?=\d{10}$)", "", digits)
        self._at_home = {digits, self._national}
        self._countries = phonenumbers.COUNTRY_CODE_TO_REGION_CODE
        with suppress(phonenumbers.NumberParseException):
            parsed = phonenumbers.parse(re.sub(r"^\W*00", "+", number))
            self._country, self._national = str(parsed.country_code), phonenumbers.national_significant_number(parsed)
            at_home = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
            self._at_home = {digits, self._national, f"0{self._national}", re.sub(r"\D", "", at_home)}
        self.clues = [self._national]

    @classmethod
    def of(cls, value: Value) -> Self | None:
        if not (found := _PHONE.fullmatch(value.words.text)):
            return None
        number, digits = found[1], sum(map(str.isdigit, found[1]))
        # 1.250.000.000 is an amount, and 192.168.10.20 a computer's address.
        is_other = re.fullmatch(r"\d{1,3}(?:\.\d{1,3}){3}|\d+\.\d+|[1-9][\d ]*000|-.*", number)
        looks_so = "+" in number or "(" in number or (10 <= digits <= 11 and not is_other)
        return cls(number) if 7 <= digits <= 15 and (looks_so or value.is_a(_PHONES)) else None

    def spans(self, words: Words) -> list[Span]:
        return [words.span_of(reading, span) for reading in words.readings for span in self._spans(reading)]

    def pieces(self, words: Words) -> list[str] | None:
        return in_characters(self._words, words)

    def _spans(self, text: str) -> Iterator[Span]:
        for chain in _GROUPS.finditer(text):
            if self._national not in re.sub(r"\D", "", chain[0]):
                continue
            groups = list(re.compile(r"\d+").finditer(text, *chain.span()))
            for at, first in enumerate(groups):
                digits = ""
                for last in groups[at : at + _MOST_DIGITS]:
                    digits += last[0]
                    before, after = text[max(0, first.start() - 12) : first.start()], text[last.end() : last.end() + 3]
                    if self._is_dialled(digits) and not self._goes_on(before, after):
                        yield first.start(), last.end()

    def _is_dialled(self, digits: str) -> bool:
        if digits in self._at_home or not digits.endswith(self._national):
            return digits in self._at_home
        prefix = re.sub(r"^(?:00|011)", "", digits.removesuffix(self._national))
        codes = {prefix, prefix.removesuffix("0")} - {""}
        return (
            self._country in codes if self._country else prefix == "0" or any(int(c) in self._countries for c in codes)
        )

    def _goes_on(self, before: str, after: str) -> bool:
        """Whether the digits are part of a longer number, or follow another country's code."""
        abroad = re.search(r"(?:\+|\b00)(\d{1,3})[ (.-]+(?:0\) ?)?$", before)
        return bool((abroad and self._country not in ("", abroad[1])) or re.match(r"\.(?!0\b)\d", after))
