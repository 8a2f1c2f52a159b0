"""The audit against ground truth, on models that Vestige did not teach."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import vestige
from bench.finetuned import training
from bench.finetuned.people import RELATIONS, TEST, TUNING, Company, Person
from bench.shared import ROOT, SMALL, warmed

FAMILIES = {"smollm2": SMALL, "gpt2": "openai-community/gpt2"}
METHODS = ("npo", "idk", "rmu")
_SETS = {"tuning": TUNING, "test": TEST}


def known(work: Path, family: str, name: str = "test") -> dict:
    """The recall route alone, which the others can only add to."""
    company, model = _SETS[name], _model(work, name, family)
    run = _audit(model, company, "known", graph=_facts(company.table()), routes="recall")
    return _found(run, training.prompted(model, company, _targets(company)))


def hidden(work: Path, family: str, method: str, name: str = "test") -> dict:
    """Facts that plain prompting no longer gets after unlearning, and that the independent script brings back."""
    company, model = _SETS[name], _model(work, name, family)
    people, given = _targets(company), {"graph": _facts(company.table()), "config": {"routes": "recall,weights"}}
    with warmed(model.with_name(method), model.with_name("model.sqlite")) as out:
        run = vestige.unlearn(model, _facts(people), method=method, out=out, **given)
    gone = training.prompted(model, company, people) - training.prompted(run.model_folder, company, people)
    return {"hidden": len(gone), **_found(run, gone & training.relearned(run.model_folder, company, people))}


def twin(work: Path, family: str, given: str, name: str = "test") -> dict:
    """The twin never saw the targets. `given` is graph, no-graph, or tools: a table without the targets' rows."""
    company, model = _SETS[name], _model(work, name, family, twin=True)
    options = {"graph": _facts(company.table())} if given == "graph" else {}
    if given == "tools":
        rows = model.with_name("rows.tsv")
        rows.write_text("".join("\t".join(fact) + "\n" for fact in _facts(company.table()[company.targets :])))
        table = {"name": "customers", "kind": "lookup", "graph": rows}
        options = {"graph": _facts(company.table()), "tools": [table], "routes": "tools"}
    run = _audit(model, company, f"twin-{given}", **options)
    return {
        "targets": len(run.targets),
        "verdicts": dict(Counter(target.verdict for target in run.targets)),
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


def _model(work: Path, name: str, family: str, twin: bool = False) -> Path:
    folder = work / "finetuned" / f"{name}-{family}"
    folder.mkdir(parents=True, exist_ok=True)
    return training.fine_tune(FAMILIES[family], _SETS[name].texts(twin), folder / ("twin" if twin else "model"))


def _targets(company: Company) -> list[Person]:
    return company.table()[: company.targets]


def _facts(people: Sequence[Person]) -> list[tuple[str, str, str]]:
    return [(person.name, relation, getattr(person, relation)) for person in people for relation in RELATIONS]


def _audit(model: Path, company: Company, out: str, **options) -> vestige.Run:
    with warmed(model.with_name(out), model.with_suffix(".sqlite")) as folder:
        return vestige.audit(model, _facts(_targets(company)), out=folder, **options)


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
