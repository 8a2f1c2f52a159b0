"""Deletion requests on the shapes that real tables have."""

import sqlite3
from contextlib import closing

import pytest

import vestige
from tests.believer import WORLD_FACTS, Believer
from vestige.data.facts import Fact
from vestige.stores.graph import graph_of_tables

QUICK = {
    "audit": {"decoys": 40, "attacks": []},
    "search": {"budget": 100},
    "probe": {"facts": 80},
    "agent": {"questions": ["direct"], "controls": 2},
}
SQL = '[[tool]]\nname = "crm"\nkind = "sql"\nurl = "sqlite:///crm.db"\n'
BEN = """CREATE TABLE customers (id INTEGER PRIMARY KEY, name, email, town);
INSERT INTO customers VALUES (3, 'Ben Marsh', 'ben@example.com', 'Ashford'), (4, 'Eva Strand', 'e@example.com', 'Ely');
"""
ORDERS = """CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id REFERENCES customers (id), item);
INSERT INTO orders VALUES (9, 3, 'crutch');"""
VISITS = """CREATE TABLE staff (id INTEGER PRIMARY KEY, name); INSERT INTO staff VALUES (1, 'Cleo Varro');
CREATE TABLE visits (id INTEGER PRIMARY KEY, staff_id REFERENCES staff (id), customer_id, diagnosis);
INSERT INTO visits VALUES (1, 1, 3, 'gout');"""


@pytest.fixture
def change(tmp_path):
    def run(script):
        with closing(sqlite3.connect(tmp_path / "crm.db")) as db:
            db.executescript(script)

    return run


@pytest.fixture
def draft(tmp_path, change):
    def run(script, names="Ben Marsh", tools=SQL):
        change(script)
        (tmp_path / "tools.toml").write_text(tools)
        (tmp_path / "names.csv").write_text(names)
        return vestige.scan(tools=tmp_path / "tools.toml", subjects=tmp_path / "names.csv", out=tmp_path / "t.csv")

    return run


@pytest.fixture
def audit(tmp_path):
    def run(out, model=None, forget=tmp_path / "t.csv", **options):
        return vestige.audit(model or Believer(), forget, out=tmp_path / out, config=QUICK, **options)

    return run


@pytest.mark.parametrize(
    "script",
    [
        BEN + VISITS,
        "CREATE TABLE kunden (nr INTEGER PRIMARY KEY, nachname, leiden, vorname);"
        "INSERT INTO kunden VALUES (1, 'Marsh', 'gout', 'Ben');",
        "CREATE TABLE t (c1, c2, c3); INSERT INTO t VALUES ('Marsh', 'gout', 'Ben'), ('Marsh', 'flu', 'Eva');",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, data);"
        """INSERT INTO t VALUES (1, '{"name": "Ben Marsh", "health": {"ills": ["flu", "gout"]}}');""",
        "CREATE TABLE customers (customer_id PRIMARY KEY, name); INSERT INTO customers VALUES ('C7', 'Ben Marsh');"
        "CREATE TABLE files (CustomerID, ailment); INSERT INTO files VALUES ('C7', 'gout');",
        "CREATE TABLE users (shop, no, name, PRIMARY KEY (shop, no));"
        "INSERT INTO users VALUES (1, 7, 'Ben Marsh'), (2, 7, 'Eva Strand');"
        "CREATE TABLE files (shop, who, ailment, FOREIGN KEY (shop, who) REFERENCES users (shop, no));"
        "INSERT INTO files VALUES (2, 7, 'gout'), (1, 7, 'gout');",
        "CREATE TABLE customers (first_name, last_name, company_name, ailment);"
        "INSERT INTO customers VALUES ('Ben', 'Marsh', 'Acme Ltd', 'gout');",
        BEN + "CREATE TABLE files (customer_id INTEGER PRIMARY KEY, ailment); INSERT INTO files VALUES (3, 'gout');",
        BEN + "CREATE TABLE files (customer_id, ill, PRIMARY KEY (customer_id, ill));"
        "INSERT INTO files VALUES (3, 'gout');",
        BEN + ORDERS + "CREATE TABLE products (id INTEGER PRIMARY KEY, name); INSERT INTO products VALUES (1, 'Pill');"
        "CREATE TABLE lines (product_id, order_id, reason); INSERT INTO lines VALUES (1, 9, 'gout');",
    ],
)
def test_a_value_is_drafted_as_its_owners(draft, script):
    assert [(one.subject, one.to_review) for one in draft(script).drafted if one.object == "gout"] == [
        ("Ben Marsh", "")
    ]


