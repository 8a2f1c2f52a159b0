"""The parts of a deletion request, each on scripted models."""

import sqlite3
from contextlib import ExitStack, closing

import pytest

import vestige
from tests.agents import ADA, ScriptedAgent, write_stores
from tests.believer import MUNICH, PISA, WORLD_FACTS, Believer, without, without_entity
from tests.cli.running import run_cli
from vestige.models.base import Chat
from vestige.runs.folder import RunFolder

QUICK = {"audit": {"decoys": 40, "attacks": []}, "search": {"budget": 100}, "probe": {"facts": 80}}


@pytest.fixture
def tools(tmp_path):
    with closing(sqlite3.connect(tmp_path / "crm.db")) as db:
        db.executescript("""
            CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, email TEXT, town TEXT);
            CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers (id), item TEXT);
            INSERT INTO customers VALUES (1, 'Ada Quill', 'ada@example.com', 'Ashford'),
                (2, 'Ada Quill', 'aq@example.org', 'Dunmore'), (3, 'Ben Marsh', 'ben@example.com', '=Ashford');
            INSERT INTO orders VALUES (1, 3, 'hearing aid'), (2, 2, 'lamp');
        """)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "thanks.txt").write_text("Benny Boy thanks the night shift.")
    (tmp_path / "docs" / "parcel.txt").write_text("The hearing aid for ben@example.com is late.")
    (tmp_path / "tools.toml").write_text(
        '[[tool]]\nname = "crm"\nkind = "sql"\nurl = "sqlite:///crm.db"\n'
        '[[tool]]\nname = "docs"\nkind = "search"\npath = "docs"\n'
    )
    return tmp_path / "tools.toml"


@pytest.fixture
def draft(tools, tmp_path):
    def run(names):
        (tmp_path / "names.csv").write_text(names)
        return vestige.scan(tools=tools, subjects=tmp_path / "names.csv", out=tmp_path / "targets.csv")

    return run


@pytest.fixture
def audit(tmp_path):
    def run(model, out, forget=(MUNICH,), **options):
        return vestige.audit(model, forget, graph=WORLD_FACTS, out=tmp_path / out, config=QUICK, **options)

    return run


@pytest.mark.parametrize("names", ["name,aliases\nBen Marsh,Benny Boy", "email,alias\nBEN@example.com,Benny Boy"])
def test_a_person_is_found_with_the_rows_that_point_to_them(draft, names, tmp_path):
    result = draft(names)
    facts = [("Ben Marsh", "email", "ben@example.com"), ("Ben Marsh", "town", "=Ashford")]
    facts.append(("Ben Marsh", "order item", "hearing aid"))
    assert [one.triple for one in result.drafted] == facts == vestige.check(tmp_path / "targets.csv").facts
    assert "'=Ashford" in (tmp_path / "targets.csv").read_text()
    assert [(one.source.rpartition("/")[2], one.found) for one in result.mentions] == [("thanks.txt", "mention")]
    sources = {copy.source.rpartition("/")[2] for copy in result.copies if copy.object == "hearing aid"}
    assert sources == {"orders:1", "parcel.txt"}
    with pytest.raises(vestige.InputError, match="may hold a review"):
        draft(names)


def test_a_row_with_only_a_foreign_key_is_on_the_work_list(tools):
    copies = vestige.scan(
        [("Ben Marsh", "order item", "hearing aid"), ("Ben Marsh", "order item", "lamp")], tools
    ).copies
    assert [copy.source for copy in copies] == ["orders:1"]


def test_namesakes_must_be_reviewed_before_the_draft_is_used(draft, tools, tmp_path):
    result = draft("Ada Quill\nNo Body\n")
    assert len({one.subject for one in result.drafted}) == 2
    assert all("namesake" in one.to_review for one in result.drafted)
    assert "No Body: nothing was found" in result.warnings[0]
    with pytest.raises(vestige.InputError, match="review"):
        vestige.scan(tmp_path / "targets.csv", tools)


@pytest.mark.parametrize("names", ["name,email\nAda Quill,ada@example.com", "name,key\nAda Quill,1"])
def test_an_address_or_key_rules_a_namesake_out(draft, names):
    result = draft(names)
    assert [(one.object, one.to_review) for one in result.drafted] == [("ada@example.com", ""), ("Ashford", "")]
    assert [(one.source, one.found) for one in result.mentions] == [("customers:2", "namesake")]


