"""A street address."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from vestige.matching.base import Value, register
from vestige.matching.matchers.name import Name, is_short_for
from vestige.matching.pieces import in_pieces
from vestige.matching.spelling import sound
from vestige.matching.words import SPELLINGS, Word, Words, first_spellings

_ADDRESSES = "address street residence home live adresse anschrift strasse direccion"
_KINDS, _DIRECTIONS = first_spellings(SPELLINGS["streets"]), first_spellings(SPELLINGS["directions"])
_JOINED_KIND = re.compile(
    r"(\w{3,}?)(strasse|straat|str|platz|plein|pl|allee|gasse|weg|damm|laan|(?<=[^aeiou])ln|gracht|kade|gatan"
    r"|gata|gade|gate|vagen|vej|veien|vei|katu|tie)"
)
_UNIT = re.compile(
    r"(?i)(?:\b(?:apt|apartment|suite|ste|unit|flat|floor|fl|room|top|app|appt|whg|кв)\b\.? ?#?|(?<=\w )#)"
    r"(?:\d+[a-z]?|[a-z]\d*)\b|\b\d+(?:st|nd|rd|th) floor\b"
)
_POLISH_CASE = re.compile(r"(?<=\w{3})i?ej$")
_LEAST_CHARACTERS = 6
_FILLERS = frozenset(
    """de del della dei di du des da do dos das la le les los las l d of the no nr n num number numero nummer numer
    at dom o house""".split()  # noqa: SIM905
)


class _Street(NamedTuple):
    """A street's name, taken apart: North Alder Boulevard has a direction, a name and a kind."""

    name: str
    kinds: tuple[str, ...]
    directions: str

    @classmethod
    def of(cls, words: Sequence[Word]) -> "_Street":
        name, kinds, directions = "", [], ""
        own = [word.key for word in words if word.key not in _FILLERS or word.written == "N"]
        for at, key in enumerate(own):
            is_saint = key == "st" and at == 0 and own[-1] in _KINDS and len(own) > 1
            if key in _KINDS and not is_saint and (len(key) > 1 or at in (0, len(own) - 1)):
                kinds.append(_KINDS[key])
            elif key in _DIRECTIONS and words[at].gap != "'":
                directions += _DIRECTIONS[key]
            elif joined := _JOINED_KIND.fullmatch(key):
                name += joined[1]
                kinds.append(_KINDS[joined[2]])
            else:
                name += _POLISH_CASE.sub("a", key)
        return cls(sound(name) if name.isalpha() else name, tuple(sorted(kinds)), directions)

    def gives(self, other: "_Street") -> bool:
        """Its kind or direction may be left out, but may not be another."""
        if not (self.name and self.name == other.name):
            return self == other
        return self.kinds in ((), other.kinds) and self.directions in ("", other.directions)


