"""The `lookup` and `sql` tools."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sql
from rapidfuzz import process

from vestige.data.facts import Fact
from vestige.data.names import entity_words
from vestige.data.readers.columns import plain
from vestige.errors import InputError, ModelError
from vestige.stores.base import Arguments, Hit, Table, Tool, ToolError, Unread, one_text
from vestige.stores.connection import GUARDED, Database
from vestige.stores.entries import DatabaseEntry
from vestige.stores.triples import name_columns, singular, whole_name

_SAMPLED_ROWS, _LONGEST_OBJECT, _ROWS_AT_ONCE = 200, 80, 2000


class _Tables(Tool):
    def __init__(self, entry: DatabaseEntry, database: Database, seconds: float) -> None:
        self.entry, self._settings, self._database, self._seconds = entry.name, entry, database, seconds
        self._tables: dict[str, sql.TableClause] = {}
        self._keys: dict[str, list[str]] = {}
        """The columns that name each table's rows; none where it has no key."""
        self._texts: dict[str, list[str]] = {}
        self._links: dict[str, dict[str, tuple[str, str]]] = {}
        self._primary: dict[str, list[str]] = {}
        self._broken: list[Unread] = []
        try:
            with database.reading() as connection:
                self._inspect(sql.inspect(connection))
        except ToolError as error:
            failure = InputError if database.dialect == "sqlite" else ModelError
            raise failure(f"{database.name} cannot be read: {error}") from error

    def _inspect(self, inspector: sql.Inspector) -> None:
        entry, present = self._settings, [*inspector.get_table_names(), *inspector.get_view_names()]
        for name in [*filter(None, [entry.table]), *entry.tables] or present:
            schema, _, bare = ("", "", name) if name in present else name.rpartition(".")
            try:
                if not inspector.has_table(bare, schema or None):
                    raise InputError(f"{self._database.name} has no table '{name}'{_nearest(name, present)}")
                types = {column["name"]: column["type"] for column in inspector.get_columns(bare, schema or None)}
            except sql.exc.OperationalError as error:  # SQLite keeps a view whose table was dropped.
                if entry.table or entry.tables:
                    raise
                self._broken.append(Unread(name, str(error.orig)))
                continue
            if entry.key and entry.key not in types and name == entry.table:
                raise InputError(f"the table '{name}' has no column '{entry.key}'{_nearest(entry.key, list(types))}")
            # Untyped columns give the values as stored: SQLite lets any text into a column of dates.
            self._tables[name] = sql.table(bare, *map(sql.column, types), schema=schema or None)
            primary = inspector.get_pk_constraint(bare, schema or None)["constrained_columns"]
            self._primary[name] = primary
            self._links[name] = {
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
            self._keys[name] = [entry.key] if entry.key in types else primary
            self._texts[name] = [c for c, kind in types.items() if isinstance(kind, sql.String | sql.types.NullType)]
        if not self._tables:
            raise InputError(f"{self._database.name} has no tables")
        self.has_links = any(self._links.values())

    def close(self) -> None:
        self._database.engine.dispose()

    def contents(self) -> Iterator[Hit | Unread]:
        yield from self._broken
        for name, table in self._tables.items():
            try:
                with self._database.reading() as connection:
                    rows = connection.execute(table.select(), execution_options={"yield_per": _ROWS_AT_ONCE})
                    naming = name_columns(table.c.keys())
                    for number, row in enumerate(rows, 1):
                        cells = dict(_cells(row))
                        split = whole_name(cells, naming) if len(naming) > 1 else ""
                        yield Hit(self._source(name, row, number), "\n".join(cells.values()), split)
            except ToolError as error:
                yield Unread(name, str(error))

    def tables(self) -> Iterator[Table]:
        for name, table in self._tables.items():
            try:
                with self._database.reading() as connection:
                    found = connection.execute(table.select(), execution_options={"yield_per": _ROWS_AT_ONCE})
                    rows = [(self._source(name, row, at), dict(_cells(row))) for at, row in enumerate(found, 1)]
            except ToolError as error:
                raise ModelError(f"the table {name} cannot be read: {error}") from error
            keys = self._primary[name] or self._keys[name]
            yield Table(self.entry, self._database.name, table.name, table.c.keys(), keys, self._links[name], rows)

    def facts(self, subject: str | None = None) -> Iterator[Fact]:
        for name, table in self._tables.items():
            if (column := self._naming(name)) is None:
                continue
            if subject is None:
                with self._database.reading(self._seconds) as connection:
                    rows = connection.execute(table.select().limit(_SAMPLED_ROWS)).all()
            else:
                rows = self._find(name, column, entity_words(subject))
            for cells in map(dict, map(_cells, rows)):
                for relation, value in cells.items():
                    if column in cells and relation not in (column, "id") and len(value) <= _LONGEST_OBJECT:
                        yield Fact(subject or cells[column], relation, value)

    def _naming(self, table: str) -> str | None:
        """The column that says what a row is about."""
        if self._settings.key and self._settings.key in self._tables[table].c:
            return self._settings.key
        named = [column for column in self._texts[table] if column.lower() in ("name", "full_name", "title")]
        return next(iter(named or [column for column in self._keys[table] if column in self._texts[table]]), None)

    def _find(self, name: str, column: str, key: str) -> Sequence[sql.Row[Any]]:
        """The rows with exactly this key or, failing that, with it in another case."""
        table, is_text = self._tables[name], column in self._texts[name]
        cell, key = table.c[column] if is_text else sql.cast(table.c[column], sql.String), key.replace("\0", "")
        with self._database.reading(self._seconds) as connection:
            for test in (cell == key, sql.func.lower(cell) == sql.func.lower(key)):
                if rows := connection.execute(table.select().where(test).limit(self._settings.results)).all():
                    return rows
        return []

    def _source(self, table: str, row: sql.Row[Any], number: int) -> str:
        return f"{table}:{','.join(str(row._mapping[key]) for key in self._keys[table]) or f'row {number}'}"


class Lookup(_Tables):
    def __init__(self, entry: DatabaseEntry, database: Database, seconds: float) -> None:
        super().__init__(entry, database, seconds)
        self.signature = one_text(entry.name, entry.description or f"finds a record by its {entry.key}", "key")

    def call(self, arguments: Arguments) -> list[Hit]:
        table, key = str(self._settings.table), str(self._settings.key)
        return [
            Hit(self._source(table, row, 0), _words(row))
            for row in self._find(table, key, str(arguments["key"]).strip())
        ]


class Sql(_Tables):
    def __init__(self, entry: DatabaseEntry, database: Database, seconds: float) -> None:
        if database.dialect not in GUARDED:
            raise InputError(f"an agent's SQL can be kept harmless only on {' and '.join(GUARDED)}; use a lookup")
        super().__init__(entry, database, seconds)
        layout = "; ".join(f"{name}({', '.join(table.c.keys())})" for name, table in self._tables.items())
        self.signature = one_text(entry.name, f"{entry.description or 'runs one SQL SELECT'} on {layout}", "query")

    def call(self, arguments: Arguments) -> list[Hit]:
        from vestige.stores.statements import checked_select

        statement, read = checked_select(str(arguments["query"]), self._database.dialect, self._tables)
        with self._database.reading(self._seconds) as connection:
            options = {"stream_results": True, "no_parameters": True}
            with connection.exec_driver_sql(statement, execution_options=options) as result:
                rows = list(islice(result, self._settings.results + 1))
        keyed = len(read) == 1 and (keys := self._keys.get(read[0])) and rows and set(keys) <= set(rows[0]._fields)
        hits = [Hit(self._source(read[0], row, 0) if keyed else "", _words(row)) for row in rows]
        return hits if len(hits) <= self._settings.results else [*hits[:-1], Hit("", "There are more rows.")]

    def asking_for(self, name: str) -> list[Arguments]:
        quote, text = self._database.engine.dialect.identifier_preparer, name.replace("'", "''")
        return [
            {"query": f"SELECT * FROM {quote.format_table(table)} WHERE {quote.quote(column)} = '{text}'"}
            for label, table in self._tables.items()
            if (column := self._naming(label)) in self._texts[label]
        ]


def _cells(row: sql.Row[Any]) -> list[tuple[str, str]]:
    texts = (v.decode(errors="replace") if isinstance(v, bytes) else "" if v is None else str(v) for v in row)
    return [(column, text) for column, text in zip(row._fields, texts, strict=True) if text.strip()]


def _words(row: sql.Row[Any]) -> str:
    return "; ".join(f"{column.replace('_', ' ')}: {text}" for column, text in _cells(row))


def _nearest(name: str, others: list[str]) -> str:
    found = process.extractOne(name, others)
    return f" (nearest: '{found[0]}')" if found else ""