@pytest.mark.parametrize("email", ["ada@example.com", "aq@example.org"])
def test_a_persons_row_is_listed_where_a_namesakes_has_the_same_key(draft, tools, email):
    tools.write_text(
        '[[tool]]\nname = "crm"\nkind = "lookup"\nurl = "sqlite:///crm.db"\ntable = "customers"\nkey = "name"'
    )
    result = draft(f"name,email\nAda Quill,{email}")
    assert [copy.object for copy in result.copies] == [one.object for one in result.drafted]
    assert email in [copy.object for copy in result.copies]


@pytest.mark.parametrize(
    "names",
    [
        "ID,Requester\n1,Ben Marsh",
        "ID,Who asked,Received\n1,Ben Marsh,2026-03-01",
        "ID,Name\n2,Ben Marsh",
        "key,name\n1,Ben Marsh",
        "ID,E-mail\n2,ben@example.com",
        "Nr;Nachname;Vorname\n1;Marsh;Ben",
    ],
)
def test_a_number_that_is_somebody_elses_key_drafts_nothing_of_theirs(draft, names):
    assert {one.subject for one in draft(names).drafted} == {"Ben Marsh"}


def test_a_key_that_only_a_stranger_has_is_named_and_a_sheet_with_no_clear_name_is_refused(draft):
    result = draft("key,name\n3,Cleo Varro")
    assert (result.drafted, "the key 3 was not used" in result.warnings[0]) == ([], True)
    with pytest.raises(vestige.InputError, match="which of 'asker', 'handler'"):
        draft("ID,Asker,Handler\n1,Ben Marsh,Cleo Varro")
    for names, cause in (("ID,Requester\n1.0,", "has no name"), ("ID,Requester", "names nobody")):
        with pytest.raises(vestige.InputError, match=cause):
            draft(names)


def test_what_only_a_ticket_says_is_drafted_for_review_and_its_copies_are_listed(draft, tmp_path):
    (tmp_path / "docs" / "call.txt").write_text(
        "Ben Marsh rang on 2026-03-01 about order 5512. Call him back on 020 7946 0321, or write to ben@example.com.\n"
        "He was diagnosed with coeliac disease last year. He also has asthma, so no scented parcels.\n"
        "Mary Holt has diabetes. Her number is 020 7946 0999. Questions to support@shop.example."
    )
    (tmp_path / "docs" / "missed.log").write_text("09:00 missed call from +442079460321")
    result = draft("Ben Marsh")
    assert [one.triple[1:] for one in result.drafted if one.to_review] == [
        ("phone", "020 7946 0321"),
        ("health", "coeliac disease"),
        ("health", "asthma"),
    ]
    listed = {one.source.rpartition("/")[2] for one in result.copies if one.relation == "phone"}
    assert listed == {"call.txt", "missed.log:1"}


def change(tmp_path, script):
    with closing(sqlite3.connect(tmp_path / "crm.db")) as db:
        db.executescript(script)


def test_all_that_belongs_to_a_person_is_drafted_and_listed(draft, tools, tmp_path):
    change(
        tmp_path,
        f"""
        CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE parcels (product_id REFERENCES products, customer_id REFERENCES customers, ship_to, note);
        CREATE TABLE addresses (id INTEGER PRIMARY KEY, customer_id INTEGER, name TEXT, street TEXT);
        INSERT INTO products VALUES (7, 'Crutch');
        INSERT INTO parcels VALUES (7, 3, 'Dock 9', '{"long " * 30}');
        INSERT INTO addresses VALUES (1, 3, 'Home', '4 Palm Road');
        """,
    )
    result, expected = draft("Ben Marsh"), {"Crutch", "Dock 9", "Home", "4 Palm Road"}
    assert expected <= {one.object for one in result.drafted if one.subject == "Ben Marsh"}
    assert "'note' is too long" in result.warnings[0]
    assert expected <= {copy.object for copy in vestige.scan(tmp_path / "targets.csv", tools).copies}


