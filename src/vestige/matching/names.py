"""Finds a name written whole. Only whole words count: "Oman" is not in "woman"."""

import re
from collections.abc import Iterator, Sequence

from vestige.matching.dates import Day, read_dates
from vestige.matching.numbers import amount_spans, read_amounts
from vestige.matching.words import SMALL_WORDS, Word, Words

Span = tuple[int, int]

TITLES = frozenset(("mr", "mrs", "ms", "miss", "mx", "dr", "prof", "professor", "sir", "dame"))
_SUFFIXES = frozenset(("jr", "sr", "md", "phd", "dds", "dvm", "ii", "iii", "iv"))
_PARTICLES = ("van", "von", "der", "den", "de", "del", "la", "le", "da", "di", "du", "dos", "ten", "ter", "bin", "al")
_ALSO_COMMON = frozenset(
    """nice turkey china chile chad guinea panama java jersey bath cork derby mobile split reading buffalo polish march
    may rose amber ruby grace frank rich young long little brown green white black gray grey""".split()  # noqa: SIM905
)
UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue", "å": "aa", "ø": "oe"})
_PREFIX = rf"(?:[A-Z]\w*[-']|(?:(?i:{'|'.join(_PARTICLES)})[ -]){{1,2}})?"
_FIELDS, _NAME_IS = r"(?is:(?!(?<!middle.)(?<!middle)(?<!nick)name).){1,80}?", r"(?i:[ _]?name)\W{1,8}"
_JOINS_LETTERS = 6
"""From this length on, a name is taken as itself wherever it is split or run together."""


class Name:
    def __init__(self, name: str) -> None:
        self.name, words = name, Words(name.strip())
        self.words = words.words[words.keys[:1] in (["the"], ["a"]) and len(words.words) > 1 :]
        self.days = [Day(day) for day in sorted(read_dates(words.text))]
        self.amounts = set() if self.days else read_amounts(words.text)
        self._is_address, self._may_be_phone = "@" in name, name.isdigit() and len(name) >= 10
        own = [word.key for word in self.words]
        self._forms = [own, Words(name.translate(UMLAUTS)).keys, *_other_forms(name, self.words)]
        self._forms = [form for at, form in enumerate(self._forms) if form and form not in self._forms[:at]]

    @property
    def is_unique(self) -> bool:
        digits = sum(map(str.isdigit, self.name))
        if self.amounts:
            return self.name.isdigit() and len(self.name.rstrip("0")) >= 7
        is_street = bool(re.match(r"\d+\w? \D+ \w|\D{6,} \d+\w?(?:,|$)", self.name))
        return bool(self.days) or self._is_address or digits >= 6 or is_street

    def spans(self, words: Words) -> list[Span]:
        if self.days:
            return [span for day in self.days for span in day.spans(words)]
        found = amount_spans(words, self.amounts) if self.amounts else []
        for form in self._forms:
            for start, stop in _runs(words, "".join(form)):
                if self._is_whole(words.words, start, stop, form):
                    found.append((words.words[start].start, words.words[stop - 1].end))
        return found

    def _is_whole(self, words: Sequence[Word], start: int, stop: int, form: list[str]) -> bool:
        run, letters = words[start:stop], "".join(form)
        before, after = words[start - 1] if start else None, words[stop] if stop < len(words) else None
        gaps = [word.gap for word in run[1:]]
        if self._is_address:
            extended = (before and run[0].gap in (".", "_", "-", "")) or (after and after.gap in (".", "-", ""))
            return [word.key for word in run] == form and not extended
        if any(len(re.sub(r"\s+", " ", gap)) > 5 or "|" * 2 in gap for gap in gaps):
            return False
        is_number = len(run) == 1 or len(letters) < 3 or any(gap in (".", ",") for gap in gaps)
        if self.amounts and is_number and not self._may_be_phone:
            return False  # It goes by value.
        if (before and _carries_on(run[0], before, run[0].gap, letters)) or (
            after and _carries_on(run[-1], after, after.gap, "")
        ):
            return False
        if [word.key for word in run] == form:
            # "US" is not "us", and "York" is not "New York".
            is_initials = self.name.isupper() and letters.isalpha() and (len(letters) < 3 or letters in SMALL_WORDS)
            is_other = before is not None and before.written == "New" and run[0].gap == " " and len(form) == 1
            is_other = is_other or (len(form) == 1 and self.name.istitle() and _is_ordinary(words, start))
            return not is_other and (not is_initials or run[0].written.isupper())
        if all(len(word.key) == 1 for word in run):
            goes_on = [(before, run[0].gap), (after, after.gap if after else "")]
            longer = any(
                word and len(word.key) == 1 and [gap] == gaps[:1] and word.written not in ("a", "I", "s")
                for word, gap in goes_on
            )
            return not longer and (len(letters) > 2 or gaps == ["."])
        if not letters.isalpha():
            return len(letters) >= 4
        is_split = all(re.fullmatch(r"\s*[-+*_./]+\s*", gap) and gap != ". " for gap in gaps)
        return is_split or (len(letters) >= _JOINS_LETTERS and not any(word.key in SMALL_WORDS for word in run[:1]))


