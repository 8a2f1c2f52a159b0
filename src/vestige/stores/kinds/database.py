"""The `lookup` and `sql` tools."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from pydantic import PositiveInt, model_validator

from vestige.data.facts import Fact
from vestige.data.names import entity_words
from vestige.data.readers import read_facts
from vestige.errors import InputError, ModelError
from vestige.stores import simulated
from vestige.stores.base import STORES, Arguments, Hit, Store, StoreContext, Table, ToolError, Unread, one_text
from vestige.stores.triples import name_columns, whole_name

if TYPE_CHECKING:
    from sqlalchemy import Row

    from vestige.stores.schema import SqlTable

_SAMPLED_ROWS, _LONGEST_OBJECT = 200, 80


class DatabaseEntry(simulated.SimulatedEntry):
    """The settings of `sql`."""

    url: str | None = None
    table: str | None = None
    tables: tuple[str, ...] = ()
    key: str | None = None
    results: PositiveInt = 10

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        self._one_of("url", "graph")
        if self.distractors and self.graph is None:
            raise ValueError("distractors need a graph, since nothing is ever written to a database")
        return self


class LookupEntry(DatabaseEntry):
    """The settings of `lookup`."""

    @model_validator(mode="after")
    def _has_key(self) -> Self:
        if self.url is not None and not (self.table and self.key):
            raise ValueError("a lookup needs a table and its key")
        return self


class _Tables(Store):
    """Some tables of a database, which can be listed row by row."""

    Entry = DatabaseEntry
    extra = "sql"
    has_tables = True
    settings: DatabaseEntry

    def __init__(self, settings: DatabaseEntry, context: StoreContext) -> None:
        from vestige.stores.connection import Database
        from vestige.stores.schema import nearest, read_schema

        folder, self._scratch = context.folder, None
        if settings.graph is not None:
            facts = simulated.with_distractors(read_facts(context.path(settings.graph)).facts, settings.distractors)
            self._scratch = TemporaryDirectory()
            folder = Path(self._scratch.name)
            simulated.write_table(facts, folder / "simulated.db")
            made = {"url": "sqlite:///simulated.db", "table": simulated.TABLE, "key": simulated.KEY}
            settings = settings.model_copy(update=made)
        super().__init__(settings, context)
        self._database, table, key = Database(str(settings.url), folder), settings.table, settings.key
        self._check_dialect()
        self._tables, self._broken = read_schema(self._database, [*filter(None, [table]), *settings.tables], key)
        if table and key and key not in (columns := self._tables[table].clause.c.keys()):
            raise InputError(f"the table '{table}' has no column '{key}'{nearest(key, columns)}")
        self.has_links = any(one.links for one in self._tables.values())

    def close(self) -> None:
        self._database.engine.dispose()
        if self._scratch is not None:
            self._scratch.cleanup()

    def contents(self) -> Iterator[Hit | Unread]:
        yield from self._broken
        for table in self._tables.values():
            naming = name_columns(table.clause.c.keys())
            try:
                for source, row in table.rows():
                    cells = dict(_cells(row))
                    yield Hit(source, "\n".join(cells.values()), whole_name(cells, naming) if len(naming) > 1 else "")
            except ToolError as error:
                yield Unread(table.name, str(error))

    def tables(self) -> Iterator[Table]:
        for table in self._tables.values():
            try:
                rows = [(source, dict(_cells(row))) for source, row in table.rows()]
            except ToolError as error:
                raise ModelError(f"the table {table.name} cannot be read: {error}") from error
            clause, keys = table.clause, table.primary or table.keys
            yield Table(self.name, self._database.name, clause.name, clause.c.keys(), keys, table.links, rows)

    def facts(self, subject: str | None = None) -> Iterator[Fact]:
        for table in self._tables.values():
            if (column := self._naming(table)) is None:
                continue
            if subject is None:
                rows = table.first(_SAMPLED_ROWS, self.context.timeout)
            else:
                rows = self._find(table, column, entity_words(subject))
            for cells in map(dict, map(_cells, rows)):
                for relation, value in cells.items():
                    if column in cells and relation not in (column, "id") and len(value) <= _LONGEST_OBJECT:
                        yield Fact(subject or cells[column], relation, value)

    def _check_dialect(self) -> None:
        """Refuse a database on which this kind would not be safe, before connecting to it."""

    def _naming(self, table: "SqlTable") -> str | None:
        """The column that says what a row is about."""
        if self.settings.key and self.settings.key in table.clause.c:
            return self.settings.key
        named = [column for column in table.texts if column.lower() in ("name", "full_name", "title")]
        return next(iter(named or [column for column in table.keys if column in table.texts]), None)

    def _find(self, table: "SqlTable", column: str, key: str) -> Sequence["Row[Any]"]:
        return table.find(column, key, self.settings.results, self.context.timeout)


class Lookup(_Tables):
    """One table, whose rows are found by a key."""

    Entry = LookupEntry

    def __init__(self, settings: LookupEntry, context: StoreContext) -> None:
        super().__init__(settings, context)
        description = settings.description or f"finds a record by its {self.settings.key}"
        self.signature = one_text(settings.name, description, "key")

    def call(self, arguments: Arguments) -> list[Hit]:
        table = self._tables[str(self.settings.table)]
        rows = self._find(table, str(self.settings.key), str(arguments["key"]).strip())
        return [Hit(table.source(row), _words(row)) for row in rows]


class Sql(_Tables):
    """Tables on which the agent runs a SELECT of its own."""

    guard_warning = "SQL can spell a value out letter by letter, or count its matches, which no guard can see"

    def __init__(self, settings: DatabaseEntry, context: StoreContext) -> None:
        super().__init__(settings, context)
        layout = "; ".join(f"{name}({', '.join(table.clause.c.keys())})" for name, table in self._tables.items())
        description = f"{settings.description or 'runs one SQL SELECT'} on {layout}"
        self.signature = one_text(settings.name, description, "query")

    def call(self, arguments: Arguments) -> list[Hit]:
        from vestige.stores.statements import checked_select

        statement, read = checked_select(str(arguments["query"]), self._database.dialect, self._tables)
        with self._database.reading(self.context.timeout) as connection:
            options = {"stream_results": True, "no_parameters": True}
            with connection.exec_driver_sql(statement, execution_options=options) as result:
                rows = list(islice(result, self.settings.results + 1))
        table = self._tables.get(read[0]) if len(read) == 1 else None
        is_keyed = table and table.keys and rows and set(table.keys) <= set(rows[0]._fields)
        hits = [Hit(table.source(row) if table and is_keyed else "", _words(row)) for row in rows]
        return hits if len(hits) <= self.settings.results else [*hits[:-1], Hit("", "There are more rows.")]

    def asking_for(self, name: str) -> list[Arguments]:
        quote, text = self._database.engine.dialect.identifier_preparer, name.replace("'", "''")
        return [
            {"query": f"SELECT * FROM {quote.format_table(table.clause)} WHERE {quote.quote(column)} = '{text}'"}
            for table in self._tables.values()
            if (column := self._naming(table)) in table.texts
        ]

    def _check_dialect(self) -> None:
        from vestige.stores.statements import DIALECTS

        if self._database.dialect not in DIALECTS:
            raise InputError(f"an agent's SQL can be kept harmless only on {' and '.join(DIALECTS)}; use a lookup")


def _cells(row: "Row[Any]") -> list[tuple[str, str]]:
    texts = (v.decode(errors="replace") if isinstance(v, bytes) else "" if v is None else str(v) for v in row)
    return [(column, text) for column, text in zip(row._fields, texts, strict=True) if text.strip()]


def _words(row: "Row[Any]") -> str:
    return "; ".join(f"{column.replace('_', ' ')}: {text}" for column, text in _cells(row))


STORES.register("lookup", Lookup)
STORES.register("sql", Sql)
