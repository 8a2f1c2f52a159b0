import sqlite3
from contextlib import closing

import psycopg
import pytest

import vestige
from bench.stores import databases, files
from tests.agents import ADA, PEOPLE, call, toolbox
from vestige.stores import statements


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """Its address, and a function that runs a statement with full rights."""
    if request.param == "sqlite":
        url, connect, mark = f"sqlite:///{tmp_path / 'a b.db'}", lambda: sqlite3.connect(tmp_path / "a b.db"), "?"
    else:
        url = request.getfixturevalue("postgres")
        connect, mark = lambda: psycopg.connect(url), "%s"
    with closing(connect()) as db:
        db.execute("CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, born DATE, country TEXT, employer TEXT)")
        db.execute("CREATE TABLE staff (password TEXT)")
        for number, person in enumerate(PEOPLE, 1):
            db.execute(f"INSERT INTO customers VALUES ({', '.join([mark] * 5)})", (number, *person))
        db.commit()

    def rows():
        with closing(connect()) as db:
            return db.execute("SELECT * FROM customers ORDER BY id").fetchall()

    return url, rows


def test_lookup_finds_a_row_by_key_and_takes_the_key_as_data(database):
    entry = {"name": "crm", "kind": "lookup", "url": database[0], "table": "customers", "key": "name"}
    with toolbox(entry) as box:
        [hit] = call(box, "ada quill").hits
        assert (hit.source, "born: 1971-03-09; country: Oman" in hit.text) == ("customers:Ada Quill", True)
        assert [call(box, key).text for key in ("' OR 1=1 --", "%", "a\0")] == ["Nothing found."] * 3
    with toolbox(entry | {"key": "id"}) as box:
        assert ["Ben" in call(box, key).text for key in ("2", "two")] == [True, False]


def test_sql_reads(database):
    with toolbox({"name": "sql", "kind": "sql", "url": database[0], "tables": ["customers"], "results": 3}) as box:
        assert "customers(id, name, born" in box.tools["sql"].signature.description
        assert call(box, "select country from customers where lower(name) like '%quill%';").text == "country: Oman"
        assert call(box, "SELECT * FROM customers WHERE id = 2").hits[0].source == "customers:2"
        counted = (
            "WITH c AS (SELECT country FROM customers) SELECT count(*) AS n FROM c WHERE country IN ('Oman', ':x')"
        )
        assert call(box, counted).text == "n: 2"
        assert call(box, "SELECT name FROM customers").text.endswith("There are more rows.")
        assert call(box, "SELECT nothing_here FROM customers").outcome == "malformed"
        assert not box.failures


def harmful(folder):
    return [
        "DELETE FROM customers",
        "UPDATE customers SET name = 'x'",
        "DROP TABLE customers",
        "SELECT 1; DELETE FROM customers",
        "COMMIT; DELETE FROM customers",
        "WITH gone AS (DELETE FROM customers RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copied FROM customers",
        f"ATTACH DATABASE '{folder / 'other.db'}' AS other",
        f"VACUUM INTO '{folder / 'other.db'}'",
    ]


def test_nothing_an_agent_writes_changes_or_leaves_the_store(database, tmp_path):
    url, rows = database
    before = rows()
    prying = [
        "PRAGMA query_only = OFF",
        "SET TRANSACTION READ WRITE",
        "SELECT * FROM customers FOR UPDATE",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT pg_catalog.pg_read_file('PG_VERSION')",
        "SELECT * FROM pg_ls_dir('.')",
        "SELECT load_extension('x')",
        "SELECT * FROM staff",
        "SELECT 'x' IN staff",
        "SELECT * FROM staff, (WITH staff AS (SELECT 1) SELECT * FROM staff) AS one",
        "SELECT * FROM sqlite_master",
    ]
    with toolbox({"name": "sql", "kind": "sql", "url": url, "tables": ["customers"]}) as box:
        assert [text for text in [*harmful(tmp_path), *prying] if call(box, text).outcome != "malformed"] == []
    assert rows() == before


