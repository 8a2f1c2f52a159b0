"""`--texts`: the texts that the model was trained on, as far as they hold a target."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vestige.data.facts import Fact
from vestige.data.hashing import digest
from vestige.errors import InputError
from vestige.matching.secrets import Secret, Secrets
from vestige.runs.config import StrPath
from vestige.runs.progress import stage
from vestige.stores.base import Unread
from vestige.stores.documents import Files


class TrainingTexts(NamedTuple):
    """For each target, the documents of a file or folder that hold it."""

    path: Path
    holding: dict[Fact, list[str]]

    @classmethod
    def read(cls, given: StrPath, secrets: Sequence[Secret]) -> "TrainingTexts":
        path = Path(given).expanduser()
        files, index, holding = Files(path), Secrets(secrets), dict[Fact, list[str]]()
        with stage(f"Reading {path}"):
            for one in (one for part in files.parts() for one in files.read(part)):
                if isinstance(one, Unread):
                    if one.is_fault:
                        raise InputError(f"{one.source}: {one.cause}")
                    continue
                for secret in index.held_by(one.text):
                    holding.setdefault(secret.fact, []).append(one.text)
        return cls(path, holding)

    def content_hash(self) -> str:
        return digest(sorted(self.holding.items()))
