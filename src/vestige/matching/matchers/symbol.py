"""A value in which a sign matters: a blood group, a grade, a programming language."""

import re
from typing import Self

from vestige.matching.base import Matcher, Value, register
from vestige.matching.words import SMALL_WORDS, Span, Words

_SIGNS = {
    "+": r"\+ve|\+|positi[vf][eoa]?|pos\b\.?|plus",
    "-": r"-ve|-|negati[vf][eoa]?|neg\b\.?|minus",
    "++": r"\+\+|plus[ -]?plus|pp",
    "#": r"#|♯|sharp",
    "*": r"\*|star",
}
_JOINT = r"(?:[ ,(-]{0,2}(?:rh(?:esus)?(?: ?\(?d\)?)?)?[ (-]{0,2})?"
_VALUE = re.compile(rf"(?i)([a-z]{{1,12}}?){_JOINT}({'|'.join(_SIGNS.values())})\)?")
_SIGNED = re.compile(r"(?i)[+#♯]|-(?![ -]?\w)|[ -](?:plus|minus|sharp|positive|negative|pos|neg)\b|-level")
_LEADS = re.compile(r"(?i)\b(?:type|group|blood|grade)\W+(?:(?:is|was|of)\W+)?$")
_FOLLOWS = frozenset(("blood", "type", "group", "donor", "grade", "as", "according", "per", "but", "so")) | SMALL_WORDS


@register
class Symbol(Matcher):
    """Matches letters with their sign, which may be a word: "A positive" is A+, but "A-" and "a parcel" are not."""

    order = 35

    def __init__(self, letters: str, sign: str, is_blood: bool) -> None:
        self._letters, self._sign, self._is_blood = letters, sign, is_blood
        body = "[O0]" if letters.upper() == "O" and sign else letters
        ending = rf"{_JOINT}(?:{_SIGNS[sign]})(?![+#a-z]|(?<=-)[-\d])" if sign else r"(?!\w|[.'&]\w)"
        self._pattern = re.compile(rf"(?<![\w+#°])(?<!\w[-.'&]){body}{ending}", re.IGNORECASE | re.ASCII)

    @classmethod
    def of(cls, value: Value) -> Self | None:
        text, is_blood = value.words.text, value.is_a("blood")
        if re.fullmatch(r"[A-Z]|A{2,3}|AB|B{2,3}", text):
            return cls(text, "", is_blood)
        found = _VALUE.fullmatch(re.sub(r"^0", "O", text) if is_blood else text)
        # "Surplus" has no sign.
        if found is None or (found[2][0].isalpha() and (found.end(1) == found.start(2) or len(found[1]) > 3)):
            return None
        sign = next(sign for sign, spelled in _SIGNS.items() if re.fullmatch(spelled, found[2], re.IGNORECASE))
        return cls(found[1], sign, is_blood)

    def spans(self, words: Words) -> list[Span]:
        return [found.span() for found in self._pattern.finditer(words.text) if self._is_meant(found)]

    def _is_meant(self, found: re.Match[str]) -> bool:
        written, before, after = found[0], found.string[: found.start()][-30:], found.string[found.end() :][:30]
        is_led, following = _LEADS.search(before), re.match(r" ([a-z]+)", after)
        # "A parcel", "a positive attitude", "Plan A - the first"
        may_be_article = written[0] == "a" or (written[0] in "AI" and re.search(r"(?:^|[.!?:\n])\W*$", before))
        is_prose = not is_led and following and following[1] not in _FOLLOWS
        if not self._sign:
            is_signed = _SIGNED.match(after) and not self._is_blood
            return not is_signed and bool(written.isupper() or is_led) and not (may_be_article and is_prose)
        if written.endswith(" -") and re.match(r" ?\w", after):
            return False
        if written[-1].isalpha() and " " in written and len(self._letters) == 1 and may_be_article:
            return not is_prose and not (written in ("a plus", "a minus") and not is_led)
        return not (written[0] == "0" and before[-1:] in (".", ","))