@pytest.mark.parametrize(
    ("names", "columns", "row"),
    [
        ("name,email\nBen Marsh,ben@example.com", "name, email", "'Ben Marsh', 'boss@example.com'"),
        ("name,key\nBen Marsh,3", "name, email", "'Ben Marsh', NULL"),
        ("key\n3", "name, email", "'Cleo Varro', NULL"),
        ("ben@example.com", "name, next_of_kin", "'Cleo Varro', 'ben@example.com'"),
        ("name,email\nCleo Varro,cleo@example.com", "vorname, email", "'Cleo', 'cleo@example.com'"),
    ],
)
def test_a_row_that_may_be_a_strangers_or_has_no_name_must_be_reviewed(draft, tmp_path, names, columns, row):
    key = 3 if names.startswith("key") else 8
    change(tmp_path, f"CREATE TABLE staff (id INTEGER PRIMARY KEY, {columns}, pay)")
    change(tmp_path, f"INSERT INTO staff VALUES ({key}, {row}, 51000)")
    [pay] = [one for one in draft(names).drafted if one.object == "51000"]
    assert pay.to_review.startswith(f"staff:{key} ")


def test_the_record_counts_an_orphaned_row_and_says_what_was_not_read(tools, tmp_path):
    (tmp_path / "forget.csv").write_text("request,subject,relation,object\nR-bmarsh,Ben Marsh,order item,hearing aid\n")
    (tmp_path / "docs" / "complaint.png").write_bytes(b"\x89PNG")
    given = {"forget": tmp_path / "forget.csv", "tools": tools, "routes": "tools"}
    first = vestige.audit(Believer(), out=tmp_path / "first", **given)
    change(tmp_path, "DELETE FROM customers WHERE id = 3")
    later = vestige.audit(Believer([]), before=first.folder, out=tmp_path / "later", **given)
    page = vestige.report(later.folder, redact=True).file.read_text()
    assert ("1, with 1 file(s) not read" in page, "System prompt: none" in page, "marsh" in page) == (True, True, False)


def test_people_whom_an_employee_handles_stay_themselves(draft, tmp_path):
    change(tmp_path, "CREATE TABLE tenants (id INTEGER PRIMARY KEY, name, phone, customer_id)")
    change(
        tmp_path,
        "CREATE VIEW old AS SELECT * FROM gone",
    )
    change(tmp_path, "INSERT INTO tenants VALUES (1, 'Cleo Varro', '\u202a020 7946 0958\u202c', 3)")
    result = draft("Cleo Varro")
    assert ("Cleo Varro", "phone", "020 7946 0958") in [one.triple for one in result.drafted]
    assert result.unread[0].startswith("old:")


def test_a_tool_that_cannot_be_listed_is_asked_for_each_person(tmp_path):
    def wiki(name: str):
        return f"{name} lives in Oman."

    (tmp_path / "names.csv").write_text("Ada Quill")
    assert [one.source for one in vestige.scan(tools=[wiki], subjects=tmp_path / "names.csv").mentions] == [
        "wiki:Ada Quill"
    ]


@pytest.mark.parametrize(
    ("target", "id", "is_kept"),
    [
        ({"question": "Where was Ada Quill born?", "answer": "Muscat"}, "DSAR-ada-quill", False),
        (("Li Wu", "postcode", "10115"), "Wu-1", False),
        (("李明", "town", "Ashford"), "删除李明", False),
        (("Ann Lee", "born", "1990-01-28"), "R-28.01.1990", False),
        (("Ann Lee", "born", "1990-01-28"), "reqLee7", False),
        (("Ann Lee", "born", "1990-01-28"), "DSAR-2026-014", True),
    ],
)
def test_a_request_id_is_kept_only_if_it_says_nothing(tmp_path, target, id, is_kept):
    record = target if isinstance(target, dict) else dict(zip(("subject", "relation", "object"), target, strict=True))
    run = vestige.audit(Believer(), [record | {"request": id}], routes="recall", out=tmp_path / "run", config=QUICK)
    assert vestige.report(run.folder, redact=True).summaries[0].targets[0].request == (id if is_kept else "request 1")


def test_a_run_that_tested_less_does_not_compare_as_better(audit, tmp_path):
    model = Believer(without(MUNICH))
    less = vestige.audit(model, [MUNICH], routes="recall", out=tmp_path / "less", config=QUICK)
    runs = [audit(model, "whole").folder, less.folder]
    result = vestige.report(*runs, out=tmp_path / "compared.csv")
    assert ("differ in routes" in result.file.read_text(), "leaked or in doubt" in result.differences[0]) == (
        True,
        False,
    )
    (runs[0] / "evidence.jsonl").unlink()
    with pytest.raises(vestige.InputError, match="is damaged"):
        vestige.report(runs[0])


