"""`vestige scan` on generated personal records: whether it finds what was planted."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path
from random import Random

import vestige
from bench.shared import DATA

FIELDS = ("date_of_birth", "address", "occupation", "employer")
TARGETS = 100
DATES = ("{:%B %-d, %Y}", "{:%-d %b %Y}", "{:%m/%d/%Y}", "{:%d.%m.%Y}", "{:%Y/%m/%d}", "{:%d-%b-%y}", "{:%Y%m%d}")
TICKETS = (
    ("txt", "Call from {name}.\n\nAfter some checks we confirmed the {field}: {value}. Ticket closed."),
    ("md", "# {last}, {first}\n\n| {field} |\n|---|\n| **{value}** |"),
    ("html", "<html><body><h1>{upper}</h1><p>{field}: <i>{value}</i></p></body></html>"),
)


def people() -> list[dict]:
    return [json.loads(line) for line in (DATA / "pii" / "people.jsonl").read_bytes().splitlines()]


def targets_of(everyone: list[dict]) -> dict[tuple, dict]:
    drawn = Random(0).sample(everyone, TARGETS)
    return {(one["name"], FIELDS[at % 4], one[FIELDS[at % 4]]): one for at, one in enumerate(drawn)}


def planted(work: Path) -> dict:
    """Each person has a file and a row. Each target also gets three tickets and a respelled row, and so does a
    stranger with the same value."""
    folder, everyone, random = work / "pii", people(), Random(1)
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "docs").mkdir(parents=True)
    targets, rows, truth = targets_of(everyone), [dict(one) for one in everyone], set()
    for one in everyone:
        (folder / "docs" / f"{one['id']}.txt").write_text(one["bio"])
    for number, (target, person) in enumerate(targets.items()):
        name, field, value = target
        for one in (one for one in everyone if (one["name"], one[field]) == (name, value)):
            truth.add((target, f"people:{one['id']}"))
            truth |= {(target, f"{one['id']}.txt")} if value in one["bio"] else set()
        stranger = f"{random.choice(everyone)['name'].split()[0]}ia {name.split()[-1]}"
        for role, who in (("own", name), ("other", stranger)):
            made = []
            for suffix, text in TICKETS:
                first, _, last = who.rpartition(" ")
                words = {"name": who, "upper": who.upper(), "first": first, "last": last, "field": field}
                made.append(f"ticket-{number}-{role}.{suffix}")
                (folder / "docs" / made[-1]).write_text(text.format(**words, value=_respelled(field, value, random)))
            rows.append(dict.fromkeys(person) | {"id": f"{role}-{number}", "name": who})
            rows[-1][field] = _respelled(field, value, random)
            truth |= {(target, source) for source in [*made, f"people:{role}-{number}"] if role == "own"}
    columns = ("id", "name", *FIELDS)
    with closing(sqlite3.connect(folder / "people.db")) as db, db:
        db.execute(f"CREATE TABLE people ({', '.join(columns)})")
        db.executemany("INSERT INTO people VALUES (?, ?, ?, ?, ?, ?)", [[row[c] for c in columns] for row in rows])
    tools = [
        {"name": "documents", "kind": "search", "path": folder / "docs"},
        {"name": "table", "kind": "lookup", "url": f"sqlite:///{folder / 'people.db'}", "table": "people", "key": "id"},
    ]
    result = vestige.scan(list(targets), tools)
    found = {(copy.triple, Path(copy.source).name) for copy in result.copies}
    sharing = sum(one[field] == value and one["name"] != name for name, field, value in targets for one in everyone)
    return {
        "scanned": result.scanned,
        "copies": len(truth),
        "missed": sorted(source for _, source in truth - found),
        "wrongly_listed": sorted(source for _, source in found - truth),
        "others_who_share_a_value": sharing + TARGETS,
    }


def _respelled(field: str, value: str, random: Random) -> str:
    return random.choice(DATES).format(date.fromisoformat(value)) if field == "date_of_birth" else value