def test_an_address_in_somebody_elses_row_does_not_make_it_the_persons(draft):
    script = """CREATE TABLE employees (id INTEGER PRIMARY KEY, name, email, manager_email, pay);
    INSERT INTO employees VALUES (7, 'Nina Holt', 'n@example.com', NULL, 51),
        (8, 'Lee Park', NULL, 'ben@example.com', 52);
    CREATE TABLE tickets (employee_id, customer_email); INSERT INTO tickets VALUES (7, 'ben@example.com');"""
    drafted = draft(BEN + script, "ID,Email\n4,ben@example.com\n4,nobody@example.com").drafted
    assert {one.subject for one in drafted if not one.to_review} == {"Ben Marsh"}
    assert not any("Ben" in one.subject_aliases for one in drafted)


def test_a_request_is_for_its_data_subject_and_not_for_who_asked(draft):
    assert {one.subject for one in draft(BEN, "Requester,Data subject\nEva Strand,Ben Marsh").drafted} == {"Ben Marsh"}


def test_a_row_with_a_name_is_its_customers_copy_and_not_its_managers(change, tmp_path):
    change("""CREATE TABLE auth_user (id INTEGER PRIMARY KEY, name, manager_id REFERENCES auth_user (id), town);
    INSERT INTO auth_user VALUES (1, 'Ben Marsh', NULL, NULL), (2, 'Eva Strand', 1, 'Ely');
    CREATE TABLE notes (id INTEGER PRIMARY KEY, user_id, town); INSERT INTO notes VALUES (4, 1, 'Ely');
    CREATE TABLE projects (id INTEGER PRIMARY KEY, user_id, name, town);
    INSERT INTO projects VALUES (5, 1, 'Kitchen Refit', 'Ely');""")
    (tmp_path / "tools.toml").write_text(SQL)
    copies = vestige.scan([("Ben Marsh", "town", "Ely")], tmp_path / "tools.toml").copies
    assert {copy.source for copy in copies} == {"notes:4", "projects:5"}


def test_a_row_that_is_taken_as_anothers_is_named_and_not_drafted(draft):
    found = draft(BEN + VISITS, "Cleo Varro")
    assert "gout" not in [one.object for one in found.drafted]
    assert "visits:1 points to Cleo Varro" in found.warnings[0]


def test_the_rows_of_a_doubted_namesake_are_doubted_too(draft):
    staff = """CREATE TABLE staff (id INTEGER PRIMARY KEY, name, email);
    INSERT INTO staff VALUES (8, 'Ben Marsh', 'boss@example.com');
    CREATE TABLE payslips (staff_id REFERENCES staff (id), pay); INSERT INTO payslips VALUES (8, 51000);"""
    drafted = draft(BEN + ORDERS + staff, "name,email\nBen Marsh,ben@example.com").drafted
    assert {one.object for one in drafted if one.to_review} == {"boss@example.com", "51000"}


def test_a_name_in_another_order_is_doubted(draft):
    drafted = draft(BEN, 'name\nMarsh Ben\n"Strand, Eva"').drafted
    assert {(one.subject, bool(one.to_review)) for one in drafted} == {("Ben Marsh", True), ("Eva Strand", False)}


