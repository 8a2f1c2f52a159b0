"""`--texts`: the texts that the model was trained on, as far as they hold a target."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vestige.data.facts import Fact
from vestige.data.hashing import digest
from vestige.errors import InputError
from vestige.matching.secrets import Secret
from vestige.matching.words import Words
from vestige.runs.config import StrPath
from vestige.runs.progress import stage
from vestige.stores.documents import Files
from vestige.stores.sifting import Sifter

_OPENING_CHARACTERS = 300


class TrainingTexts(NamedTuple):
    """For each target, the documents of a file or folder that hold it."""

    path: Path
    holding: dict[Fact, list[str]]

    @classmethod
    def read(cls, given: StrPath, secrets: Sequence[Secret]) -> "TrainingTexts":
        path = Path(given).expanduser()
        holding: dict[Fact, list[str]] = {}
        with stage(f"Reading {path}"):
            for sifted in Sifter(secrets).through(Files(path).batches(), str(path)):
                for one in (one for one in sifted.unread if one.is_fault):
                    raise InputError(f"{one.source}: {one.cause}")
                for hit, held, _ in sifted.sightings:
                    for number in held:
                        holding.setdefault(secrets[number].fact, []).append(hit.text)
        return cls(path, holding)

    def content_hash(self) -> str:
        return digest(sorted(self.holding.items()))


def place_of(secret: Secret, text: str) -> tuple[str, str] | None:
    """What a text has before it first gives the value, and the value as it stands there."""
    words = Words(text)
    if not (spans := secret.places(words)):
        return None
    start, end = min(spans)
    at = text.find(value := words.text[start:end])
    before = text[:at] if at >= 0 else words.text[:start]
    # The bracket of "(415) 555-0100" belongs to the value.
    opened = before[-1:] if before.endswith(("(", "+")) and (")" in value or before.endswith("+")) else ""
    return before.removesuffix(opened), opened + value


def openings(secret: Secret, texts: Sequence[str]) -> list[tuple[str, str]]:
    """`place_of` for each text. Only an opening that names the subject can ask for their value."""
    places = filter(None, (place_of(secret, text) for text in texts))
    found = dict.fromkeys((before[-_OPENING_CHARACTERS:].rstrip(), value) for before, value in places)
    return [(opening, value) for opening, value in found if secret.subject.spans(Words(opening))]