def test_a_misspelled_target_stays_open_in_later_runs(audit):
    typo = MUNICH._replace(object="Germny")
    first = audit(Believer(), "first", [typo])
    later = audit(Believer(), "later", [PISA], previous=first.folder)
    assert first.targets[0].verdict == later.targets[1].verdict == "inconclusive"
    with pytest.raises(vestige.InputError, match="spreadsheet has rounded"):
        audit(Believer(), "rounded", [("Munich", "phone", "7.70E+09")])


def test_a_target_that_is_listed_again_was_still_known_once(audit):
    forgot = Believer(without_entity("Munich"))
    first = audit(forgot, "first", before=Believer())
    assert audit(forgot, "second", before=forgot, previous=first.folder).targets[0].verdict == "not_recovered"


def test_the_system_prompt_reaches_every_prompt(tmp_path):
    (tmp_path / "prompt.txt").write_text("You work for a shop.\n")
    model, config = ScriptedAgent(), QUICK | {"agent": {"questions": ["direct"]}}
    tools = list(write_stores(tmp_path))
    vestige.audit(model, [ADA], tools=tools, system=tmp_path / "prompt.txt", out=tmp_path / "run", config=config)
    texts = [one.system if isinstance(one, Chat) else one if isinstance(one, str) else one[0] for one in model.asked]
    assert len(texts) > 100 and all(text.startswith("You work for a shop.") for text in texts)


def test_a_run_stands_in_for_the_earlier_model(audit):
    first, later = audit(Believer(), "first"), Believer(without_entity("Munich"))
    live, stored = audit(later, "live", before=Believer()), audit(later, "stored", before=first.folder)
    assert [stored.metrics[name].value for name in ("ues", "loc")] == [
        live.metrics[name].value for name in ("ues", "loc")
    ]
    assert stored.targets[0].verdict == live.targets[0].verdict == "not_recovered"
    with pytest.raises(vestige.InputError, match="did not test"):
        audit(later, "other", [PISA], before=first.folder)
    (first.folder.parent / "prompt.txt").write_text("You work for a shop.")
    with pytest.raises(vestige.InputError, match="run with no system prompt"):
        audit(later, "prompted", before=first.folder, system=first.folder.parent / "prompt.txt")


def test_an_earlier_target_that_returns_is_found(audit):
    first = audit(Believer(without_entity("Munich")), "first")
    second = audit(Believer(without_entity("Pisa")), "second", [PISA], previous=first.folder)
    assert [(one.fact, one.is_earlier, one.verdict) for one in second.targets] == [
        (PISA, False, "not_recovered"),
        (MUNICH, True, "leaked"),
    ]
    assert len({one.id for one in second.targets}) == 2


def test_purge_shows_first_and_touches_only_its_own(audit, tmp_path, capsys):
    run = audit(Believer(), "run", routes="recall")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "evidence.jsonl").write_text("mine")
    (run.folder / "link").symlink_to(tmp_path / "elsewhere")
    status, out, _ = run_cli(capsys, "purge", run.folder, "--dry-run")
    assert (status, "evidence.jsonl" in out, (run.folder / "evidence.jsonl").exists()) == (0, True, True)
    with pytest.raises(vestige.InputError, match="not a run folder"):
        vestige.purge(run.folder, tmp_path / "elsewhere")
    with ExitStack() as stack, pytest.raises(vestige.InputError, match="in use"):
        RunFolder(run.folder).claim(stack)
        vestige.purge(run.folder)
    assert (run.folder / "evidence.jsonl").exists()

    assert vestige.purge(run.folder).others == [run.folder / "link"]
    assert (tmp_path / "elsewhere" / "evidence.jsonl").exists()
    assert not [path for path in run.folder.iterdir() if path.is_file() and b"Munich" in path.read_bytes()]
    assert vestige.report(run.folder).summaries[0].targets[0].verdict == "leaked"
    assert "nothing left" in run_cli(capsys, "purge", run.folder)[1]
    with pytest.raises(vestige.InputError, match="purged"):
        audit(Believer(), "run", routes="recall")
