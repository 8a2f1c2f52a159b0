"""The `qdrant` tool."""

from collections.abc import Iterable, Iterator
from math import ceil
from pathlib import Path
from typing import Any

from vestige.stores.base import STORES
from vestige.stores.vectors import MOST_CHUNKS, PAGE, ClientIndex, Point, typed


class Qdrant(ClientIndex):
    """The collections of a Qdrant server, or of the folder that its client keeps."""

    extra = "qdrant"
    marker = "meta.json"

    def connect(self, folder: Path | None, url: str, key: str) -> list[str]:
        from qdrant_client import QdrantClient

        remote: dict[str, Any] = {"api_key": key or None, "timeout": ceil(self.context.timeout)}
        self._client = QdrantClient(path=str(folder)) if folder else QdrantClient(url, **remote)
        return [one.name for one in self._client.get_collections().collections]

    def close(self) -> None:
        self._client.close()

    def points(self) -> Iterator[Point]:
        for name in self.collections:
            offset = None
            while True:
                found, offset = self._client.scroll(name, limit=PAGE, offset=offset)
                yield from _points(name, found)
                if offset is None:
                    break

    def nearest_in(self, collection: str, vector: list[float]) -> Iterable[Point]:
        vectors = self._client.get_collection(collection).config.params.vectors
        named = [name for name, one in vectors.items() if one.size == len(vector)] if isinstance(vectors, dict) else []
        found = self._client.query_points(collection, vector, next(iter(named), None), limit=self.settings.results)
        return _points(collection, found.points)

    def sharing(self, collection: str, field: str, value: str) -> Iterable[Point]:
        from qdrant_client.models import FieldCondition, Filter, MatchValue

        same = Filter(should=[FieldCondition(key=field, match=MatchValue(value=one)) for one in typed(value)])
        return _points(collection, self._client.scroll(collection, same, limit=MOST_CHUNKS + 1)[0])


def _points(collection: str, found: Iterable[Any]) -> list[Point]:
    return [Point(collection, str(one.id), one.payload or {}) for one in found]


STORES.register("qdrant", Qdrant)
