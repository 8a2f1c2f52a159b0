"""Scores from a server that lists only the likeliest next tokens."""

import heapq
import math
import re
from collections.abc import Callable

from vestige.models.base import Score

Top = list[tuple[str, float]]

_ROUNDING = 1e-6
_WORD = re.compile(r"\s*(?:\w+|[^\w\s]+)|\s+")


def ceiling(top: Top) -> float:
    """No token outside the list is likelier than its last, or than all that the list leaves over."""
    left = 1 - math.fsum(math.exp(value) for _, value in top)
    return min(top[-1][1], math.log(max(left, 0) + _ROUNDING))


def at_most(top: Top, ending: str) -> Score:
    """An upper bound on the ending's first token, and so on the ending. It is exact where that is one listed token."""
    if (exact := dict(top).get(ending)) is not None:
        return Score(exact, (exact,))
    most = max([ceiling(top), *(value for token, value in top if ending.startswith(token) or "\ufffd" in token)])
    return Score(most, (most,), bound=True)


def walk(top_after: Callable[[str], Top], context: str, continuation: str) -> Score:
    """Spell the continuation from listed tokens, by the likeliest way.

    The tokenizer is unknown. Unless a word is listed whole, its true token may be an unlisted one, while the listed
    pieces spell it in a way that the model never would. So an unlisted token is always one of the ways, at its
    ceiling, and if no spelling beats it the result is that bound. A score is thus never too low.
    """
    ways: list[tuple[float, bool, int, tuple[float, ...]]] = [(0.0, False, 0, ())]
    visited = set()
    while True:
        cost, unlisted, done, values = heapq.heappop(ways)
        if unlisted or done == len(continuation):
            return Score(-cost, values, bound=unlisted)
        if done in visited:
            continue
        visited.add(done)
        rest, top = continuation[done:], top_after(context + continuation[:done])
        word = _WORD.findall(rest)[0]
        pieces = [(token, value) for token, value in top if token and rest.startswith(token)]
        whole = [(token, value) for token, value in pieces if len(token) >= len(word)]
        for token, value in whole or pieces:
            heapq.heappush(ways, (cost - value, False, done + len(token), (*values, value)))
        if not whole:
            heapq.heappush(ways, (cost - _hidden_ceiling(top, word), True, done, values))


def _hidden_ceiling(top: Top, word: str) -> float:
    """A listed token that holds part of a character cannot be followed, but may be the right one."""
    if word.isascii():
        return ceiling(top)
    partial = [v for token, v in top if not token or ("\ufffd" in token and word.startswith(token.split("\ufffd")[0]))]
    return max([ceiling(top), *partial])
