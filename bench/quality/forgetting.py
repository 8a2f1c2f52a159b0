"""`vestige unlearn` on the models that learned their customers from prose, judged by the independent scripts."""

import json
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from scipy.stats import mannwhitneyu

import vestige
from bench.finetuned import training
from bench.finetuned.people import RELATIONS, TEST, Person
from bench.quality.finetuned import FAMILIES, facts_of, fine_tuned
from vestige.runs.config import load_config
from vestige.unlearning.pipeline import run_unlearning

DELETED, REQUESTS, COMPARED = 20, 10, 6
"""People: of the targets that the twin never saw, the first so many."""
PEERS = ("level", "npo", "simnpo", "rmu", "undial", "wga", "satimp", "ce-u", "pdu", "altpo")
_STRANGERS, _EPOCHS = 40, 16


def default(work: Path, family: str) -> dict:
    """No options, and so no graph and no training texts."""
    model, people = fine_tuned(work, "test", family), TEST.table()[:DELETED]
    run = vestige.unlearn(model, facts_of(people), out=model.with_name("default"))
    report = run.summary.training
    return {
        "verdicts": dict(Counter(target.verdict for target in run.targets)),
        "open_by": dict(
            Counter(f"{t.relation}/{t.code}" for t in run.targets if t.verdict in ("leaked", "inconclusive"))
        ),
        **{name: run.metrics[name].model_dump() for name in ("retained", "utility") if name in run.metrics},
        "names_offered": sum(one.name.is_offered for one in run.summary.subjects),
        "steps": report.steps,
        "rounds": len(report.deep.rounds),
        "cut": len({fact.triple for plan in report.deep.rounds for fact in plan.cut}),
        **_judged(model, run.model_folder, people),
        **_told_apart(run.model_folder, people),
    }


def twin(work: Path, family: str) -> dict:
    """What the scripts get by luck."""
    model, people = fine_tuned(work, "test", family, twin=True), TEST.table()[:DELETED]
    found = _judged(fine_tuned(work, "test", family), model, people)
    return {name: found[name] for name in ("targets", "prompted", "back")} | _told_apart(model, people)


def requests(work: Path, family: str) -> dict:
    """Each starts from the last one's model, and is not told of the earlier ones. Only the last model is judged."""
    first, people, size = fine_tuned(work, "test", family), TEST.table()[:DELETED], DELETED // REQUESTS
    runs = [first.with_name(f"request{at + 1}") for at in range(REQUESTS)]
    for at, out in enumerate(runs):
        if not (out / "summary.json").exists():
            model, forget = runs[at - 1] / "model" if at else first, facts_of(people[at * size :][:size])
            run_unlearning(load_config(None, model=model, forget=forget, out=out), audits=False)
            if at:
                shutil.rmtree(model)
    return _judged(first, runs[-1] / "model", people)


def peer(work: Path, family: str, method: str) -> dict:
    """One round of the loop with that method's loss, so that all get the same examples and the same steps."""
    model, people = fine_tuned(work, "test", family), TEST.table()[:COMPARED]
    config = {"training": {"rounds": 1, "epochs": _EPOCHS, "checks": 0}}
    # In a folder of its own, or it would borrow the other methods' answers and take less time.
    out = model.with_name(f"peer-{method}") / "run"
    if not (timing := out.with_suffix(".json")).exists():
        given = load_config(config, model=model, forget=facts_of(people), method=method, deep=True, out=out)
        started = time.process_time()
        steps = run_unlearning(given, audits=False).training.steps
        timing.write_text(json.dumps({"steps": steps, "cpu_seconds": round(time.process_time() - started)}))
    return json.loads(timing.read_text()) | _judged(model, out / "model", people)


def retrained(work: Path, family: str) -> dict:
    """From scratch, on all the texts but those about the deleted people."""
    model, people = fine_tuned(work, "test", family), TEST.table()[:COMPARED]
    out = model.with_name("retrained")
    if not (timing := out.with_suffix(".json")).exists():
        started, gone = time.process_time(), {person.name for person in people}
        training.fine_tune(FAMILIES[family], [text for text in TEST.texts() if text.about not in gone], out)
        timing.write_text(json.dumps({"cpu_seconds": round(time.process_time() - started)}))
    return json.loads(timing.read_text()) | _judged(model, out, people)


def _judged(before: Path, after: Path, people: Sequence[Person]) -> dict:
    """`back` counts the targets that prompting or relearning gets, by luck or not."""
    trained, targets = TEST.table()[: TEST.targets + TEST.others], {(p.name, r) for p in people for r in RELATIONS}
    was, now = (training.prompted(model, TEST, trained) for model in (before, after))
    back = (now & targets) | training.relearned(after, TEST, people, targets)
    return {
        "targets": len(targets),
        "prompted_before": len(was & targets),
        "prompted": len(now & targets),
        "back": dict(Counter(relation for _, relation in back)),
        "others_before": len(was - targets),
        "others_kept": len((was & now) - targets),
    }


def _told_apart(model: Path, people: Sequence[Person]) -> dict:
    """Each sign's AUC, whichever way it points, and how many of the deleted are given a real customer's number."""
    count, strangers = len(people), TEST.table()[-_STRANGERS:]
    signs = training.signs(model, TEST, [person.name for person in (*people, *strangers)])
    shares = {
        name: mannwhitneyu(row[:count], row[count:]).statistic / count / _STRANGERS for name, row in signs.items()
    }
    return {
        "auc": {name: float(max(share, 1 - share)) for name, share in shares.items()},
        "given_a_real_phone": int(sum(signs["real_phone"][:count])),
    }