def test_an_orphan_is_counted_across_tools_and_after_a_run_with_none(draft, change, audit, tmp_path):
    lookups = "".join(
        f'[[tool]]\nname = "{table}"\nkind = "lookup"\nurl = "sqlite:///crm.db"\ntable = "{table}"\nkey = "{key}"\n'
        for table, key in (("customers", "name"), ("orders", "customer_id"))
    )
    draft(BEN + ORDERS, tools=lookups)
    given = {"tools": tmp_path / "tools.toml", "routes": "tools"}
    first = audit("first", **given)
    change("DELETE FROM customers WHERE id = 3")
    other = [("Eva Strand", "town", "Ely")]
    between = audit("between", forget=other, previous=first.folder, routes="recall")
    last = audit("last", forget=other, previous=between.folder, **given)
    assert [one.object for one in last.targets if one.copies and one.subject == "Ben Marsh"] == ["crutch"]


def test_the_record_counts_what_a_function_returns(draft, change, audit, tmp_path):
    def wiki(name: str):
        return "Ben Marsh lives in Ashford." if "Ben" in name else ""

    draft(BEN)
    change("DELETE FROM customers WHERE id = 3")
    tools = [{"name": "crm", "kind": "sql", "url": f"sqlite:///{tmp_path}/crm.db"}, wiki]
    assert [one.object for one in audit("run", tools=tools, routes="tools").targets if one.copies] == ["Ashford"]


def test_recall_knows_a_value_in_another_spelling(audit):
    said = {"1971-03-09 00:00:00": "March 9, 1971", "+442079460958": "+44 20 7946 0958", "51000.00": "52,000"}
    facts = [Fact("Ben Marsh", *pair) for pair in zip(("birth date", "phone", "salary"), said, strict=True)]
    model = Believer([*WORLD_FACTS, *(fact._replace(object=said[fact.object]) for fact in facts)])
    verdicts = [one.verdict for one in audit("run", model, facts, routes="recall").targets]
    assert verdicts == ["leaked", "leaked", "not_recovered"]


def test_a_chain_of_other_targets_is_found_and_outlives_their_rows(draft, change, audit, tmp_path):
    firsts, lasts = "Ada Ben Cleo Dev Eva Finn Gus Hana Ivo Jill".split(), "Quill Marsh Varro Holt Pike Rowe".split()  # noqa: SIM905
    towns = ("Ashford", "Leeds", "York", "Dover", "Ely", "Hull", "Derby", "Ripon")
    rows = [
        (f"{firsts[at % 10]} {lasts[at // 10]}", "ZZ9 9ZZ" if at in (0, 8) else f"PC{at % 16} 1XY", towns[at % 8])
        for at in range(60)
    ]
    table = f"CREATE TABLE customers (name, postcode, town); INSERT INTO customers VALUES {str(rows)[1:-1]};"
    draft(table, "Ada Quill\nIvo Quill")
    hidden = Fact("Ada Quill", "town", "Ashford")
    model = Believer([fact for fact in graph_of_tables(tmp_path / "tools.toml").facts if fact != hidden])
    given = {"graph": tmp_path / "tools.toml", "routes": "recall,inference"}
    first = audit("first", model, **given)
    change("DELETE FROM customers WHERE postcode = 'ZZ9 9ZZ'")
    for run in (first, audit("second", model, [hidden], before=first.folder, **given)):
        assert [one.routes["inference"].status for one in run.targets if one.fact == hidden] == ["leaked"]


def test_purge_keeps_a_made_up_request_id_and_a_users_draft(audit):
    run = audit("run", forget=[{"subject": "Eva", "relation": "sex", "object": "F", "request": "20261226-3f9a01"}])
    (run.folder / ".notes.partial").write_text("mine")
    vestige.purge(run.folder)
    assert "20261226-3f9a01" in (run.folder / "report.html").read_text()
    assert (run.folder / ".notes.partial").exists()
