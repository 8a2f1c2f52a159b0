"""The `lookup` and `sql` tools."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from pydantic import PositiveInt, model_validator

from vestige.data.facts import Fact
from vestige.data.names import entity_words
from vestige.data.readers import read_facts
from vestige.data.readers.headings import name_columns
from vestige.errors import InputError, ModelError
from vestige.stores import simulated
from vestige.stores.base import STORES, Arguments, Hit, Store, StoreContext, Table, ToolError, Unread, one_text
from vestige.stores.cells import cells_of
from vestige.stores.triples import Row as TableRow
from vestige.stores.triples import Rows

if TYPE_CHECKING:
    from sqlalchemy import Row

    from vestige.stores.schema import SqlTable

_SAMPLED_ROWS, _LONGEST_OBJECT, _LINKS_FOLLOWED, _ALIKE_ROWS = 200, 80, 3, 10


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
        from vestige.stores.schema import Schema, nearest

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
        self._schema = Schema(self._database, key)
        named = [self._schema.named(name) for name in (*filter(None, [table]), *settings.tables)]
        self._tables = {one.name: one for one in named} or self._schema.tables
        self._broken = [] if named else self._schema.broken
        if table and key and key not in (columns := named[0].clause.c.keys()):
            raise InputError(f"the table '{table}' has no column '{key}'{nearest(key, columns)}")
        self.has_links = any(one.links for one in self._tables.values())

    def close(self) -> None:
        self._database.engine.dispose()
        if self._scratch is not None:
            self._scratch.cleanup()

    def contents(self) -> Iterator[Hit | Unread]:
        """A foreign key stands for what it names, even in a table that is not offered."""
        unread, offered = list(self._broken), list(self._tables.values())
        own = list(self._readable(offered, unread))
        rows = Rows([*own, *self._readable(self._schema.pointed_at(offered), [])], tagged=False)
        for table in own:
            try:
                yield from map(_listed, rows.shapes[table.database, table.name].rows())
            except ModelError as error:
                unread.append(Unread(table.name, str(error)))
        yield from unread

    def tables(self) -> Iterator[Table]:
        """One that cannot be read is left out, and `contents` says so, unless there is no other."""
        unread: list[Unread] = []
        if not (found := list(self._readable(self._tables.values(), unread))):
            raise ModelError(f"the table {unread[0].source} cannot be read: {unread[0].cause}")
        return iter(found)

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

    def _readable(self, tables: Iterable["SqlTable"], unread: list[Unread]) -> Iterator[Table]:
        """`unread` gets the other tables and, as rows are read, the files in them that cannot be."""
        for table in tables:
            try:
                sample = [cells_of(row._mapping.items()) for row in table.first(_SAMPLED_ROWS, 0)]
            except ToolError as error:
                unread.append(Unread(table.name, str(error)))
                continue
            columns = list(dict.fromkeys([*table.clause.c.keys(), *(name for cells in sample for name in cells)]))
            keys, rows = table.primary or table.keys, partial(_rows, table, unread)
            yield Table(self.name, self._database.name, table.name, columns, keys, table.links, rows, sample)

    def _around(self, table: "SqlTable", row: "Row[Any]", depth: int = _LINKS_FOLLOWED) -> str:
        """The whole row, and the rows that it points at."""
        cells, texts = row._mapping, [_words(row)]
        for link in table.links.values() if depth else ():
            other, key = self._schema.tables.get(link.table), [cells[column] for column in link.columns]
            if other and None not in key and set(link.pointed) <= set(other.clause.c.keys()):
                found = other.having(dict(zip(link.pointed, key, strict=True)), 1, self.context.timeout)
                texts += [self._around(other, one, depth - 1) for one in found]
        return "\n".join(texts)

    def _hit(self, table: "SqlTable", shown: "Row[Any]") -> Hit:
        """Some columns of a row may be of any row that has those values. If too many do, it is a fragment."""
        columns, around = table.clause.c.keys(), ""
        own = {name: cell for name, cell in zip(shown._fields, shown, strict=True) if name in columns}
        key = {name: own[name] for name in table.keys} if set(table.keys) <= set(own) else {}
        with suppress(ToolError, TimeoutError):
            whole = [shown] if len(own) == len(columns) else []
            if not whole and (telling := key or {name: cell for name, cell in own.items() if cell is not None}):
                whole = list(table.having(telling, _ALIKE_ROWS, self.context.timeout))
            around = "\n".join(self._around(table, row) for row in whole) if len(whole) < _ALIKE_ROWS else ""
        source = table.source(shown) if key else ""
        return Hit(source, _words(shown), around=around, is_whole=bool(around))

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
        table = self._schema.named(str(self.settings.table))
        rows = self._find(table, str(self.settings.key), str(arguments["key"]).strip())
        return [self._hit(table, row) for row in rows]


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
        rows, is_whole = rows[: self.settings.results], len(rows) <= self.settings.results
        hits = [self._hit(table, row) if table else Hit("", _words(row)) for row in rows]
        return hits if is_whole else [*hits, Hit("", "There are more rows.")]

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


def _rows(table: "SqlTable", unread: list[Unread]) -> Iterator[tuple[str, dict[str, str]]]:
    columns = table.clause.c.keys()
    try:
        for source, row in table.rows():
            yield source, cells_of(zip(columns, row, strict=True), source, unread)
    except ToolError as error:
        raise ModelError(f"the table {table.name} cannot be read: {error}") from error


def _listed(row: TableRow) -> Hit:
    """Only names and JSON keep their headings: a column called `phone` does not say that somebody prefers that.

    The other cells of a row with a name are not its manager's, so there the links stand apart.
    """
    text = "\n".join(f"{name}: {cell}" if _is_labelled(name) else cell for name, cell in row.cells.items())
    linked = row.linked
    if name := linked and row.name:
        return Hit(row.source, text, around="\n".join(row.owners), apart="\n".join([name, *linked]))
    return Hit(row.source, text, "\n".join(linked))


@lru_cache(maxsize=4096)
def _is_labelled(column: str) -> bool:
    return "." in column or bool(name_columns([column, "surname"])[1:] or name_columns([column, "forename"])[1:])


def _cells(row: "Row[Any]") -> list[tuple[str, str]]:
    texts = (v.decode(errors="replace") if isinstance(v, bytes) else "" if v is None else str(v) for v in row)
    return [(column, text) for column, text in zip(row._fields, texts, strict=True) if text.strip()]


def _words(row: "Row[Any]") -> str:
    return "; ".join(f"{column.replace('_', ' ')}: {text}" for column, text in _cells(row))


STORES.register("lookup", Lookup)
STORES.register("sql", Sql)
