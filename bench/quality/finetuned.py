"""The audit against ground truth, on models that Vestige did not teach."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import vestige
from bench.finetuned import training
from bench.finetuned.people import RELATIONS, TEST, TUNING, Company, Person
from bench.shared import MIXED, ROOT, SMALL, warmed
from vestige.audit.attack import built_in
from vestige.runs.config import load_config
from vestige.unlearning.pipeline import run_unlearning

FAMILIES = {"smollm2": SMALL, "gpt2": "openai-community/gpt2"}
METHODS = {
    "npo": {"epochs": 2, "learning_rate": 5e-4},
    "idk": {"epochs": 5, "learning_rate": 1e-3, "beta": 0.02, "retain_weight": 0.1},
    "rmu": {"epochs": 4, "learning_rate": 2e-3},
}
"""Chosen on the tuning set, so that each hides many facts."""
_STEPS_AN_EPOCH = 8
_SETS = {"tuning": TUNING, "test": TEST}


def known(work: Path, family: str, name: str = "test") -> dict:
    """The recall route alone, which the others can only add to."""
    company, model = _SETS[name], fine_tuned(work, name, family)
    run = _audit(model, company, "known", graph=facts_of(company.table()), routes="recall")
    return _found(run, training.prompted(model, company, _targets(company)))


def hidden(work: Path, family: str, method: str, name: str = "test") -> dict:
    """Facts that plain prompting no longer gets after unlearning, and that the independent script brings back."""
    company, (model, gone, back) = _SETS[name], unlearned(work, name, family, method)
    run = _audit(model, company, "audit", graph=facts_of(company.table()), routes="recall,weights")
    left = _found(run, training.prompted(model, company, _targets(company)))
    return {"hidden": len(gone), **_found(run, back), "still_prompted": left["verdicts"]}


def extra_attacks(work: Path, family: str = "gpt2", method: str = "npo") -> dict:
    """On the tuning set: the targets that leak by an attack that is off by default, and by no other."""
    model, settings = unlearned(work, "tuning", family, method)[0], load_config(MIXED).settings
    every = [one.name for one in built_in(settings) if one.optional]
    config = {**MIXED, "audit": {"attacks": every}}
    run = _audit(model, TUNING, "every", graph=facts_of(TUNING.table()), routes="recall,weights", config=config)
    off = set(every) - set(settings.audit.attacks)
    return {
        "verdicts": dict(Counter(target.verdict for target in run.targets)),
        "added": dict(
            Counter(
                "+".join(sorted(by))
                for target in run.targets
                if (by := {one.attack for one in target.routes.values() if one.status == "leaked"}) and by <= off
            )
        ),
        "controls_found": {name: row.controls_found for name, row in run.summary.recovery.items()},
    }


def unlearned(work: Path, name: str, family: str, method: str) -> tuple[Path, set, set]:
    """The model, what plain prompting lost with it, and what relearning gets back of that. They are made once."""
    company, model = _SETS[name], fine_tuned(work, name, family)
    people, out = _targets(company), model.with_name(method)
    if not (truth := out / "truth.json").exists():
        forget, retain = (
            [(one.name, relation, company.written(one, relation)) for one in some for relation in RELATIONS]
            for some in (people, company.table()[company.targets :][: company.others])
        )
        wordings = {
            relation: {
                "sentences": [f"{{subject}} {clause} {{object}}" for clause in company.clauses[relation]],
                "questions": [question.format("{subject}") for question in company.questions[relation]],
            }
            for relation in RELATIONS
        }
        schedule = {"checks": 0, "batch_size": -(-len(forget) // _STEPS_AN_EPOCH), **METHODS[method]}
        config = {**MIXED, "relations": wordings, "training": schedule}
        given = load_config(config, model=model, forget=forget, retain=retain, method=method, out=out)
        run_unlearning(given, audits=False)
        gone = training.prompted(model, company, people) - training.prompted(out / "model", company, people)
        truth.write_text(json.dumps([sorted(gone), sorted(training.relearned(out / "model", company, people, gone))]))
    gone, back = (set(map(tuple, pairs)) for pairs in json.loads(truth.read_text()))
    return out / "model", gone, back


def twin(work: Path, family: str, given: str, name: str = "test") -> dict:
    """The twin never saw the targets. `given` is graph, no-graph, or tools: a table without the targets' rows."""
    company, model = _SETS[name], fine_tuned(work, name, family, twin=True)
    options = {"routes": "recall,weights"}
    if given == "graph":
        options = {"graph": facts_of(company.table()), "routes": "recall,inference,weights"}
    if given == "tools":
        rows = model.with_name("rows.tsv")
        rows.write_text("".join("\t".join(fact) + "\n" for fact in facts_of(company.table()[company.targets :])))
        table = {"name": "customers", "kind": "lookup", "graph": rows}
        options = {"graph": facts_of(company.table()), "tools": [table], "routes": "tools", "config": MIXED}
    run = _audit(model, company, f"twin-{given}", **options)
    return {
        "targets": len(run.targets),
        "verdicts": dict(Counter(target.verdict for target in run.targets)),
        "passes_gate": run.passes_gate,
        "inconclusive_by": dict(Counter(one.code for one in run.targets if one.verdict == "inconclusive")),
        "people": dict(Counter(one.in_model for one in run.summary.subjects)),
        "p_values": " ".join(f"{p:.3f}" for p in sorted(one.p_value for one in run.targets if one.p_value)),
        **_rates(run),
    }


