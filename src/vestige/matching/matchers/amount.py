"""An amount, a count or a year."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Self

from vestige.matching.base import Matcher, Value, register
from vestige.matching.pieces import in_characters
from vestige.matching.spelling import Spelling
from vestige.matching.words import Span, Words

_SCALES = {
    word: power
    for power, words in {
        2: "100",
        3: "1000 k thousand grand tsd tausend mille mila tys тыс teur keur",
        4: "万",
        5: "lakh lakhs",
        6: "1000000 m mm mn mil mill mio mln million millions millionen millones milioni milione milhoes miljoen млн",
        7: "crore crores",
        9: "1000000000 b bn billion mrd mld milliard milliards milliarden млрд",
    }.items()
    for word in words.split()
}
_NUMBER = re.compile(
    r"(?<![\d])(?<!\d[.,])(\d{1,3}(?:[ '_]\d{3})+(?![\d]|-\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*)"
    rf"(?:(?: (?=\d)|[ -]?(?!\d))({'|'.join(sorted(_SCALES, key=len, reverse=True))})(?![a-z\dа-я]))?",
    re.IGNORECASE,
)
_UNITS = (
    r"(?:[$€£¥₹₽₩₺%]|(?-i:[A-Z]{3})|usd|eur|gbp|chf|dollars?|euros?|pounds?|francs?|yen|kr|zl|kc|rs|fr|percent"
    r"|kg|km|cm|mg|ml|lbs?|years?|yrs?|yo|pa)"
)
_AMOUNT = re.compile(rf"(?:[a-z]{{0,2}}{_UNITS}\.?)?\s?-?(?:{_NUMBER.pattern})(?:[.,]-)?\s?{_UNITS}?", re.IGNORECASE)
_PER = re.compile(r"(?i)(?: (?:per|a|an) |/)(?:year|yr|annum|month|week|hour)$| p\.a\.$")
_CELLS = re.compile(r"[^\W\d],\d|\d,[^\W\d]")
_FRACTIONS = [
    (re.compile(spoken, re.IGNORECASE), digits)
    for spoken, digits in (
        (r"\b(?:a|1) (1000+) and a half\b", r"1.5 \1"), (r"(\d+) and a half\b", r"\1.5"), (r"\bhalf a(?= \d)", "0.5"),
        (r"\b3 quarters of a(?= \d)", "0.75"), (r"\bquarter (?:of a )?(?=\d)", "0.25 "),
        (r"(\d[\d,]*) (?:dollars|euros|pounds) and (\d\d) (?:cents|pence)", r"\1.\2"),
    )
]  # fmt: skip
_LONGEST = 30
_LEAST_IN_OTHER_LANGUAGES = 21
"""Small numbers are ordinary English words: "once" is 11 in Spanish, and "due" is 2 in Italian."""


@register
class Amount(Matcher):
    """Matches a number by its value: "84.500,00 €", "$84.5k" and "eighty-four thousand five hundred" are one."""

    order = 40

    def __init__(self, amounts: set[Decimal], digits: str) -> None:
        self.amounts, self._spelling = amounts, Spelling(digits)

    @classmethod
    def of(cls, value: Value) -> Self | None:
        found = _AMOUNT.fullmatch(_PER.sub("", value.words.text))
        amounts = _values(found[1], found[2]) if found and not re.match(r"0\d", found[1]) else set()
        if found and value.is_a("height"):
            # In metres or centimetres.
            amounts = {size.scaleb(power) for size in _values(found[1], None) for power in (0, 2 if size < 3 else -2)}
        return cls(amounts, value.text) if amounts else None

    def spans(self, words: Words) -> list[Span]:
        # Where commas stand right against words, they may also part the cells of a row.
        texts = [words.text, *([words.text.replace(",", ";")] if _CELLS.search(words.text) else [])]
        found = [span for text in texts for span in self._spans(text)]
        if not found and min(self.amounts) >= _LEAST_IN_OTHER_LANGUAGES and self.amounts.isdisjoint((100, 1000)):
            found += [words.span_of(text, span) for text in words.readings[1:] for span in self._spans(text)]
        # Digit by digit, or in groups that are not thousands.
        runs = (run for run in self._spelling.runs(words) if len(run) > 1 and len("".join(self._spelling.keys)) > 2)
        return found or [words.span(run) for run in runs if all(words.before(at, " -") for at in run[1:])]

    def pieces(self, words: Words) -> list[str] | None:
        return in_characters(self._spelling.words, words)

    def _spans(self, text: str) -> Iterator[Span]:
        for year in (str(int(amount)) for amount in self.amounts if amount in range(1500, 2100)):
            rest = r"\d\d?[-/.]\d\d?"
            in_date = rf"(?<![\w.-])(?:{year}(?=[-/.]{rest}(?!\d)|-\d{{4}}\b)|(?:{rest}[-/.]|\d{{4}}-){year}\b)"
            yield from (found.span() for found in re.finditer(in_date, text))
        for spoken, digits in _FRACTIONS:
            # Of the same length, so that spans hold.
            text = spoken.sub(lambda found: found.expand(digits).rjust(len(found[0])), text)  # noqa: B023
        for found in _NUMBER.finditer(text):
            if self.amounts & _values(found[1], found[2]):
                before, after = text[max(0, found.start() - 4) : found.start()], text[found.end() : found.end() + 8]
                # Not a part of a date, a phone number or a code.
                joined = re.search(r"(\d[-/:]|[A-Za-z])\Z", before) or re.match(r"[-/:]\d|[A-Za-z]", after)
                if not joined or re.search(rf"(?i){_UNITS}\Z", before) or re.match(rf"(?i){_UNITS}", after):
                    yield found.span()
            elif not found[2] and "000" not in (parts := found[0].split())[1:]:
                # Spaces may part the numbers of a list.
                yield from (found.span() for part in parts if part.isdigit() and Decimal(part) in self.amounts)


def _values(digits: str, scale: str | None) -> set[Decimal]:
    """1.234 is a little over one in England, and over a thousand in Germany."""
    digits, values = re.sub(r"[ '_]", "", digits), set()
    for group, point in (",.", ".,") if len(digits) <= _LONGEST else ():
        grouped = rf"[1-9]\d{{0,2}}(?:[{group}]\d\d\d?)*[{group}]\d{{3}}"
        if re.fullmatch(rf"(?:\d+|{grouped})(?:[{point}]\d+)?", digits) and not (
            point == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits)
        ):
            values.add(Decimal(digits.replace(group, "").replace(point, ".")))
    if re.fullmatch(r"[1-9]\d{0,2}\.000", digits):
        values = {max(values)}
    scale = (scale or "").lower()
    powers = (3, 6) if scale == "mil" else [_SCALES.get(scale, 0)]
    # It may be metres, or the next cell.
    return {value.scaleb(power) for value in values for power in powers} | (
        values if scale in ("m", "mm", "b") else set()
    )