@register
class Address(Name):
    """Matches the street with its house number, abbreviated or in another order. The flat and the town are optional."""

    order = 50
    is_unique = True

    def __init__(self, value: Value, number: Sequence[Word], street: Sequence[Word]) -> None:
        super().__init__(value)
        self._number, self._words, self._street = [word.key for word in number], [*number, *street], _Street.of(street)
        # Via Giuseppe Verdi is also Via Verdi.
        is_named_after = len(street) > 2 and street[0].key in _KINDS and all(one.is_capitalised for one in street[1:])
        self._by_surname = _Street.of([street[0], street[-1]]) if is_named_after else None

    @classmethod
    def of(cls, value: Value) -> Self | None:
        if not re.search(r"\d", value.text):
            return None
        # In "12, rue Cler" and "Via Roma, 5" the comma parts nothing.
        text = re.sub(
            r"(?i)^(\d+\w?),|,(?= ?(?:no?\.? ?|д\. ?|дом )?\d{1,4}\w?\b(?! \w\w))",
            r"\1",
            _UNIT.sub(",", value.words.text),
        )
        found = [parts for line in re.split(r"[,;\n]", text) if (parts := _number_and_street(line))]
        with_kind = [parts for parts in found if _Street.of(parts[1]).kinds]
        chosen = with_kind or (found if value.is_a(_ADDRESSES) else [])
        return cls(value, *chosen[0]) if chosen else None

    def runs(self, words: Words) -> list[range]:
        return self.written(words)

    def written(self, words: Words) -> list[range]:
        found = [run for number in self._numbers(words) for run in self._with_street(words, number)]
        whole = self.spellings[0].runs(words)
        return found or [run for run in whole if not words.after(run[-1], "")]

    def pieces(self, words: Words) -> list[str] | None:
        """The number must be called one: "14 Mill Road, flat 12" is not 12 Mill Road."""
        is_called_so = re.search(rf"(?i)\b(?:number|no|nr|house)\b\D{{0,20}}\b{self._number[0]}\b", words.text)
        return in_pieces(self._words, words) if is_called_so else None

    def _numbers(self, words: Words) -> Iterator[range]:
        """Where the house number stands, with its letter and no other."""
        for at in words.places.get(self._number[0], ()):
            letter = words.after(at, " -" if self._number[1:] else "")
            written = [letter.key] if letter and len(letter.key) == 1 and letter.key.isalpha() else []
            if written == self._number[1:] and not words.words[at].ordinal:
                stop = at + len(self._number)
                # 12-14, or 12/3 for a flat.
                more = words.after(stop - 1, "-/")
                yield range(at, stop + bool(more and more.key.isdigit()))

    def _with_street(self, words: Words, number: range) -> Iterator[range]:
        for length in range(1, len(self._words) + 4):
            ahead, behind = range(number.start - length, number.start), range(number.stop, number.stop + length)
            if behind.stop <= len(words.words) and self._is_street(words, behind, range(number[-1], behind.stop)):
                yield range(number.start, behind.stop)
            if ahead.start >= 0 and self._is_street(words, ahead, range(ahead.start, number.start + 1)):
                # The 12 of "14 Mill Road, 12 miles away" is no house's.
                own = words.before(ahead.start)
                if not (own and own.key.isdigit() and len(own.key) < 4):
                    yield range(ahead.start, number.stop)

    def _is_street(self, words: Words, run: range, whole: range) -> bool:
        street = _Street.of(words.words[run.start : run.stop])
        if not all(words.before(at, " \n.,-/'#°*:_+") for at in whole[1:]):
            return False
        if not street.gives(self._street):
            return street == self._by_surname or self._is_abbreviated(words, run)
        # The run must be all of the street's name.
        beside = words.after(run[-1]) if run[-1] == whole[-1] else words.before(run[0])
        if street == self._street or beside is None:
            return True
        is_ahead = run[-1] != whole[-1]
        goes_on = beside.key in _FILLERS - {"at", "the", "of", "house"} if is_ahead else beside.is_capitalised
        goes_on = goes_on or beside.key in _KINDS or beside.key in _DIRECTIONS
        return not goes_on and (bool(street.kinds) or words.words[run[0]].is_capitalised)

    def _is_abbreviated(self, words: Words, run: range) -> bool:
        """Whether each word is the street's own, or is cut short with a full stop: "Piazza S. Marco"."""
        own, written = self._words[len(self._number) :], words.words[run.start : run.stop]
        if len(own) != len(written) or sum(len(word.key) for word in written) < _LEAST_CHARACTERS:
            return False
        return all(
            _KINDS.get(wanted.key, wanted.key) == _KINDS.get(word.key, word.key)
            or (words.text[word.end : word.end + 1] == "." and is_short_for(wanted, word) and _is_cut(wanted, word))
            for wanted, word in zip(own, written, strict=True)
        )


def _is_cut(own: Word, word: Word) -> bool:
    """A full stop may only end the sentence: "Rue Park." is not short for Rue Parker."""
    is_long = _JOINED_KIND.fullmatch(own.key) or len(own.key) >= len(word.key) + 4
    return len(word.key) <= 3 or bool(is_long and own.key.startswith(word.key))


def _number_and_street(line: str) -> tuple[list[Word], list[Word]] | None:
    number = r"(?P<number>\d{1,5}(?:[A-Za-z]\b| [A-Za-z]$)?)(?:[-/](?:\d+|[A-Za-z]{2,3}\b))*"
    street = r"(?P<street>(?:\d+(?:st|nd|rd|th)\b|\D)*[^\W\d]\D*?)"
    for pattern in (rf"(?:No\.? ?)?{number} {street}(?: \d{{4,}}.*)?", rf"{street} ?{number}(?: .*)?"):
        if found := re.fullmatch(pattern, line.strip()):
            return Words(found["number"]).words, Words(found["street"]).words
    return None
