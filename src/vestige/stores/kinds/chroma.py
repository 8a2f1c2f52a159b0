"""The `chroma` tool."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vestige.stores.base import STORES
from vestige.stores.vectors import MOST_CHUNKS, PAGE, ClientIndex, Point, typed


class Chroma(ClientIndex):
    """The collections of a Chroma server, or of the folder that its client keeps."""

    extra = "chroma"
    marker = "chroma.sqlite3"

    def connect(self, folder: Path | None, url: str, key: str) -> list[str]:
        import chromadb
        from chromadb.config import Settings

        quiet, headers = Settings(anonymized_telemetry=False), {"X-Chroma-Token": key} if key else None
        self._client: Any = (
            chromadb.PersistentClient(folder, quiet)
            if folder
            else chromadb.HttpClient(url, headers=headers, settings=quiet)
        )
        return [one.name for one in self._client.list_collections()]

    def close(self) -> None:
        self._client.close()

    def points(self) -> Iterator[Point]:
        for name in self.collections:
            for offset in range(0, self._open(name).count(), PAGE):
                yield from _points(name, self._open(name).get(limit=PAGE, offset=offset))

    def nearest_in(self, collection: str, vector: list[float]) -> Iterable[Point]:
        found = self._open(collection).query([vector], n_results=self.settings.results)
        return _points(collection, {part: found[part][0] for part in ("ids", "documents", "metadatas")})

    def sharing(self, collection: str, field: str, value: str) -> Iterable[Point]:
        found = (self._open(collection).get(where={field: one}, limit=MOST_CHUNKS + 1) for one in typed(value))
        return [point for some in found for point in _points(collection, some)]

    def _open(self, name: str) -> Any:
        return self._client.get_collection(name, embedding_function=None)


def _points(collection: str, found: Any) -> list[Point]:
    rows = zip(found["ids"], found["documents"], found["metadatas"], strict=True)
    return [
        Point(collection, id, {**(more or {}), "text": [text, (more or {}).get("text")]}) for id, text, more in rows
    ]


STORES.register("chroma", Chroma)
