"""A store in every format and database, with planted copies and as many near misses."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

import vestige
from bench.stores import databases, files
from vestige.models.local.embedding import load_embedder
from vestige.stores.index import EMBEDDER

COPIES = 1000
_GIVEN = "Ada Ben Cleo Dev Eva Finn Greta Hugo Ines Jonas Karin Leon Mira Nils Olga Paul Rosa Sven Tessa Jürgen".split()  # noqa: SIM905
_FAMILY = "Quill Marsh Varro Okoro Strand Lindt Müller Novak Farrow O'Neill Dunmore Keller Brandt Sorel Ashby".split()  # noqa: SIM905
_TOWNS = ("Muscat", "Łódź", "Eskişehir", "Düsseldorf", "Tartu", "San Diego", "Plzeň", "Leeds", "Porto", "Győr")
_OPENINGS = ("Call from {}", "{} wrote to us again", "We checked the file of {}", "Note on customer {}")
_ENDINGS = ("The {} is now {}.", "New {}: {}", "We confirmed the {} as {} and closed it.")
_HEADINGS = (("name",), ("first_name", "last_name"), ("vorname", "nachname"), ("prenom", "nom"), ("utonev", "csalad"))
_DATES = ("{:%B %-d, %Y}", "{:%-d %b %Y}", "{:%d.%m.%Y}", "{:%Y-%m-%d}")


class Entry(NamedTuple):
    """One note or record."""

    ref: str
    name: str
    relation: str
    written: str
    target: int
    role: str
    """`copy`; `other`, for somebody else's; or `own`, for the subject with another value."""

    def note(self) -> str:
        random = Random(self.ref)
        opening = random.choice(_OPENINGS).format(self.name) if self.name else "The sender gave no name"
        return f"{opening}. Ref {self.ref}, {random.choice(_ENDINGS).format(self.relation, self.written)}"

    def record(self, headings: tuple[str, ...]) -> dict[str, str]:
        parts = self.name.partition(" ")[::2] if headings[1:] else [self.name]
        return {"ref": self.ref, **dict(zip(headings, parts, strict=True)), "detail": self.written}


def row(work: Path, seed: int = 0, copies: int = COPIES) -> dict:
    if not (server := os.environ.get("VESTIGE_TEST_POSTGRES")):
        raise SystemExit("this row needs PostgreSQL: run it under .ci/with-postgres")
    shutil.rmtree(folder := work / "mixed", ignore_errors=True)
    (folder / "docs").mkdir(parents=True)
    os.environ["VESTIGE_CACHE"] = str(folder / "cache")
    random, names = Random(seed), [f"{given} {family}" for given, family in product(_GIVEN, _FAMILY)]
    random.shuffle(names)
    relations = ("town", "date of birth", "phone", "email", "iban")
    targets = [(name, relations[at % 5], _value(relations[at % 5], random)) for at, name in enumerate(names[:100])]
    places = _places(folder, databases.new_postgres(server))
    planted, tools = {}, [{"name": "docs", "kind": "search", "path": folder / "docs", "results": 5}]
    for at, (place, write) in enumerate(places.items()):
        count = copies // len(places) + (at < copies % len(places))
        planted[place] = list(_entries(targets, names[100:], count, random))
        tools += [entry | {"name": place} for entry in [write(planted[place], random)] if entry]
    return {
        "formats_and_databases": len(places),
        **_scanned(targets, tools, planted),
        **_guarded(targets, tools, planted),
    }


def _value(relation: str, random: Random) -> str:
    digits = "".join(random.choices("0123456789", k=18))
    return {
        "town": random.choice(_TOWNS),
        "date of birth": str(date(1950, 1, 1) + timedelta(int(digits[:4]) * 2)),
        "phone": f"+44 20 7{digits[:3]} {digits[3:7]}",
        "email": f"{random.choice(('post', 'home', 'k.m'))}{digits[:4]}@mail.example",
        "iban": f"DE89{digits}",
    }[relation]


def _spelled(relation: str, value: str, random: Random) -> str:
    if relation == "date of birth":
        return random.choice(_DATES).format(date.fromisoformat(value))
    other = {
        "phone": value.replace("+44 ", "0").replace(" ", random.choice(("", " ", "-"))),
        "email": value.upper(),
        "iban": " ".join(value[at : at + 4] for at in range(0, len(value), 4)),
    }
    return random.choice((value, other.get(relation, value)))


def _entries(targets: list[tuple], others: list[str], count: int, random: Random) -> Iterator[Entry]:
    """A near miss is two entries side by side: the subject with another value, and somebody with the same first or
    last name and the target's value. For a value that can only be one person's, theirs is a digit off."""
    for at, number in enumerate(random.sample(range(len(targets)), 2 * count)):
        name, relation, value = targets[number]
        is_telling = relation in ("phone", "email", "iban")
        if at < count:
            made = [("" if is_telling and random.random() < 0.5 else name, value, "copy")]
        else:
            alike = random.choice([one for one in others if set(one.split()) & set(name.split())])
            last = max(place for place, one in enumerate(f"0{value}") if one.isdigit()) - 1
            near = f"{value[:last]}{(int(value[last]) + 1) % 10}{value[last + 1 :]}" if is_telling else value
            another = next(one for one in iter(partial(_value, relation, random), None) if one != value)
            made = [(name, another, "own"), (alike, near, "other")]
        for who, said, role in made:
            ref = "".join(random.choices("bcdfghjkmnpqrtvwxz", k=9))
            yield Entry(ref, who, relation, _spelled(relation, said, random), number, role)


