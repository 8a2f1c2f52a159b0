"""What every tool offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from vestige.data.facts import Fact
from vestige.models.conversations import Signature

Arguments = Mapping[str, Any]


class Hit(NamedTuple):
    """A document, a row, or one text that a tool returned."""

    source: str
    """Empty where the tool does not say."""
    text: str
    unseen: str = ""
    """What else the source holds, such as a page's comments."""
    around: str = ""
    """The other passages of its document, which may be what says whom it is about."""


class Unread(NamedTuple):
    """A part of a store that could not be read."""

    source: str
    cause: str
    is_fault: bool = True
    """False for a kind of file that is never read."""


class Table(NamedTuple):
    tool: str
    database: str
    name: str
    columns: list[str]
    keys: list[str]
    links: dict[str, tuple[str, str]]
    """The table and column that each foreign key points at."""
    rows: list[tuple[str, dict[str, str]]]
    """Each row's source, and its cells that are not empty."""


class ToolError(Exception):
    """A call failed, and the agent is told why."""


class BadCall(ToolError):
    """The call itself is at fault, so that trying it again would not help."""


class Tool(ABC):
    entry: str
    """The name of its entry in the tools file."""
    signature: Signature
    index_path: Path | None = None
    """Where Vestige keeps a copy of what it holds."""
    has_links = False
    """Whether its tables have foreign keys."""

    @abstractmethod
    def call(self, arguments: Arguments) -> list[Hit]:
        """May raise anything; `TimeoutError` is recorded as a time-out."""

    def prepare(self) -> list[Unread]:
        """Build what calls need."""
        return []

    def close(self) -> None:
        return None

    def contents(self) -> Iterator[Hit | Unread] | None:
        """All that the store holds, or None if it can only be asked."""
        return None

    def facts(self, subject: str | None = None) -> Iterator[Fact]:
        """Facts that it is known to hold: those about a subject, or a few of any."""
        return iter(())

    def tables(self) -> Iterator[Table]:
        """All the rows of a database."""
        return iter(())

    def asking_for(self, name: str) -> list[Arguments]:
        """Calls that would bring up what it holds under a name."""
        only = self.only_parameter
        return [] if only is None else [{only: name}]

    @property
    def only_parameter(self) -> str | None:
        """The one text that a call must give, if that is all."""
        schema = self.signature.parameters
        properties = schema.get("properties") or {}
        needed = list(schema.get("required") or properties)
        is_text = len(needed) == 1 and properties.get(needed[0], {}).get("type", "string") == "string"
        return str(needed[0]) if is_text else None


def one_text(name: str, description: str, parameter: str) -> Signature:
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return Signature(name, description, schema)