def _is_ordinary(words: Sequence[Word], at: int) -> bool:
    """Whether a name is there only as a common word: "a nice day", or "Reading the file"."""
    word = words[at]
    before = [one.key for one in words[max(0, at - 2) : at]] if word.gap == " " else []
    after = next((one.key for one in words[at + 1 : at + 2] if one.gap == " "), "")
    if word.written.islower():
        describes = before[-1:] in (["a"], ["an"], ["very"]) and after and after not in SMALL_WORDS
        # "She is a dentist working nights" does say Dentist.
        is_said_of = bool({"is", "was", "as", "s", "be", "being", "became"} & set(before))
        has_capitals = any(other.written.istitle() for other in words)
        return word.key in _ALSO_COMMON and bool(describes) and not is_said_of and has_capitals
    return word.key.endswith("ing") and after in ("the", "a", "his", "her") and (at == 0 or "." in word.gap)


def _runs(text: Words, letters: str) -> Iterator[tuple[int, int]]:
    """The runs of words that spell these letters."""
    words, openings = text.words, (letters[:length] for length in range(1, len(letters) + 1))
    for start in sorted({at for opening in openings for at in text.places.get(opening, ())}):
        at, stop = 0, start
        while stop < len(words) and at < len(letters):
            key = words[stop].key if letters.startswith(words[stop].key, at) else words[stop].written.lower()
            if not letters.startswith(key, at):
                break
            at, stop = at + len(key), stop + 1
        if at == len(letters):
            yield start, stop


def _carries_on(edge: Word, neighbour: Word, gap: str, phone: str) -> bool:
    """Whether a match is only part of a longer number or code. A phone number may follow a country's code."""
    if not (edge.key.isdigit() and neighbour.key.isdigit()):
        return (
            not gap and edge.key.isdigit() and len(neighbour.key) > 1 and not edge.ordinal and neighbour.key.isascii()
        )
    return gap in ("-", ".", "/") and not (len(phone) >= 9 and len(neighbour.key) <= 3)


def _other_forms(name: str, words: Sequence[Word]) -> Iterator[list[str]]:
    own = [word.key for word in words]
    digits = "".join(own)
    if "@" in name:
        spoken = name.replace("@", " at ")
        local, _, host = name.partition("@")
        for text in (spoken, spoken.replace(".", " dot "), f"{local} at {host.replace('.', ' dot ')}"):
            yield Words(text).keys
    elif digits.isdigit() and len(digits) >= 10 and re.search(r"[+( -]|^\d+$", name):
        # A phone number, with its country's code and without.
        for cut in (1, 2, 3) if name.startswith(("+", "00")) else (1,) if digits[0] in "01" else ():
            yield from ([digits[cut:]], [f"0{digits[cut:]}"]) if len(digits) - cut >= 8 else ()
        if not name.startswith("+"):
            yield from (
                [f"{code}{digits.removeprefix('0')}"] for code in range(1, 100) if digits[0] == "0" or code == 1
            )
    elif is_personal(words):
        core = [key for key in own if key not in TITLES | _SUFFIXES]
        yield core
        yield [*core[1:], core[0]]
        yield [core[-1], *core[:-1]]
        yield [own[-1], *own[:-1]]


def is_personal(words: Sequence[Word]) -> bool:
    """Whether it looks like a person's name."""
    core = [word for word in words if word.key not in TITLES | _SUFFIXES and word.written not in _PARTICLES]
    return 2 <= len(core) <= 4 and all(word.written[0].isupper() and word.gap != ", " for word in core)


class Subject:
    """Whom or what a secret is about. A person also goes by an initial or a title with the surname."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [name for name in map(Name, names) if name.words]
        self.keys = {word.key for name in self.names for word in name.words} - SMALL_WORDS - TITLES
        self._short: list[tuple[str, re.Pattern[str], re.Pattern[str]]] = []
        for name in self.names:
            if is_personal(name.words):
                head, *_, tail = (word for word in name.words if word.key not in TITLES | _SUFFIXES)
                first, last = (f"(?i:{re.escape(word.written)})" for word in (head, tail))
                initial = re.escape(head.written[0])
                given = rf"(?i:{'|'.join(TITLES)})\.? |{initial}\. ?|{first}\s+"
                short = rf"\b(?:{given}){_PREFIX}{last}\b|\b{last}, (?:{initial}\.|{first}\b)"
                longer = (
                    rf"\b{first}\s+[A-Z]\w*\.?\s+{_PREFIX}{last}\b",
                    rf"\b{first}\b{_FIELDS}(?i:last|family|sur){_NAME_IS}{_PREFIX}{last}\b",
                    rf"\b{last}\b{_FIELDS}(?i:first|given|fore){_NAME_IS}{first}\b",
                )
                self._short.append((tail.key, re.compile(short), re.compile("|".join(longer))))

    def spans(self, words: Words, with_middle_name: bool = True) -> list[Span]:
        found = [span for name in self.names for span in name.spans(words)]
        for surname, short, longer in self._short:
            for pattern in (short, longer)[: 1 + with_middle_name] if surname in words.places else ():
                found += [one.span() for one in pattern.finditer(words.text)]
        return found
