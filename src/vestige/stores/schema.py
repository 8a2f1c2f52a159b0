"""Reads the layout of a database's tables, and their rows."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql
from rapidfuzz import process

from vestige.errors import InputError, ModelError
from vestige.stores.base import Link, ToolError, Unread
from vestige.stores.connection import Database
from vestige.stores.links import Layout, undeclared_links

_ROWS_AT_ONCE = 2000
_VECTORS = ("VECTOR", "HALFVEC", "SPARSEVEC")


@dataclass(frozen=True)
class SqlTable:
    """A table or view: its columns and keys, and the queries that Vestige itself runs on it."""

    database: Database
    name: str
    """With its schema, unless that is the default one."""
    clause: sql.TableClause
    """Without its vectors."""
    primary: list[str]
    keys: list[str]
    """The columns that name its rows; none where it has no key."""
    texts: list[str]
    """The columns that hold text."""
    links: dict[str, Link]
    vectors: list[str]
    """The columns that hold embeddings."""

    def rows(self) -> Iterator[tuple[str, sql.Row[Any]]]:
        """Every row, with its source."""
        with self.database.reading() as connection:
            found = connection.execute(self.clause.select(), execution_options={"yield_per": _ROWS_AT_ONCE})
            places = list(map(self.clause.c.keys().index, self.keys))
            for number, row in enumerate(found, 1):
                yield self._source([row[at] for at in places], number), row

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

    def having(self, values: Mapping[str, Any], count: int, seconds: float) -> Sequence[sql.Row[Any]]:
        """The rows with these values. An undeclared key may be of another type than the column that it points at."""
        # PostgreSQL fits a text of no type to its column, and SQLite compares whatever it is given.
        forms = (str, lambda value: value) if self.database.dialect == "sqlite" else (str,)
        tests = (
            self.clause.c[column].in_([sql.type_coerce(form(value), sql.types.NullType()) for form in forms])
            for column, value in values.items()
        )
        with self.database.reading(seconds) as connection:
            return connection.execute(self.clause.select().where(*tests).limit(count)).all()

    def source(self, row: sql.Row[Any]) -> str:
        return self._source([row._mapping[key] for key in self.keys], 0)

    def _source(self, key: list[Any], number: int) -> str:
        return f"{self.name}:{','.join(map(str, key)) or f'row {number}'}"


class Schema:
    """The tables and views of a database, in all its schemas."""

    def __init__(self, database: Database, key: str | None) -> None:
        """`key` names the rows of any table that has it."""
        self._database, self._key = database, key
        self.tables: dict[str, SqlTable] = {}
        self.broken: list[Unread] = []
        try:
            with database.reading() as connection, warnings.catch_warnings(action="ignore", category=sql.exc.SAWarning):
                inspector = sql.inspect(connection)
                self._default = inspector.default_schema_name
                others = inspector.get_schema_names() if database.dialect == "postgresql" else []
                for schema in (None, *(one for one in others if one not in (self._default, "information_schema"))):
                    self._read(inspector, schema)
        except ToolError as error:
            failure = InputError if database.dialect == "sqlite" else ModelError
            raise failure(f"{database.name} cannot be read: {error}") from error
        if not self.tables:
            raise InputError(f"{database.name} has no tables")
        layouts = {name: Layout(table.clause.c.keys(), table.primary) for name, table in self.tables.items()}
        for name, table in self.tables.items():
            declared = {column for link in table.links.values() for column in link.columns}
            table.links.update(one for one in undeclared_links(name, layouts) if one[0] not in declared)

    def named(self, written: str) -> SqlTable:
        """As a tools file may write it."""
        name = written if written in self.tables else written.removeprefix(f"{self._default}.")
        if found := self.tables.get(name) or {one.lower(): t for one, t in self.tables.items()}.get(name.lower()):
            return found
        for one in (one for one in self.broken if one.source == name):
            raise InputError(f"{self._database.name}: {name} cannot be read: {one.cause}")
        raise InputError(f"{self._database.name} has no table '{written}'{nearest(written, list(self.tables))}")

    def pointed_at(self, tables: Sequence[SqlTable]) -> list[SqlTable]:
        """The other tables that foreign keys lead to from these."""
        reached = list(tables)
        for table in reached:
            ends = dict.fromkeys(link.table for link in table.links.values() if link.table in self.tables)
            reached += [self.tables[name] for name in ends if all(name != one.name for one in reached)]
        return reached[len(tables) :]

    def _read(self, inspector: sql.Inspector, schema: str | None) -> None:
        names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
        with suppress(NotImplementedError):
            names += inspector.get_materialized_view_names(schema)
        for bare in names:
            try:
                self.tables[self._name(schema, bare)] = self._table(inspector, schema, bare)
            except sql.exc.OperationalError as error:  # SQLite keeps a view whose table was dropped.
                self.broken.append(Unread(self._name(schema, bare), str(error.orig)))

    def _name(self, schema: str | None, bare: str) -> str:
        return bare if schema in (None, self._default) else f"{schema}.{bare}"

    def _table(self, inspector: sql.Inspector, schema: str | None, bare: str) -> SqlTable:
        types = {column["name"]: column["type"] for column in inspector.get_columns(bare, schema)}
        vectors = [column for column, kind in types.items() if type(kind).__name__ in _VECTORS]
        # Untyped columns give the values as stored: SQLite lets any text into a column of dates.
        clause = sql.table(bare, *(sql.column(name) for name in types if name not in vectors), schema=schema)
        primary, links = inspector.get_pk_constraint(bare, schema)["constrained_columns"], {}
        for link in inspector.get_foreign_keys(bare, schema):
            columns, other = (
                tuple(link["constrained_columns"]),
                self._name(link["referred_schema"], link["referred_table"]),
            )
            # In (tenant_id, customer_id), the column that is named otherwise over there tells most.
            pointed = tuple(link["referred_columns"]) or ("id",)
            telling = [column for column, there in zip(columns, pointed, strict=False) if column != there]
            links[(telling or columns)[-1]] = Link(columns, other, pointed)
        texts = [column for column, kind in types.items() if isinstance(kind, sql.String | sql.types.NullType)]
        keys = [self._key] if self._key in types else primary
        return SqlTable(self._database, self._name(schema, bare), clause, primary, keys, texts, links, vectors)


def nearest(name: str, others: list[str]) -> str:
    found = process.extractOne(name, others)
    return f" (nearest: '{found[0]}')" if found else ""
