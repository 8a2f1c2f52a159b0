"""An amount, in the ways that it is written."""

import re
from decimal import Decimal

from vestige.matching.words import Words

_SCALES = {"k": 3, "thousand": 3, "1000": 3, "m": 6, "mn": 6, "million": 6, "1000000": 6, "bn": 9, "billion": 9}
_SCALES |= {"1000000000": 9, "grand": 3, "100": 2, "lakh": 5}
_NUMBER = re.compile(
    r"(?<![\d])(?<!\d[.,])(\d{1,3}(?:[ '_]\d{3})+(?![\d-])(?:[.,]\d+)?|\d+(?:[.,]\d+)*)"
    rf"(?:(?: (?=\d)| ?(?!\d))({'|'.join(sorted(_SCALES, key=len, reverse=True))})\b)?",
    re.IGNORECASE,
)
_UNITS = r"(?:[$€£¥₹]|usd|eur|gbp|chf|dollars?|euros?|pounds?|%|percent|kg|km|cm)"
_AMOUNT = re.compile(rf"(?:[a-z]{{0,2}}{_UNITS})?\s?-?(?:{_NUMBER.pattern})\s?{_UNITS}?", re.IGNORECASE)
_CELLS = re.compile(r"[^\W\d],\d|\d,[^\W\d]")
_LONGEST = 30


def read_amounts(name: str) -> set[Decimal]:
    """The values that a name may mean. A code with a leading zero is no amount."""
    found = _AMOUNT.fullmatch(name)
    return _values(found[1], found[2]) if found and not re.match(r"0\d", found[1]) else set()


def amount_spans(words: Words, amounts: set[Decimal]) -> list[tuple[int, int]]:
    # Where commas stand right against words, they may also part the cells of a row.
    cells = _amount_spans(words.text.replace(",", ";"), amounts) if _CELLS.search(words.text) else []
    return _amount_spans(words.text, amounts) + cells


def _amount_spans(text: str, amounts: set[Decimal]) -> list[tuple[int, int]]:
    spans = []
    if years := [str(amount) for amount in amounts if amount in range(1500, 2100)]:
        year, rest = years[0], r"\d\d?[-/.]\d\d?"
        in_date = rf"(?<![\w.-])(?:{year}(?=[-/.]{rest}(?!\d)|-\d{{4}}\b)|(?:{rest}[-/.]|\d{{4}}-){year}\b)"
        spans += [found.span() for found in re.finditer(in_date, text)]
    for found in _NUMBER.finditer(text):
        before, after = text[max(0, found.start() - 4) : found.start()], text[found.end() : found.end() + 4]
        # Not a part of a date, a phone number or a code.
        joined = re.search(r"(\d[-/:]|[^\W\d_])\Z", before) or re.match(r"[-/:]\d|[^\W\d_]", after)
        if joined and not (re.search(rf"(?i){_UNITS}\Z", before) or re.match(rf"(?i){_UNITS}", after)):
            continue
        if amounts & _values(found[1], found[2]):
            spans.append(found.span())
        elif " " in found[0] and (listed := [p for p in found[0].split() if p.isdigit() and Decimal(p) in amounts]):
            spans += [found.span()] if "000" not in found[0].replace(listed[0], "", 1) else []
    return spans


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
    scaled = {value.scaleb(_SCALES[scale.lower()]) for value in values} if scale else values
    return scaled | values if scale in ("m", "M") else scaled  # It may be metres, or the next cell.