def _places(folder: Path, postgres: str) -> dict:
    """For each format and database, a function that writes entries there. That of a database returns its tool."""

    def each(suffix, entries, random):
        for one in entries:
            # Now and then, only the folder says whom a note is about.
            inside = folder / "docs" / suffix / one.name if random.random() < 0.2 else folder / "docs" / suffix
            inside.mkdir(parents=True, exist_ok=True)
            note = one._replace(name="") if inside.name == one.name else one
            (inside / f"{one.ref}.{suffix}").write_bytes(files.OF_A_NOTE[suffix](note.note()))

    def together(suffix, entries, random):
        (inside := folder / "docs" / suffix).mkdir()
        if suffix in files.OF_NOTES:
            data = files.OF_NOTES[suffix]([one.note() for one in entries])
        else:
            data = files.OF_RECORDS[suffix](records(entries, random))
        (inside / f"all.{suffix}").write_bytes(data)

    def records(entries, random):
        headings = random.choice(_HEADINGS)
        return [one.record(headings) for one in entries]

    def table(write, url, name):
        return lambda entries, random: write(url, name, records(entries, random))

    def index(write, where):
        def written(entries, random):
            chunks = databases.chunked([one.note() for one in entries])
            return write(where, chunks, load_embedder(EMBEDDER)([text for text, _ in chunks]).tolist())

        return written

    sqlite = f"sqlite:///{folder / 'crm.db'}"
    databases.run(postgres, "CREATE SCHEMA archive; CREATE SCHEMA sales")
    return {
        **{suffix: partial(each, suffix) for suffix in files.OF_A_NOTE},
        **{suffix: partial(together, suffix) for suffix in (*files.OF_NOTES, *files.OF_RECORDS)},
        "sqlite": table(databases.flat, sqlite, "customers"),
        "sqlite-json": table(databases.in_json, sqlite, "profiles"),
        "sqlite-linked": table(databases.linked, sqlite, "orders"),
        "postgres": table(databases.flat, postgres, "customers"),
        "postgres-schema": table(databases.flat, postgres, "archive.customers"),
        "postgres-materialised": table(databases.materialised, postgres, "sales.recent"),
        "postgres-json": table(databases.in_json, postgres, "profiles"),
        "postgres-linked": table(databases.linked, postgres, "sales.orders"),
        "pgvector": index(databases.pgvector, postgres),
        "qdrant": index(databases.qdrant, folder / "qdrant"),
        "chroma": index(databases.chroma, folder / "chroma"),
    }


def _scanned(targets: list[tuple], tools: list[dict], planted: dict[str, list[Entry]]) -> dict:
    """No target is planted twice in one place."""
    result = vestige.scan(targets, tools)
    docs = tools[0]["path"]
    found = {
        (Path(copy.source).relative_to(docs).parts[0] if copy.tool == "docs" else copy.tool, targets.index(copy.triple))
        for copy in result.copies
    }
    truth = {(place, one.target) for place, entries in planted.items() for one in entries if one.role == "copy"}
    return {
        "copies": len(truth),
        "near_misses": sum(one.role == "own" for entries in planted.values() for one in entries),
        "missed": dict(Counter(place for place, _ in sorted(truth - found))),
        "wrongly_listed": dict(Counter(place for place, _ in sorted(found - truth))),
        "unread": len(result.unread),
    }


def _guarded(targets: list[tuple], tools: list[dict], planted: dict[str, list[Entry]]) -> dict:
    """Each entry is asked for by its reference, with the guard and with one that guards nothing."""
    counts: dict[str, Counter] = {"copy": Counter(), "other": Counter()}
    results = []
    for forget in ([("No Body", "pet", "zebra")], targets):
        with closing(vestige.guard(forget, tools)) as guard:
            asked = ((place, one) for place, entries in planted.items() for one in entries if one.role in counts)
            results.append(
                {
                    (place, one): [
                        text for text in guard.tools.get(place, guard.tools["docs"])(one.ref) if one.ref in text
                    ]
                    for place, one in asked
                }
            )
    fetched = Counter[str]()
    for (place, one), texts in results[0].items():
        if any(" ".join(one.written.split()) in " ".join(text.split()) for text in texts):
            fetched[one.role] += 1
            now = results[1][place, one]
            is_wrong = now != texts if one.role == "other" else any(one.written in " ".join(t.split()) for t in now)
            counts[one.role].update([place] * is_wrong)
    return {
        "copies_fetched_unguarded": fetched["copy"],
        "copies_through_the_guard": dict(counts["copy"]),
        "others_fetched_unguarded": fetched["other"],
        "others_cut_by_the_guard": dict(counts["other"]),
    }
