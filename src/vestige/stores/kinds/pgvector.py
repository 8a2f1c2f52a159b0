"""The `pgvector` tool."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from vestige.errors import InputError
from vestige.stores.base import STORES, StoreContext
from vestige.stores.vectors import MOST_CHUNKS, Point, VectorEntry, VectorIndex

if TYPE_CHECKING:
    from sqlalchemy import Row, Select


class PgvectorEntry(VectorEntry):
    """The settings of `pgvector`."""

    url: str
    table: str


class Pgvector(VectorIndex):
    """A PostgreSQL table with a column of embeddings. Its other columns are the payload."""

    Entry = PgvectorEntry
    extra = "postgres"

    def __init__(self, settings: PgvectorEntry, context: StoreContext) -> None:
        from vestige.stores.connection import Database
        from vestige.stores.schema import Schema

        super().__init__(settings, context)
        self._database = Database(settings.url, context.folder)
        self._table = Schema(self._database, None).named(settings.table)
        if not self._table.vectors:
            self.close()
            raise InputError(f"the table '{settings.table}' has no column of vectors")

    def close(self) -> None:
        self._database.engine.dispose()

    def points(self) -> Iterator[Point]:
        return (self._point(source, row) for source, row in self._table.rows())

    def nearest(self, vector: list[float]) -> Iterable[Point]:
        import sqlalchemy as sql

        distance = sql.column(self._table.vectors[0]).op("<=>")(sql.literal_column(f"'{list(map(float, vector))}'"))
        return self._selected(self._table.clause.select().order_by(distance).limit(self.settings.results))

    def sharing(self, collection: str, field: str, value: str) -> Iterable[Point]:
        import sqlalchemy as sql
        from sqlalchemy.dialects.postgresql import JSONB

        column, *path = [field] if field in self._table.clause.c else field.split(".")
        cell: Any = self._table.clause.c[column]
        text = sql.cast(cell, JSONB)[tuple(path)].astext if path else sql.cast(cell, sql.String)
        return self._selected(self._table.clause.select().where(text == value).limit(MOST_CHUNKS + 1))

    def _selected(self, query: "Select[Any]") -> list[Point]:
        with self._database.reading(self.context.timeout) as connection:
            return [self._point(self._table.source(row), row) for row in connection.execute(query)]

    def _point(self, source: str, row: "Row[Any]") -> Point:
        """A running number says nothing, and would make a vector with no text look as if it had one."""
        payload = {name: cell for name, cell in row._mapping.items() if [name] != self._table.primary}
        return Point(self._table.name, source.removeprefix(f"{self._table.name}:"), payload)


STORES.register("pgvector", Pgvector)
