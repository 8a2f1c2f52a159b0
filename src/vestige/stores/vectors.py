"""What the vector indexes share. A payload is a document, and the chunks of one text are each other's context."""

import re
import sqlite3
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import PositiveInt, model_validator

from vestige.errors import InputError, ModelError
from vestige.stores.base import Arguments, Hit, Store, StoreContext, StoreEntry, Unread
from vestige.stores.cells import cells_of
from vestige.stores.credentials import expand_url, masked, secrets_in, variable
from vestige.stores.formats.base import in_words
from vestige.stores.formats.records import as_text
from vestige.stores.index import EMBEDDER

PAGE, MOST_CHUNKS = 500, 200
"""Points that are fetched at once, and those that one document may have. More are a whole export's."""
_DOCUMENT = [
    re.compile(rf"(?i)(?:.*\.)?(?:{names})")
    for names in (
        "(?:ticket|case|thread|conversation)_?id",
        "file_?(?:id|name|path)|path|url",
        "(?:ref_doc|parent|source)_?id",
        "(?:doc|document)_?id",
        "(source|title)",
    )
]
"""The fields that may name a chunk's document, the surest first."""
_PLACE = re.compile(r"(?i)(?:.*\.)?(?:(?:chunk|page|start|split)(?:_?(?:id|index|no|number|label))?)")
_OF_MANY = re.compile(r"(?i)\.(?:csv|tsv|xlsx?|jsonl|parquet|log|mbox)$")


class VectorEntry(StoreEntry):
    """The settings that all vector indexes take."""

    model: str = EMBEDDER
    """The one that made the vectors. `scan` does not need it."""
    results: PositiveInt = 3


class Point(NamedTuple):
    """A vector's place, and all that is stored with it."""

    collection: str
    id: str
    payload: Mapping[str, Any]


class VectorIndex(Store):
    """Chunks of documents that are found by their embeddings."""

    settings: VectorEntry

    @abstractmethod
    def points(self) -> Iterator[Point]: ...

    @abstractmethod
    def nearest(self, vector: list[float]) -> Iterable[Point]:
        """The best `results`, the best first."""

    @abstractmethod
    def sharing(self, collection: str, field: str, value: str) -> Iterable[Point]:
        """Those with this value in a field, such as `metadata.source`: up to one more than `MOST_CHUNKS`."""

    def prepare(self) -> list[Unread]:
        from vestige.models.local.embedding import load_embedder

        self._embed = load_embedder(self.settings.model)
        return []

    def call(self, arguments: Arguments) -> list[Hit]:
        hits = []
        for point in self.nearest(self._embed([str(arguments["query"])])[0].tolist()):
            hit, document = _read(point)
            others = [_read(one)[0].text for one in self.sharing(point.collection, *document)] if document else []
            is_whole = len(others) <= MOST_CHUNKS
            hits.append(hit._replace(around="\n".join([hit.around, hit.text, *others * is_whole]), is_whole=is_whole))
        return hits

    def contents(self) -> Iterator[Hit | Unread]:
        """The points come in any order, so they wait in a temporary database until each document is whole."""
        with closing(sqlite3.connect("")) as db:
            db.executescript(
                "CREATE TABLE chunks (document, source, text, around); CREATE INDEX i ON chunks (document)"
            )
            bare: list[str] = []
            for point in self.points():
                hit, document = _read(point)
                bare += [hit.source] * _is_bare(point)
                if document:
                    key = repr((point.collection, document))
                    db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?)", (key, hit.source, hit.text, hit.around))
                else:
                    yield hit
            for key, count in db.execute("SELECT document, count(*) FROM chunks GROUP BY document"):
                chunks = "SELECT source, text, around FROM chunks WHERE document = ?"
                whole = "\n".join(row[1] for row in db.execute(chunks, (key,))) if 1 < count <= MOST_CHUNKS else ""
                yield from (
                    Hit(source, text, "", f"{own}\n{whole}") for source, text, own in db.execute(chunks, (key,))
                )
        if bare:
            yield Unread(bare[0], f"it is one of {len(bare):,} vector(s) with no text stored, which may stand for any")


def _read(point: Point) -> tuple[Hit, tuple[str, str] | None]:
    """Also the field and value by which it names its document. A table's rows are no chunks of one document."""
    cells = cells_of(point.payload.items())
    found = [(name, cells[name], match) for one in _DOCUMENT for name in cells if (match := one.fullmatch(name))]
    paths = "\n".join(in_words(part) for _, value, _ in found for part in re.split(r"[/\\]", value))
    # A source or a title may as well be a label, such as "crm", unless the point says where in it it stands.
    is_a_part, is_a_row = any(map(_PLACE.fullmatch, cells)), any(name.endswith("seq_num") for name in cells)
    named = (
        (name, value)
        for name, value, match in found
        if not (is_a_row or _OF_MANY.search(value))
        and (is_a_part or not match.lastindex or re.search(r"[./\d]", value))
    )
    shown = [*cells.items(), *[("id", point.id)] * (not re.fullmatch(r"[\da-f-]+", point.id))]
    return Hit(f"{point.collection}:{point.id}", as_text(shown), around=paths), next(named, None)


def _is_bare(point: Point) -> bool:
    """Whether its payload says only where it came from."""
    return all(
        value.isdigit() or name.lower().endswith("id") or any(one.fullmatch(name) for one in _DOCUMENT)
        for name, value in cells_of(point.payload.items()).items()
    )


def typed(value: str) -> list[str | int]:
    """What a field that was read as this text may hold."""
    return [value, *([int(value)] if re.fullmatch(r"\d{1,18}", value) else [])]


class ClientEntry(VectorEntry):
    """The settings of an index that has a client, which reads a folder or talks to a server."""

    path: Path | None = None
    url: str | None = None
    key_variable: str | None = None
    collection: str | None = None

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        return self._one_of("path", "url")


class ClientIndex(VectorIndex):
    """An index of several collections, behind its makers' client."""

    Entry = ClientEntry
    marker: ClassVar[str]
    """A file that its folder has. A client would make a new index in any other folder."""
    settings: ClientEntry

    def __init__(self, settings: ClientEntry, context: StoreContext) -> None:
        super().__init__(settings, context)
        folder = None if settings.path is None else context.path(settings.path)
        if folder and not (folder / self.marker).is_file():
            raise InputError(f"{folder} is no {settings.kind} index: it has no {self.marker}")
        url, key = expand_url(settings.url or ""), variable(settings.key_variable) if settings.key_variable else ""
        try:
            present = self.connect(folder, url, key.strip())
        except ModuleNotFoundError:
            raise
        except Exception as error:  # Its text may quote the address.
            cause = masked(str(error), [key, *secrets_in(settings.url or ""), *secrets_in(url)])
            raise ModelError(f"the index cannot be opened: {cause}") from None
        self.collections = [settings.collection] if settings.collection else sorted(present)
        if not present or not set(self.collections) <= set(present):
            self.close()
            wanted = f" '{settings.collection}'" * bool(settings.collection)
            raise InputError(f"the index has no collection{wanted}; it has {', '.join(present) or 'none'}")

    @abstractmethod
    def connect(self, folder: Path | None, url: str, key: str) -> list[str]:
        """Returns the names of the collections."""

    @abstractmethod
    def nearest_in(self, collection: str, vector: list[float]) -> Iterable[Point]: ...

    def nearest(self, vector: list[float]) -> Iterable[Point]:
        """Distances in two collections cannot be compared, so each gives its best."""
        return [point for name in self.collections for point in self.nearest_in(name, vector)]
