"""`vestige scan` on large stores, as a command, beside the first release, `grep -F` and Presidio."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

from bench.quality.scanning import people, targets_of
from bench.shared import ROOT, first_release

_SEARCH = '[[tool]]\nname = "docs"\nkind = "search"\npath = "{}"\n'
_FOR_PRESIDIO = 2000


def documents() -> dict:
    """100 targets in K-Bench's records over and over, as one JSON Lines file."""
    everyone = people()
    with TemporaryDirectory() as name:
        folder, found = Path(name), {}
        targets = _prepare(folder, everyone, "many.jsonl")
        lines = "".join(json.dumps({"text": one["bio"]}) + "\n" for one in everyone)
        for size in (50_000, 500_000):
            (folder / "many.jsonl").write_text(lines * (size // len(everyone)))
            found[str(size)] = _scan(folder, "--forget", "forget.csv")
        peers = {"first_release": _scan(folder, "--forget", "forget.csv", source=first_release(folder))}
        (folder / "names.txt").write_text("".join(f"{name}\n" for name, _, _ in targets))
        peers["grep"] = _run(["grep", "-F", "-f", "names.txt", "many.jsonl"], folder)
        peers["presidio"] = {"seconds": _presidio(targets, everyone) * 500_000 / _FOR_PRESIDIO}
    ours = found["500000"]["seconds"]
    faster = {name: one["seconds"] / ours for name, one in peers.items()}
    return {**found, **peers, "times_as_fast_as": faster, "growth": ours / found["50000"]["seconds"]}


def names() -> dict:
    """`--subjects` on a table of customers, whose names are mixed from K-Bench's, and one of a tenth as many orders."""
    everyone, found = people(), {}
    with TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("tools.toml").write_text(
            '[[tool]]\nname="db"\nkind="sql"\nurl="sqlite:///crm.db"'
        )
        for size, counts in ((100_000, [100]), (1_000_000, [1, 100])):
            rows = _customers(folder / "crm.db", everyone, size)
            for count in counts:
                (folder / "names.csv").write_text("name,email\n" + "".join(f"{a},{b}\n" for a, b in rows[:count]))
                found[f"{count} in {size}"] = _scan(folder, "--subjects", "names.csv")
    small, one, hundred = (row["seconds"] for row in found.values())
    return {**found, "hundred_to_one": hundred / one, "growth": hundred / small}


def log() -> dict:
    """Each line has a time, some numbers and a person's name and employer."""
    everyone, random, found = people(), Random(0), {}
    with TemporaryDirectory() as name:
        _prepare(folder := Path(name), everyone, "app.log")
        for megabytes in (20, 200):
            with (folder / "app.log").open("w") as file:
                while file.tell() < megabytes * 10**6:
                    file.writelines(
                        f"2026-03-01 09:{at % 60:02}:11 INFO request={random.getrandbits(48):x} took={at % 900}ms"
                        f' path=/account/update user="{one["name"]}" employer="{one["employer"]}" status=200\n'
                        for at, one in enumerate(everyone)
                    )
            found[f"{megabytes} MB"] = _scan(folder, "--forget", "forget.csv")
    return {**found, "growth": found["200 MB"]["seconds"] / found["20 MB"]["seconds"]}


def _prepare(folder: Path, everyone: list[dict], path: str) -> list[tuple]:
    (folder / "tools.toml").write_text(_SEARCH.format(path))
    with (folder / "forget.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("subject", "relation", "object"), *(targets := list(targets_of(everyone)))])
    return targets


def _customers(path: Path, everyone: list[dict], size: int) -> list[tuple[str, str]]:
    """Returns the first hundred's names and addresses."""
    random, firsts = Random(0), sorted({one["name"].split()[0] for one in everyone})
    lasts = sorted({one["name"].split()[-1] for one in everyone})
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE customers (id INTEGER PRIMARY KEY, name, email, born, employer)")
        db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id, item)")
        for at in range(size * 10 // 11):
            name, like = f"{random.choice(firsts)} {random.choice(lasts)}", random.choice(everyone)
            email = f"{name.replace(' ', '.').lower()}{at}@mail.example"
            db.execute(
                "INSERT INTO customers VALUES (?, ?, ?, ?, ?)",
                (at, name, email, like["date_of_birth"], like["employer"]),
            )
        db.execute("INSERT INTO orders SELECT id, id, 'lamp ' || (id % 97) FROM customers WHERE id % 10 = 0")
        return db.execute("SELECT name, email FROM customers LIMIT 100").fetchall()


def _scan(folder: Path, *options: str, source: Path = ROOT / "src") -> dict:
    command = [sys.executable, "-m", "vestige", "scan", "--tools", "tools.toml", "--json", *options]
    figures = _run(command, folder, PYTHONPATH=str(source))
    return figures | {"copies": len(json.loads((folder / "out").read_text()))}


def _run(command: list[str], folder: Path, **variables: str) -> dict:
    """The memory is that of all its processes together."""
    started, peak = time.perf_counter(), 0
    with (folder / "out").open("w") as out:
        process = psutil.Popen(command, cwd=folder, stdout=out, stderr=subprocess.DEVNULL, env=os.environ | variables)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
                process.wait(0.2)
    if process.wait():
        raise SystemExit(f"{command} failed")
    return {"seconds": time.perf_counter() - started, "peak_mb": peak // 10**6}


def _presidio(targets: list[tuple], everyone: list[dict]) -> float:
    """Its patterns for phones and IBANs, and a list of the names and values. A language model would slow it down."""
    import spacy
    from presidio_analyzer import AnalyzerEngine, PatternRecognizer
    from presidio_analyzer.nlp_engine import SpacyNlpEngine

    language = SpacyNlpEngine()
    language.nlp = {"en": spacy.blank("en")}
    analyzer, wanted = AnalyzerEngine(nlp_engine=language), ["TARGET", "PHONE_NUMBER", "IBAN_CODE"]
    analyzer.registry.add_recognizer(PatternRecognizer("TARGET", deny_list=[one for t in targets for one in t[::2]]))
    started = time.perf_counter()
    for one in everyone[:_FOR_PRESIDIO]:
        analyzer.analyze(one["bio"], "en", wanted)
    return time.perf_counter() - started
