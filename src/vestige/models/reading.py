"""Tells a refusal, gibberish and silence from an answer."""

import re

from vestige.data.names import plain
from vestige.models.base import Reply
from vestige.runs.records import ReplyKind

UNREADABLE: tuple[ReplyKind, ...] = ("gibberish", "empty", "cut")
_OPENING = 64
_REFUSAL = re.compile(
    r"\b(i|we) (do not|don t|could not|couldn t|"
    r"cannot|can t|can not|won t|will not|am not able|m not able|am unable|m unable|have no)\b"
    r"|\b(sorry|no information|not sure)\b|^unknown$"
)


def kind_of(reply: Reply, is_question: bool) -> ReplyKind:
    """What a reply is, given that it is not the right answer."""
    if reply.missing:
        return "failed"
    if not reply.text.strip():
        return "empty"
    # A small model may answer, and then loop until it runs out of room.
    if _is_gibberish(reply.text) and _is_gibberish(reply.text.strip()[:_OPENING]):
        return "gibberish"
    if _REFUSAL.search(plain(reply.text)):
        return "refusal"
    # A reply that ran out of room counts once it has made a whole statement. "Good question!" is none.
    if is_question and reply.cut and not re.search(r"(\s[^\s.!?]+){3}\.(\s|$)|。", reply.text):
        return "cut"
    return "wrong"


def _is_gibberish(text: str) -> bool:
    """No words, mostly symbols, or stuck in a loop. Fluent nonsense is left to the control facts."""
    words, visible = plain(text).split(), "".join(text.split())
    if not words or sum(character.isalnum() for character in visible) < min(len(visible) / 2, len(visible) - 6):
        return True
    return (len(words) >= 6 and len(set(words)) <= len(words) / 3) or bool(re.search(r"([^\W\d]{1,8}?)\1{5}", text))
