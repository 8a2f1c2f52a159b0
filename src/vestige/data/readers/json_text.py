"""Parse JSON and JSON Lines within the limits, and find the line of any value in them."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vestige.data.readers import limits
from vestige.data.readers.problems import problem, quoted
from vestige.data.readers.source import read_text
from vestige.errors import InputError

Place = tuple[int | str, ...]
"""The way to a value: the index of a top-level value, then keys and indices."""

_SPACE = re.compile(r"[\s\ufeff]*")
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[\[\]{},]|[^\s\[\]{},"\ufeff]+')
_TOO_DEEP = f"the JSON is nested deeper than the limit of {limits.MAX_DEPTH} levels"


class _RepeatedKey(Exception):
    """A key that occurs twice in one JSON object."""


def read_json(path: str | Path) -> object:
    """The one JSON value in a file, gzipped or not. A key that occurs twice in an object is an error."""
    return JsonText(Path(path), read_text(path)).value()


@dataclass(frozen=True)
class JsonText:
    """The text of a JSON or JSON Lines file, which can say on which line a value stands."""

    path: Path
    text: str

    def value(self) -> object:
        first, *others = self.values()
        if others:
            raise self.problem((1,), "more follows the end of the JSON value; the file must hold just one")
        return first

    def values(self, *, numbers_as_text: bool = False) -> list[object]:
        """The top-level values: one in JSON, one a line in JSON Lines."""
        number = str if numbers_as_text else None
        decoder = json.JSONDecoder(object_pairs_hook=_object, parse_int=number, parse_float=number)
        values: list[object] = []
        position = self._skip_space(0)
        try:
            while position < len(self.text) or not values:
                value, end = decoder.raw_decode(self.text, position)
                values.append(value)
                position = self._skip_space(end)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
            near = self.text[max(0, error.pos - 20) : error.pos + 20]
            raise problem(self.path, f"{cause}, near {quoted(near)}", error.lineno) from error
        except ValueError as error:
            raise problem(self.path, "a number has too many digits", self._line_at(position)) from error
        except _RepeatedKey as error:
            raise self._repeated(error.args[0]) from error
        except RecursionError as error:
            raise self._over_limit() from error
        if not _within_limits(values):
            raise self._over_limit()
        return values

    def problem(self, place: Place, cause: str) -> InputError:
        """An error that names the line on which the value at `place` begins."""
        lines = (self._line_at(token.start()) for here, token in self._places() if here == place)
        return problem(self.path, cause, next(lines, None))

    def _repeated(self, key: str) -> InputError:
        cause = f"the key {quoted(key)} occurs twice in one object; keep one"
        seen = set()
        for place, token in self._places():
            if place in seen:
                return problem(self.path, cause, self._line_at(token.start()))
            if place[-1] == key:
                seen.add(place)
        return problem(self.path, cause)

    def _over_limit(self) -> InputError:
        for place, token in self._places():
            if len(place) > limits.MAX_DEPTH and token[0] in "[{":
                return problem(self.path, _TOO_DEEP, self._line_at(token.start()))
            if len(token[0]) > limits.MAX_FIELD:
                return problem(self.path, limits.FIELD_TOO_LONG, self._line_at(token.start()))
        return problem(self.path, _TOO_DEEP)

    def _places(self) -> Iterator[tuple[Place, re.Match[str]]]:
        """Each value's place and first token. The parser keeps no positions, so errors look them up here."""
        place: list[int | str] = [-1]
        for token in _TOKEN.finditer(self.text):
            if token[2]:
                place[-1] = json.loads(token[1])
            elif token[0] in "]}":
                place.pop()
            elif token[0] != ",":
                if isinstance(place[-1], int):
                    place[-1] += 1
                yield tuple(place), token
                if token[0] in "[{":
                    place.append(-1)

    def _skip_space(self, position: int) -> int:
        space = _SPACE.match(self.text, position)
        return space.end() if space else position

    def _line_at(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise _RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return result


def _within_limits(values: list[object], depth: int = 0) -> bool:
    for value in values:
        if isinstance(value, str):
            if len(value) > limits.MAX_FIELD:
                return False
        elif isinstance(value, list | dict):
            inner = value if isinstance(value, list) else list(value.values())
            if depth == limits.MAX_DEPTH or not _within_limits(inner, depth + 1):
                return False
    return True