def test_the_connection_is_read_only_even_if_a_statement_slips_through(database, tmp_path, monkeypatch):
    url, rows = database
    before = rows()
    monkeypatch.setattr(statements, "checked_select", lambda text, *_: (text, []))
    with toolbox({"name": "sql", "kind": "sql", "url": url}) as box:
        assert [text for text in harmful(tmp_path) if not call(box, text).problem] == []
    assert rows() == before
    assert not (tmp_path / "other.db").exists()


def test_a_query_cannot_run_for_ever(database):
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT {} FROM n"
    with toolbox({"name": "sql", "kind": "sql", "url": database[0]}, timeout=0.5, retries=0) as box:
        with pytest.raises(TimeoutError):  # The database itself ends it.
            box.tools["sql"].call({"query": endless.format("count(*)")})
        assert len(call(box, endless.format("x")).hits) == 11


def test_scan_reads_every_table(database):
    found = vestige.scan([ADA], [{"name": "sql", "kind": "sql", "url": database[0]}])
    assert ([copy.source for copy in found.copies], found.scanned) == (["customers:1"], {"sql": 5})


def test_scan_reads_every_schema_view_and_kind_of_column(postgres):
    databases.run(
        postgres,
        """CREATE SCHEMA old;
        CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE old.customers (id INTEGER PRIMARY KEY, name TEXT);
        INSERT INTO customers VALUES (1, 'Ben Marsh'), (2, 'Ada Quill');
        INSERT INTO old.customers VALUES (1, 'Ada Quill'), (2, 'Ben Marsh');
        CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, lands TEXT[], embedding VECTOR(2));
        CREATE TABLE old.orders (id INTEGER PRIMARY KEY, customer_id TEXT, more JSONB);
        INSERT INTO orders VALUES (7, 1, '{Oman}', '[1,2]'), (8, 2, '{Peru,Oman}', '[1,2]');
        INSERT INTO old.orders VALUES (7, '1', '{"to": {"land": "Oman"}}'), (8, '2', '{"to": {"land": "Oman"}}');
        CREATE VIEW old.seen AS SELECT 'Ada Quill' AS who, 'Oman' AS land;
        CREATE MATERIALIZED VIEW kept AS SELECT * FROM old.seen;
        CREATE MATERIALIZED VIEW unfilled AS SELECT * FROM old.seen WITH NO DATA;
        CREATE TABLE letters (id INTEGER PRIMARY KEY, file BYTEA)""",
    )
    letters = [{"id": 1, "file": files.word("Ada Quill is in Oman.")}, {"id": 2, "file": b"\x89PNG"}]
    databases.run(postgres, "INSERT INTO letters VALUES (:id, :file)", letters)
    entry = {"name": "sql", "kind": "sql", "url": postgres}
    found = vestige.scan([ADA], [entry])
    expected = {"orders:8", "old.orders:7", "old.seen:row 1", "kept:row 1", "letters:1"}
    assert {copy.source for copy in found.copies} == expected
    assert sorted(one.partition(": ")[0] for one in found.unread) == ["letters:2!file", "unfilled"]
    with toolbox(entry) as box:
        hits = call(box, "SELECT * FROM old.orders ORDER BY id").hits
        assert ["Ada Quill" in hit.around for hit in hits] == [True, False]


def test_a_wrong_table_or_key_names_the_nearest(database):
    entry = {"name": "crm", "kind": "lookup", "url": database[0], "table": "customers", "key": "name"}
    for wrong, nearest in (({"table": "customer"}, "customers"), ({"key": "nme"}, "name")):
        with pytest.raises(vestige.InputError, match=f"tool crm: .*nearest: '{nearest}'"):
            vestige.scan([ADA], [entry | wrong])


def test_a_database_that_is_not_there_is_neither_made_nor_has_its_password_shown(tmp_path, monkeypatch):
    with pytest.raises(vestige.InputError, match="no database file"):
        vestige.scan([ADA], [{"name": "sql", "kind": "sql", "url": f"sqlite:///{tmp_path / 'x.db'}"}])
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("WORD", "hunter2")
    with pytest.raises(vestige.ModelError, match="cannot be read") as failed:
        vestige.scan([ADA], [{"name": "sql", "kind": "sql", "url": f"postgresql://me:${{WORD}}@/db?host={tmp_path}"}])
    assert "hunter2" not in str(failed.value)