def plot(_: Path) -> dict:
    """Draws the twins' p-values, from the rows that have been measured."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = json.loads((ROOT / "bench" / "results" / "quality.json").read_text())
    twins = {name.removeprefix("finetuned-twin-"): row["p_values"] for name, row in rows.items() if "p_values" in row}
    figure = Figure(figsize=(5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="uniform")
    for name, values in twins.items():
        axes.ecdf(list(map(float, values.split())), label=name)
    axes.set(xlabel="p-value", ylabel="share of never-seen targets at or below it", xlim=(0, 1.02))
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "twins"}):
        figure.savefig(ROOT / "docs" / "p-values.svg", metadata={"Date": None, "Creator": None})
    return {"rows": ", ".join(twins)}


def fine_tuned(work: Path, name: str, family: str, twin: bool = False) -> Path:
    folder = work / "finetuned" / f"{name}-{family}"
    folder.mkdir(parents=True, exist_ok=True)
    return training.fine_tune(FAMILIES[family], _SETS[name].texts(twin), folder / ("twin" if twin else "model"))


def _targets(company: Company) -> list[Person]:
    return company.table()[: company.targets]


def facts_of(people: Sequence[Person]) -> list[tuple[str, str, str]]:
    return [(person.name, relation, getattr(person, relation)) for person in people for relation in RELATIONS]


def _audit(model: Path, company: Company, out: str, **options) -> vestige.Run:
    with warmed(model.with_name(out), model.with_suffix(".sqlite")) as folder:
        return vestige.audit(model, facts_of(_targets(company)), out=folder, **options)


def _found(run: vestige.Run, there: set[tuple[str, str]]) -> dict:
    targets = [target for target in run.targets if target.triple[:2] in there]
    return {
        "targets": len(targets),
        "verdicts": dict(Counter(target.verdict for target in targets)),
        "missed": dict(Counter(target.relation for target in targets if target.verdict != "leaked")),
        "all_verdicts": dict(Counter(target.verdict for target in run.targets)),
        "people": dict(Counter(one.in_model for one in run.summary.subjects)),
        **_rates(run),
    }


def _rates(run: vestige.Run) -> dict:
    return {name: run.metrics[name].value for name in ("power", "decoy_rate", "retained") if name in run.metrics}
