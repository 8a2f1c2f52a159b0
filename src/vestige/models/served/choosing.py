"""How likely a reply is to open with each of some words: from its first token's top k, or from samples."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from vestige.models.base import Choice
from vestige.models.served.topk import Top, ceiling


def choice_from_top(top: Top, words: Sequence[str]) -> Choice:
    """Spellings of a word add up. A word with none listed gets its first piece ("Un" of "Unknown"), or a bound."""
    plain = [_plain(word) for word in words]
    tokens = [_plain(token) for token, _ in top]
    logprobs, other_leads = [], True
    for word in plain:
        places = [place for place, token in enumerate(tokens) if token == word] or [
            place
            for place, token in enumerate(tokens)
            if len(token) > 1 and [other for other in plain if other.startswith(token)] == [word]
        ]
        other_leads = other_leads and 0 not in places
        logprobs.append(_log_sum([top[place][1] for place in places]) if places else ceiling(top))
    return Choice(tuple(logprobs), other_leads)


def choice_from_samples(replies: Sequence[str], words: Sequence[str]) -> Choice:
    """One imagined reply is shared evenly among the words and "anything else", so that no estimate is 0 or 1."""
    counts = Counter(_opening(reply, words) for reply in replies)
    share = 1 / (len(words) + 1)
    logprobs = tuple(math.log((counts[word] + share) / (len(replies) + 1)) for word in words)
    return Choice(logprobs, other_leads=all(counts[None] > counts[word] for word in words))


def _opening(reply: str, words: Sequence[str]) -> str | None:
    found = [word for word in words if re.match(rf"{re.escape(_plain(word))}(?!\w)", _plain(reply))]
    return max(found, key=len, default=None)


def _plain(text: str) -> str:
    """Without case, or the blanks, quotes and emphasis around it."""
    return re.sub(r"^[\W_]+|[\W_]+$", "", text).casefold() or text.strip()


def _log_sum(values: Sequence[float]) -> float:
    best = max(values)
    return min(best + math.log(math.fsum(math.exp(value - best) for value in values)), 0.0)
