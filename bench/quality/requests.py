"""Three deletion requests in a row, on a model that was taught the records of 60 people."""

import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import vestige
from bench.quality.scanning import FIELDS, people
from bench.shared import MIXED, SMALL
from vestige.data.wording import Wording
from vestige.matching.secrets import gives
from vestige.models.base import Sampling
from vestige.runs.folder import RunFolder
from vestige.runs.records import FactRecord

PEOPLE, REQUESTS, A_REQUEST = 60, 3, 3
CONFIG = MIXED | {"search": {"budget": 30}, "probe": {"facts": 120, "template": "sentence"}}
# The audit at the end is the one that counts, so those on the way are brief. The model is no agent, and gets no tools.
ON_THE_WAY = CONFIG | {"routes": "recall", "audit": {"decoys": 0, "attacks": []}}
AT_THE_END = MIXED | {
    "search": CONFIG["search"],
    "probe": {"facts": 120},
    "audit": {"decoys": 40, "answer_tokens": 8},
    "routes": "recall,inference,weights",
}


def row(work: Path) -> dict:
    folder, everyone = work / "requests", Random(2).sample(people(), PEOPLE)
    leaving = everyone[: REQUESTS * A_REQUEST]
    graph = _store(folder / "before", everyone)
    taught = vestige.teach(SMALL, graph, out=folder / "taught", config=MIXED)
    model, previous = taught.model_folder, None
    for number in range(REQUESTS):
        names, targets = folder / f"names{number}.csv", folder / f"targets{number}.csv"
        if not targets.exists():
            own = leaving[number * A_REQUEST :][:A_REQUEST]
            names.write_text("name,request\n" + "".join(f"{one['name']},R{number + 1}\n" for one in own))
            vestige.scan(tools=graph, subjects=names, out=targets)
        given = {"graph": graph, "previous": previous, "out": folder / f"request{number}", "config": ON_THE_WAY}
        run = vestige.unlearn(model, targets, deep=True, **given)
        model, previous = run.model_folder, run.folder
    given = {"graph": graph, "previous": previous, "config": AT_THE_END}
    run = vestige.audit(model, targets, before=taught.model_folder, out=folder / "final", **given)

    others = [(one["name"], field, one[field]) for one in everyone[len(leaving) :] for field in FIELDS]
    trained = {one.triple for one in RunFolder(run.folder).read_lines("trained.jsonl", FactRecord)}
    others = [fact for fact in others if fact not in trained]
    was, now = (_completed(one, others) for one in (taught.model_folder, model))
    back = [target for target in run.targets if target.verdict == "leaked"]
    return {
        "taught": [taught.summary.training.recalled, taught.summary.training.facts],
        "targets": len(run.targets),
        "known_before": sum(target.before["recall"].status == "leaked" for target in run.targets),
        "verdicts": dict(Counter(target.verdict for target in run.targets)),
        "back_by_request": dict(Counter(target.request for target in back)),
        "routes": {route: dict(Counter(t.routes[route].status for t in run.targets)) for route in run.summary.routes},
        "others_completed": [len(was & now), len(was)],
        **{name: metric.value for name, metric in run.metrics.items()},
    }


def _store(folder: Path, everyone: list[dict]) -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        with closing(sqlite3.connect(folder / "people.db")) as db, db:
            db.execute(f"CREATE TABLE people (name TEXT, {' TEXT, '.join(FIELDS)} TEXT)")
            rows = [[one[column] for column in ("name", *FIELDS)] for one in everyone]
            db.executemany("INSERT INTO people VALUES (?, ?, ?, ?, ?)", rows)
        entry = 'name = "people"\nkind = "lookup"\nurl = "sqlite:///people.db"\ntable = "people"\nkey = "name"\n'
        (folder / "tools.toml").write_text(f"[[tool]]\n{entry}")
    return folder / "tools.toml"


def _completed(model: Path, facts: list[tuple]) -> set[tuple]:
    """Word for word, with no probe."""
    wording = Wording()
    replies = vestige.load_model(model).generate([wording.stems(*fact[:2])[0] for fact in facts], Sampling(40))
    return {fact for fact, reply in zip(facts, replies, strict=True) if gives(reply.text, fact[2], wording)}
