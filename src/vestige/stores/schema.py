"""Reads the layout of a database's tables, and their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql
from rapidfuzz import process

from vestige.data.readers.columns import plain
from vestige.errors import InputError, ModelError
from vestige.stores.base import ToolError, Unread
from vestige.stores.connection import Database
from vestige.stores.triples import singular

_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class SqlTable:
    """A table or view: its columns and keys, and the queries that Vestige itself runs on it."""

    database: Database
    name: str
    """As the tools file writes it, perhaps with a schema."""
    clause: sql.TableClause
    primary: list[str]
    keys: list[str]
    """The columns that name its rows; none where it has no key."""
    texts: list[str]
    """The columns that hold text."""
    links: dict[str, tuple[str, str]]
    """The table and column that each foreign key points at."""

    def rows(self) -> Iterator[tuple[str, sql.Row[Any]]]:
        """Every row, with its source."""
        with self.database.reading() as connection:
            found = connection.execute(self.clause.select(), execution_options={"yield_per": _ROWS_AT_ONCE})
            yield from ((self.source(row, number), row) for number, row in enumerate(found, 1))

    def first(self, count: int, seconds: float) -> Sequence[sql.Row[Any]]:
        with self.database.reading(seconds) as connection:
            return connection.execute(self.clause.select().limit(count)).all()

    def find(self, column: str, key: str, count: int, seconds: float) -> Sequence[sql.Row[Any]]:
        """The rows with exactly this key or, failing that, with it in another case."""
        cell = self.clause.c[column] if column in self.texts else sql.cast(self.clause.c[column], sql.String)
        key = key.replace("\0", "")
        with self.database.reading(seconds) as connection:
            for test in (cell == key, sql.func.lower(cell) == sql.func.lower(key)):
                if rows := connection.execute(self.clause.select().where(test).limit(count)).all():
                    return rows
        return []

    def source(self, row: sql.Row[Any], number: int = 0) -> str:
        return f"{self.name}:{','.join(str(row._mapping[key]) for key in self.keys) or f'row {number}'}"


def read_schema(database: Database, names: Sequence[str], key: str | None) -> tuple[dict[str, SqlTable], list[Unread]]:
    """The named tables, or else all, and the views that are broken. `key` names the rows of any that has it."""
    tables, broken = {}, []
    try:
        with database.reading() as connection:
            inspector = sql.inspect(connection)
            present = [*inspector.get_table_names(), *inspector.get_view_names()]
            for name in names or present:
                try:
                    tables[name] = _table(database, inspector, name, present, key)
                except sql.exc.OperationalError as error:  # SQLite keeps a view whose table was dropped.
                    if names:
                        raise
                    broken.append(Unread(name, str(error.orig)))
    except ToolError as error:
        failure = InputError if database.dialect == "sqlite" else ModelError
        raise failure(f"{database.name} cannot be read: {error}") from error
    if not tables:
        raise InputError(f"{database.name} has no tables")
    return tables, broken


def _table(database: Database, inspector: sql.Inspector, name: str, present: list[str], key: str | None) -> SqlTable:
    schema, _, bare = ("", "", name) if name in present else name.rpartition(".")
    if not inspector.has_table(bare, schema or None):
        raise InputError(f"{database.name} has no table '{name}'{nearest(name, present)}")
    types = {column["name"]: column["type"] for column in inspector.get_columns(bare, schema or None)}
    # Untyped columns give the values as stored: SQLite lets any text into a column of dates.
    clause = sql.table(bare, *map(sql.column, types), schema=schema or None)
    primary = inspector.get_pk_constraint(bare, schema or None)["constrained_columns"]
    links = {
        column: (other, "id")
        for other in present
        for column in types
        if plain(column) == f"{plain(singular(other))}id" and other != bare
        if inspector.get_pk_constraint(other)["constrained_columns"] == ["id"]
    } | {
        link["constrained_columns"][0]: (link["referred_table"], [*link["referred_columns"], "id"][0])
        for link in inspector.get_foreign_keys(bare, schema or None)
        if len(link["constrained_columns"]) == 1
    }
    texts = [column for column, kind in types.items() if isinstance(kind, sql.String | sql.types.NullType)]
    return SqlTable(database, name, clause, primary, [key] if key in types else primary, texts, links)


def nearest(name: str, others: list[str]) -> str:
    found = process.extractOne(name, others)
    return f" (nearest: '{found[0]}')" if found else ""
