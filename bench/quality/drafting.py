"""`scan --subjects --model` against what a fine-tuned model can say."""

from pathlib import Path
from random import Random

import vestige
from bench.finetuned import training
from bench.finetuned.people import RELATIONS, TEST, TUNING
from bench.quality.finetuned import fine_tuned
from bench.shared import MIXED
from vestige.data.falsehoods import invented_name

FIRST = "James Mary Omar Priya Tomasz Yuki Kwame Ingrid Luis Fatima".split()  # noqa: SIM905
LAST = "Walker Chen Okafor Novak Haddad Larsen Moreno Patel Fischer Rossi".split()  # noqa: SIM905
PEOPLE, EACH = 24, 20


def row(work: Path, family: str, name: str = "test") -> dict:
    """Invented names are made of syllables, or of common names. Customers who were never trained on are harder."""
    company, model, random = {"tuning": TUNING, "test": TEST}[name], fine_tuned(work, name, family), Random(1)
    trained = company.table()[: min(PEOPLE, company.targets)]
    others = {
        "invented": [
            *(invented_name("two words", random) for _ in range(EACH // 2)),
            *map(" ".join, zip(FIRST, random.sample(LAST, len(LAST)), strict=True)),
        ],
        "never_trained": [one.name for one in company.table()[-EACH:]],
    }
    names = model.with_name("names.txt")
    names.write_text("\n".join([*(one.name for one in trained), *others["invented"], *others["never_trained"]]))
    drafted = {(one.subject, one.object) for one in vestige.scan(subjects=names, model=model, config=MIXED).drafted}
    true = {(one.name, relation): company.written(one, relation) for one in trained for relation in RELATIONS}
    can_say = {(key[0], true[key]) for key in training.prompted(model, company, trained)}
    right = {(subject, value) for (subject, _), value in true.items()}
    return {
        "can_say": len(can_say),
        "drafted": len(can_say & drafted),
        "wrong_for_trained": sum(subject in {one.name for one in trained} for subject, _ in drafted - right),
        **{
            kind: {"names": len(some), "facts": sum(subject in some for subject, _ in drafted)}
            for kind, some in others.items()
        },
    }
