"""A date, in the ways that people and programs write it."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime

from dateutil import parser

from vestige.matching.words import Words

_OTHER_MONTHS = (
    "januar janvier enero", "februar fevrier febrero", "marz mars marzo", "avril abril", "mai mayo", "juni juin junio",
    "juli juillet julio", "aout agosto", "sept septembre septiembre", "oktober octobre octubre", "novembre noviembre",
    "dezember decembre diciembre",
)  # fmt: skip
_MONTHS = [
    "|".join([name.lower(), name[:3].lower(), *others.split()])
    for name, others in zip(
        "January February March April May June July August September October November December".split(),  # noqa: SIM905
        _OTHER_MONTHS,
        strict=True,
    )
]
_ANY_MONTH = rf"\b(?:{'|'.join(_MONTHS)})\b\.?"
_TH = r"(?:st|nd|rd|th|er|\.)?"
_GAP = r"(?:[\s,./_*>-]|\b(?:of|the|day|in|year|de)\b){0,12}"
_WHOLE_DATE = re.compile(
    rf"\b\d\d?{_TH}{_GAP}{_ANY_MONTH}{_GAP}\d{{4}}|{_ANY_MONTH}{_GAP}\d\d?{_TH}\b{_GAP}\d{{4}}|\d+[-/.]\d+[-/.]\d+",
    re.IGNORECASE,
)
_RANGE = re.compile(r"(?<!\d)(\d{1,4}([-/.])\d\d?\2\d{1,4})[-/](?=\d{1,4}\2\d\d?\2\d)")


def read_dates(name: str) -> set[date]:
    """The days that a name may mean: two for 03/04/1960, and none unless it gives day, month and year."""
    if not (len(name) < 40 and re.search(r"(?<!\d)(1[5-9]|20)\d\d(?!\d)", name) and _WHOLE_DATE.match(name)):
        return set()
    found = set()
    for day_first in (False,) if re.match(r"\d{4}", name) else (False, True):
        with suppress(ValueError, OverflowError):
            found.add(parser.parse(name, dayfirst=day_first, default=datetime(2000, 1, 1), ignoretz=True).date())
    return found


class Day:
    def __init__(self, day: date) -> None:
        d, m, y = rf"0?{day.day}", rf"0?{day.month}", f"{day.year // 100} ?{day.year % 100:02}"
        if day.year % 100 < 10:  # "nineteen oh five"
            y = f"(?:{y}|{day.year // 100} 0 {day.year % 100})"
        name, short = rf"(?<![a-z])(?:{_MONTHS[day.month - 1]})(?![a-z])", rf"(?:{y}|'?{day.year % 100:02})"
        mark, apart = r" ?[-/._ ] ?", r"(?<!\d[-/.])"
        forms = (
            rf"{d}{_TH}{_GAP}{name}{_GAP}{short}",
            rf"{name}{_GAP}{d}{_TH}(?!\d){_GAP}{short}",
            rf"{name} +{d} [\d:]{{5,8}} (?:[a-z]{{3,4}} )?{y}",
            rf"{y}{_GAP}{name}{_GAP}{d}",
            rf"{y}(?!\d){_GAP}{d}{_TH}{_GAP}{name}",
            rf"{apart}(?:{d}{mark}{m}|{m}{mark}{d}){mark}{short}(?![-/.]\d)",
            rf"{apart}{y}(?:{mark}|年){m}(?:{mark}|月){d}",
            f"{day:%Y%m%d}|{day:%d%m%Y}|{day:%m%d%Y}",
        )
        self._whole = re.compile(rf"(?<!\d)(?:{'|'.join(forms)})(?!\d)", re.IGNORECASE)
        month = calendar.month_name[day.month]
        labelled = r"\W{0,4}(?:\w+\W{1,4}){0,4}?"
        self._parts = [
            re.compile(pattern)
            for pattern in (
                rf"(?<![\d,.]){y}(?![,.]?\d)",
                rf"\bMay\b(?! I)|(?i:month){labelled}{m}\b" if month == "May" else rf"(?i){name}|month{labelled}{m}\b",
                rf"(?i)\b{d}(?:st|nd|rd|th)\b|\bday{labelled}{d}\b|{name} {d}\b|\b{d} (?:of )?{name}|(?m:^\W*{d}\W*$)",
            )
        ]

    def spans(self, words: Words) -> list[tuple[int, int]]:
        return [found.span() for found in self._whole.finditer(_RANGE.sub(r"\1;", words.text))]

    def pieces(self, words: Words) -> list[str] | None:
        """The year, the month and the day, each on its own and none as part of another date."""
        text = _WHOLE_DATE.sub("|", words.text)
        found = [part.search(text) for part in self._parts]
        return [one[0] for one in found if one] if all(found) else None
