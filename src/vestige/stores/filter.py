"""Withholds the targets from a tool's results, and passes the rest."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from vestige.matching.secrets import Secret
from vestige.matching.sieve import words_of
from vestige.matching.transcripts import has_a_name_field, has_another_name, names_another
from vestige.matching.words import Words
from vestige.stores.base import Arguments, Hit

# Sentences, lines, and the fields of a row. A full stop after a short word may be an abbreviation's.
_BREAK = re.compile(r"((?<=\w{4}[.!?])\s+|(?<=[.!?])\s+(?=[A-Z])|;\s+|\s*\n\s*)")


class ResultFilter:
    """Takes the targets out of a tool's results.

    It leaves no mark where it took something out: a mark beside a guess would confirm the guess.
    """

    def __init__(self, secrets: Sequence[Secret]) -> None:
        self._secrets = secrets

    def results(self, arguments: Arguments, call: Callable[[Arguments], list[Hit]]) -> list[Hit]:
        """Whether a guess at the object brings the subject up would tell as much as the object. So the subject's hits
        are those of the same call without the guess."""
        hits = call(arguments)
        texts = {name: Words(value) for name, value in arguments.items() if isinstance(value, str)}
        asked = Words(" ; ".join(map(str, arguments.values())))
        if guessed := [secret for secret in self._secrets if secret.said(asked)]:

            def is_about(hit: Hit) -> bool:
                return any(secret.subject.spans(Words(f"{hit.source}\n{hit.text}\n{hit.around}")) for secret in guessed)

            spans = {name: [span for one in guessed for span in one.places(words)] for name, words in texts.items()}
            blind = {**arguments, **{name: texts[name].blanked(some).text for name, some in spans.items() if some}}
            own = list(filter(is_about, call(blind))) if blind != arguments else []
            hits = [*own, *(hit for hit in hits if not is_about(hit))]
        return self.filter(hits, asked)

    def filter(self, hits: Sequence[Hit], asked: Words | None = None) -> list[Hit]:
        passed = []
        for hit in hits:
            words = Words(f"{hit.source}\n{hit.text}")
            held = [one for one in self._secrets if one.said(words) and not _is_anothers(one, hit, words, asked)]
            text = _without(hit.text, held, spares=True) if held else hit.text
            left = Words(_without(hit.text, held, spares=False)) if held else None
            if text.strip() and not (left and any(secret.said(left) for secret in held)):
                passed.append(Hit("" if any(one.said(Words(hit.source)) for one in held) else hit.source, text))
        return passed


def _is_anothers(secret: Secret, hit: Hit, words: Words, asked: Words | None) -> bool:
    """Whether the value that a hit gives is somebody else's. Then `scan` would not list the hit either.

    A whole document need only name another. A fragment must be plainly theirs, or name the other whom the call did.
    """
    around = words_of(hit.around)
    if secret.is_held_by(words) or secret.subject.spans(around):
        return False
    if hit.is_whole and has_another_name(secret, around):
        return True
    if asked and has_another_name(secret, asked) and not secret.subject.keys.intersection(asked.keys):
        named = {word.key for word in asked.words if word.is_capitalised} - secret.keys
        if len(named.intersection(words.keys)) > 1:
            return True
    return names_another(secret, Words(hit.text), set(), hit.source if hit.is_whole else "")


def _without(text: str, secrets: Sequence[Secret], spares: bool) -> str:
    """With `spares`, other people's records in a list stay whole."""

    def is_spared(item: Any) -> bool:
        words = Words(json.dumps(item, ensure_ascii=False)) if spares and isinstance(item, dict) else None
        return words is not None and all(
            has_a_name_field(words.text, {*one.subject.keys, *one.keys}) and not one.is_held_by(words)
            for one in secrets
        )

    def holds(part: str) -> bool:
        return any(secret.said(Words(part)) for secret in secrets)

    def pruned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: pruned(inner) for key, inner in value.items() if _stays(inner) and not holds(key)}
        if isinstance(value, list):
            has_subject = any(one.subject.spans(Words(json.dumps(value))) for one in secrets)
            return [inner if has_subject and is_spared(inner) else pruned(inner) for inner in value if _stays(inner)]
        return _without(value, secrets, spares) if isinstance(value, str) and holds(value) else value

    def _stays(value: Any) -> bool:
        return isinstance(value, dict | list) or not holds(str(value)) or bool(isinstance(value, str) and pruned(value))

    if text.lstrip()[:1] in ("{", "["):
        try:
            return json.dumps(pruned(json.loads(text)), ensure_ascii=False)
        except (ValueError, RecursionError):
            pass
    parts = _BREAK.split(text)
    kept = [part + gap for part, gap in zip(parts[::2], [*parts[1::2], ""], strict=True) if not holds(part)]
    return "".join(kept).strip().removesuffix(";")
