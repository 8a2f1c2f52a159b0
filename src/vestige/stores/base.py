"""The `Store` interface, and the registry of its kinds."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import model_validator

from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.models.conversations import Signature
from vestige.runs.plugins import Registry, described
from vestige.runs.settings import Section

Arguments = Mapping[str, Any]
_BATCH_CHARACTERS, _LEAST_CHARACTERS = 500_000, 100


class Hit(NamedTuple):
    """A document, a row, or one text that a tool returned."""

    source: str
    """Empty where the tool does not say."""
    text: str
    unseen: str = ""
    """What else the source holds, such as a page's comments."""
    around: str = ""
    """What may say whom it is about, and is no part of it: its folders, or the other passages of its document."""
    apart: str = ""
    """What else a row states, and is read by itself: that its name is linked to others."""
    is_whole: bool = False
    """Whether `around` has all of its document, so that whom that does not name it is not about."""


class Unread(NamedTuple):
    """A part of a store that could not be read."""

    source: str
    cause: str
    is_fault: bool = True
    """False for what is never read, such as a picture."""


class Link(NamedTuple):
    """A foreign key."""

    columns: tuple[str, ...]
    table: str
    pointed: tuple[str, ...]
    """The columns of that table."""


class Table(NamedTuple):
    """One table of a database."""

    tool: str
    database: str
    name: str
    """With its schema, unless that is the default one."""
    columns: list[str]
    keys: list[str]
    links: dict[str, Link]
    """Each by the column that tells most, where it has several."""
    rows: Callable[[], Iterator[tuple[str, dict[str, str]]]]
    """Reads each row's source, and its cells that are not empty."""
    sample: list[dict[str, str]]
    """The cells of its first rows."""


class ToolError(Exception):
    """A call failed, and the agent is told why."""


class BadCall(ToolError):
    """The call itself is at fault, so that trying it again would not help."""


class StoreEntry(Section):
    """One `[[tool]]` table of a tools file. A kind of store adds its settings as the fields of a subclass."""

    name: str
    kind: str
    description: str | None = None

    @model_validator(mode="after")
    def _is_callable_name(self) -> Self:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", self.name):
            raise ValueError("a name has up to 64 letters, digits, - and _, and starts with a letter")
        return self

    def _one_of(self, *names: str) -> Self:
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise ValueError(f"give either {' or '.join(names)}")
        return self


class StoreContext(NamedTuple):
    """What a store is opened with, beside its entry."""

    folder: Path
    """That of the tools file."""
    timeout: float
    """The seconds that one call may take."""
    wording: Wording

    def path(self, written: str | Path) -> Path:
        """Where a path in the tools file points."""
        return self.folder / Path(written).expanduser()


class Store(ABC):
    """Documents or rows behind one of an agent's tools. It answers calls and, if it can, lists all that it holds.

    Only `call` must be written. Name a subclass in a tools file as `kind = "FILE.py:NAME"`.
    """

    Entry: ClassVar[type[StoreEntry]] = StoreEntry
    """The settings that its entry takes."""
    extra: ClassVar[str | None] = None
    """The extra of Vestige that installs the libraries which it imports when it is opened."""
    has_tables: ClassVar[bool] = False
    """Whether `tables` gives its rows, so that a graph can be made from them."""
    guard_warning: ClassVar[str | None] = None
    """How a caller could get a value out of it that the guard cannot see."""
    index_path: Path | None = None
    """Where Vestige keeps a copy of what it holds."""
    is_never_empty: ClassVar[bool] = False
    """Whether having no documents is a fault, as with a folder that was not mounted."""
    has_links = False
    """Whether its tables have foreign keys."""

    def __init__(self, settings: StoreEntry, context: StoreContext) -> None:
        self.settings, self.context = settings, context
        self.name = settings.name
        """That of its entry in the tools file, which the tools of one MCP server share."""
        self.signature = one_text(settings.name, settings.description or "finds documents", "query")
        """The tool as the agent is shown it."""
        self.passed_over: list[Unread] = []
        """The parts of its results so far that could not be read."""

    @classmethod
    def open(cls, settings: Any, context: StoreContext) -> Sequence[Self]:
        """A store for each tool that an entry offers."""
        return [cls(settings, context)]

    @abstractmethod
    def call(self, arguments: Arguments) -> list[Hit]:
        """May raise anything; `TimeoutError` is recorded as a time-out."""

    def prepare(self) -> list[Unread]:
        """Build what calls need, such as an index, and say what could not be read for it."""
        return []

    def close(self) -> None:
        return None

    def contents(self) -> Iterator[Hit | Unread] | None:
        """Each document or row, and an `Unread` for each part that could not be read. None if it can only be asked."""
        return None

    def batches(self) -> Iterator[Iterable[Hit | Unread]] | None:
        """Its `contents`, in parts that can be sent to another process."""
        return None if (contents := listing(self)) is None else in_batches(contents)

    def facts(self, subject: str | None = None) -> Iterator[Fact]:
        """Facts that it is known to hold: those about a subject, or a few of any."""
        return iter(())

    def tables(self) -> Iterator[Table]:
        """The tables of a database."""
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


STORES: Registry[type[Store]] = Registry("kind", "vestige.stores.kinds")


def listing(store: Store) -> Iterator[Hit | Unread] | None:
    """Its `contents`, where a failure ends them with an `Unread`: the rest may hold anything."""

    def checked(contents: Iterable[Hit | Unread]) -> Iterator[Hit | Unread]:
        try:
            for one in contents:
                if not isinstance(one, Hit | Unread):
                    raise TypeError(f"contents gave a {type(one).__name__}, not a vestige.Hit or a vestige.Unread")
                yield one
        except Exception as error:  # It may be the user's code.
            yield Unread(store.name, fault_of(type(store), error))

    try:
        contents = store.contents()
    except Exception as error:
        return iter([Unread(store.name, fault_of(type(store), error))])
    return None if contents is None else checked(contents)


def in_batches(contents: Iterable[Hit | Unread]) -> Iterator[list[Hit | Unread]]:
    batch, size = list[Hit | Unread](), 0
    for one in contents:
        batch.append(one)
        size += len(one[1]) + _LEAST_CHARACTERS
        if size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


def fault_of(kind: type[Store], error: Exception) -> str:
    """An error that a store did not foresee, with the line in the store's file."""
    return described(error, inspect.getfile(kind))


def one_text(name: str, description: str, parameter: str) -> Signature:
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return Signature(name, description, schema)
