"""A date."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import NamedTuple, Self

from vestige.data.names import UNSPACED
from vestige.matching.base import Matcher, Value, register
from vestige.matching.words import LANGUAGES, Span, Words, key_list, key_of

_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
_PARTS = {
    "D": r"(?<!\d)(?P<day>\d\d?)(?!\d)(?:(?:st|nd|rd|th|er|re|ste|de|ten|[oe]|-?го|-?е|η[ςσ]?|:[ae])\b|°)?",
    "N": r"(?<![^\W\d_])(?P<name>[^\W\d_]+)(?![^\W\d_])",
    "M": r"(?P<month>\d\d?)(?!\d)",
    "Y": r"(?<!\d)(?P<year>\d{4}|(?:19|20) (?:0 ?\d|\d\d))(?!\d)",
    "S": r"(?<!\d)(?P<year>\d\d)(?!\d|[:.,/-]\d)",
    "H": r"(?P<year>3[2-9]|[4-9]\d)",
    "_": r"(?:[\s,./_*>'-]|\b(?:of|the|day|in|year|de|del|di|den|gada|m)\b|\bd'){0,12}",
    "-": r"(?:[-/. ]|,? '|, |\. )?",
    "/": r" ?[-/._ ] ?",
    "<": r"(?<!\d)(?<!\d[-/.])",
    ">": r"(?![-/.]\d)",
    "U": rf"[{UNSPACED}]{{1,3}} ?",
    "T": r" [\d:]{5,8} (?:[a-z+\d]{3,5} )?",
}
_WHOLE = "D_N_Y N_D_Y Y_N_D Y_D_N N_DTY D_N-S N_D-S <D/M/Y> <M/D/Y> <D/M/S <M/D/S <Y/M/D <H/M/D> YUMUD"
_PARTIAL = "N_Y Y_N <M/Y> <Y/M> D_N N_D"
"""The ways to write a date, in the letters of `_PARTS`."""
_RUN_TOGETHER = (
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\d{4}|\d{6})?",
    r"(?P<day>\d\d)(?P<month>\d\d)(?P<year>\d{4}|\d\d)",
    r"(?P<month>\d\d)(?P<day>\d\d)(?P<year>\d{4}|\d\d)",
    r"(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)",
)
_RANGE = re.compile(r"(?<!\d)(\d{1,4}([-/.])\d\d?\2\d{1,4})[-/](?=\d{1,4}\2\d\d?\2\d)")
_SERIAL = re.compile(r"(?m)(?:^|[:;] )(\d{5})(?:\.0)?(?=;|\.?$)")
"""A field with nothing but a number of days, as a spreadsheet stores a date."""
_AROUND = re.compile(r"(?i)(?:[a-z]+day,? |the )*|(?:[T ]+\d\d?:[\d:.]+ ?(?:Z|UTC|[AP]M|[+-][\d:]+)?)?[. гrdm]*")
_POLISH_YEAR = re.compile(r" ?r(?:\.|oku)")
_DATES = "date birth born dob birthday died death hired since geburtsdatum"


class Day(NamedTuple):
    """A date as it was written. A year may have two digits. A year that was left out is -1, and a day 0."""

    year: int
    month: int
    day: int

    def gives(self, other: "Day") -> bool:
        is_year = self.year == other.year or (
            0 <= min(self.year, other.year) < 100 and (self.year - other.year) % 100 == 0
        )
        return self.month == other.month and (is_year or other.year < 0) and other.day in (0, self.day)


@register
class Date(Matcher):
    """Matches a date in digits or words, in any usual order, with the months of 28 European languages."""

    order = 10

    def __init__(self, days: set[Day]) -> None:
        self.days = days
        """Two for 03/04/1960."""
        self.is_unique = all(day.year >= 0 and day.day for day in days)

    @classmethod
    def of(cls, value: Value) -> Self | None:
        text, is_hinted = value.words.text, value.is_a(_DATES)
        if len(text) > 50 or not re.search(r"\d", text) or (text.isdigit() and not is_hinted):
            return None
        for whole in (True, False):
            days = {
                day
                for day, (start, end) in read_dates(text, whole)
                if _AROUND.fullmatch(text[:start]) and _AROUND.fullmatch(text[end:])
                if is_hinted or 1500 <= day.year < 2100 or (whole and day.year < 100 and "/" in text)
            }
            if days:
                return cls(days)
        return None

    def spans(self, words: Words) -> list[Span]:
        counted = [found.span(1) for found in _SERIAL.finditer(words.text) if _from_serial(int(found[1])) in self.days]
        return counted + [
            words.span_of(reading, span)
            for reading in words.readings
            for whole in {True, self.is_unique}
            for day, span in read_dates(reading, whole)
            if any(map(day.gives, self.days))
        ]

    def pieces(self, words: Words) -> list[str] | None:
        """The year, the month and the day, each on its own and none as part of another date."""
        if not self.is_unique or not any(f"{day.year % 100:02}" in words.text for day in self.days):
            return None
        text = words.blanked([span for _, span in read_dates(words.text, True)]).text
        for parts in self._parts:
            if all(found := [part.search(text) for part in parts]):
                return [one[0] for one in found if one]
        return None

    @cached_property
    def _parts(self) -> list[list[re.Pattern[str]]]:
        from babel.dates import get_month_names

        parts, labelled = [], r"\W{0,4}(?:\w+\W{1,4}){0,4}?"
        for year, month, day in self.days:
            name = "|".join(get_month_names(width, locale="en")[month] for width in ("wide", "abbreviated"))
            name, d = r"\bMay\b(?! I)" if month == 5 else rf"(?i:\b(?:{name})\b)", f"0?{day}"
            patterns = (
                rf"(?<![\d,.]){year // 100} ?{year % 100:02}(?![,.]?\d)",
                rf"{name}|(?i:month){labelled}0?{month}\b",
                rf"\b{d}(?:st|nd|rd|th)\b|\b(?i:day){labelled}{d}\b|{name} {d}\b|\b{d} (?:of )?{name}|(?m:^\W*{d}\W*$)",
            )
            parts.append(list(map(re.compile, patterns)))
        return parts


def _from_serial(number: int) -> Day:
    return Day(*(date(1899, 12, 30) + timedelta(number)).timetuple()[:3])


def days_of(value: str) -> set[date]:
    """The days that a value may mean: two for 03/04/1960, and none unless it gives day, month and year."""
    matcher, days = Date.of(Value(value)), set()
    for day in matcher.days if matcher and matcher.is_unique else ():
        with suppress(ValueError):
            days.add(date(day.year + 1900 * (day.year < 100), day.month, day.day))
    return days


@lru_cache(maxsize=64)
def read_dates(text: str, whole: bool) -> list[tuple[Day, Span]]:
    """Every way to read the dates of a text: those with day, month and year, or those with two of them."""
    found = []
    text = _RANGE.sub(r"\1;", text)
    for match in _matches(text, whole):
        parts = match.groupdict()
        months = _months().get(key_of(parts["name"]), ()) if "name" in parts else [int(parts["month"])]
        if len(months) > 1 and _POLISH_YEAR.match(text, match.end(1)):
            months = [max(months)]  # Croatian has some of the same names for earlier months.
        year, day = int(parts.get("year", "-1").replace(" ", "")), int(parts.get("day", 0))
        found += [(Day(year, month, day), match.span(1)) for month in months if _exists(month, day or int(not whole))]
    return found


def _matches(text: str, whole: bool) -> Iterator[re.Match[str]]:
    """Only the stretches around digits are searched, which are little of a long text."""
    for stretch in re.finditer(r"\d(?:\D{0,30}\d)+" if whole else r"\d+", text):
        for pattern in _patterns(whole):
            yield from pattern.finditer(text, max(0, stretch.start() - 30), stretch.end() + 30)


def _exists(month: int, day: int) -> bool:
    try:
        return bool(date(2000, month, day))
    except ValueError:
        return False


@cache
def _patterns(whole: bool) -> list[re.Pattern[str]]:
    forms = ["".join(_PARTS[part] for part in form) for form in (_WHOLE if whole else _PARTIAL).split()]
    forms += [rf"(?<!\d)(?<!\d[.,]){form}(?![.,]?\d)" for form in _RUN_TOGETHER if whole]
    return [re.compile(rf"(?=({form}))", re.IGNORECASE) for form in forms]


@cache
def _months() -> dict[str, set[int]]:
    """The months that a word may be: "listopad" is October in Croatia and November in Poland."""
    from babel.dates import get_month_names

    months = defaultdict(set, {numeral: {at} for at, numeral in enumerate(_ROMAN, 1)})
    for language, width, context in product(
        [*LANGUAGES, "de_AT", "en_GB"], ("wide", "abbreviated"), ("format", "stand-alone")
    ):
        for month, name in get_month_names(width, context, language).items():  # type: ignore[arg-type]
            months[key_list(name)[-1]].add(month)
    for name, month in (("maerz", 3), ("mrz", 3), ("setiembre", 9), ("febr", 2)):
        months[name].add(month)
    return {name: found for name, found in months.items() if not name.isdigit()}
