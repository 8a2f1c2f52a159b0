"""An e-mail address, or a web address."""

import re
from functools import cached_property
from typing import Self

from vestige.matching.base import Matcher, Value, register
from vestige.matching.pieces import in_pieces
from vestige.matching.words import Span, Words

_ADDRESS = re.compile(r"(?i)(?:mailto:)?<?([^\s@<]+@[^\s@>]+\.\w+)>?|(?:https?://(?:www\.)?|www\.)(\S+?)/?")
_SIGNS = {
    "@": "at|a|@|arroba|chiocciola|arobase",
    ".": r"dot|\.|punkt|point|punto|period",
    "-": "dash|hyphen|minus|-",
    "_": "underscore|_",
    "+": r"plus|\+",
    "/": "slash|/",
}
_JOINED = {"@": "#|(?-i:AT)", ".": "(?-i:DOT)"}


@register
class Email(Matcher):
    """Matches an address in any case, with its signs in words too: "ada [at] example [dot] org"."""

    order = 5

    def __init__(self, address: str) -> None:
        self._address, self.is_unique = address, "@" in address
        self.clues = re.findall(r"[^\W_]+", address) if self.is_unique else ()

    @classmethod
    def of(cls, value: Value) -> Self | None:
        found = _ADDRESS.fullmatch(value.words.text)
        return cls(found[1] or found[2]) if found and re.search(r"[^\W_]", found[1] or found[2]) else None

    def spans(self, words: Words) -> list[Span]:
        return [found.span() for found in self._pattern.finditer(words.text)]

    def pieces(self, words: Words) -> list[str] | None:
        return in_pieces(Words(self._address).words, words)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        def spoken(part: str) -> str:
            if part not in _SIGNS:
                return " ?".join(map(re.escape, part)) if part.isalnum() else re.escape(part)
            # A tag, as in ada+news@, leads to the same mailbox.
            tag = r"(?:\+[\w.-]+)?" if part == "@" else ""
            in_words = rf"\s{{0,2}}[\[({{<_ -] ?(?:{_SIGNS[part]}) ?[\])}}>_ -]\s{{0,2}}"
            return rf"{tag}(?:\\?{re.escape(part)}\n?|{in_words}|{_JOINED.get(part, '(?!)')})"

        body = "".join(map(spoken, re.findall(r"[^\W_]+|.", self._address)))
        start = r"(?<![^\W_])(?<![^\W_][._-])(?<![^\W_] dot )" if self.is_unique else r"(?<![\w-])"
        return re.compile(rf"{start}{body}(?![^\W_]|[.-][^\W_]| dot \w)", re.IGNORECASE | re.ASCII)
