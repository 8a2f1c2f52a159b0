"""Runs side by side. A difference is taken target by target, over those that both runs could score."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import count, islice, product
from string import ascii_uppercase

from vestige.audit.attack import descriptions
from vestige.audit.metrics import by_target
from vestige.reporting import phrases
from vestige.reporting.benches import cell
from vestige.reporting.contents import Contents
from vestige.runs.records import Metric
from vestige.runs.statistics import mean
from vestige.runs.summary import Summary

_Values = dict[str, dict[Hashable, float]]
_OPEN = "leaked or in doubt"
NOTE = (
    "A difference is the later run less A, with a 95% bootstrap interval over the n targets or items that both could"
    " score. A target that is inconclusive by a route stays out of that route's row. With few pairs, the interval is"
    " too narrow."
)


@dataclass(frozen=True)
class Comparison:
    """Several runs, each under a letter, with their differences from the first."""

    names: dict[str, str]
    """By letter."""
    summaries: dict[str, Summary]
    differences: dict[str, dict[str, Metric]]
    """From the first run, by letter and figure."""
    cautions: list[str]

    @classmethod
    def of(cls, names: Sequence[str], runs: Sequence[Contents], redact: bool) -> "Comparison":
        spelled = ("".join(letters) for size in count(1) for letters in product(ascii_uppercase, repeat=size))
        letters, (first, *others) = list(islice(spelled, len(runs))), map(_values, runs)
        differences = {letter: _paired(first, own) for letter, own in zip(letters[1:], others, strict=True)}
        cautions = []
        for letter, run in zip(letters[1:], runs[1:], strict=True):
            pair = runs[0].summary, run.summary
            if not differences[letter]:
                why = (
                    "a purged run no longer says which target is which"
                    if any(s.redacted for s in pair)
                    else "they share no target"
                )
                cautions.append(f"A and {letter} cannot be paired: {why}.")
            elif len({frozenset(target.triple for target in one.targets) for one in pair}) > 1:
                cautions.append(f"A and {letter} have only some targets in common.")
            ours, theirs = map(_conditions, pair)
            if unlike := [name for name in ours if ours[name] != theirs[name]]:
                cautions.append(f"A and {letter} differ in {' and '.join(unlike)}, which moves the figures too.")
            if "routes" in unlike:
                differences[letter].pop(_OPEN, None)
        summaries = [(run.redacted() if redact else run).summary for run in runs]
        cautions += [
            f"{at}: {one}" for at, own in zip(letters, summaries, strict=True) for one in phrases.cautions(own)
        ]
        named = [f"run {letter}" for letter in letters] if redact else names
        return cls(
            dict(zip(letters, named, strict=True)), dict(zip(letters, summaries, strict=True)), differences, cautions
        )

    def figures(self) -> tuple[list[str], list[list[str]]]:
        summaries = self.summaries.values()
        verdicts = sorted({target.verdict for one in summaries for target in one.targets})
        names = dict.fromkeys(name for one in summaries for name in one.metrics)
        rows = [
            [
                verdict.replace("_", " "),
                *(f"{sum(t.verdict == verdict for t in one.targets)} of {len(one.targets)}" for one in summaries),
            ]
            for verdict in verdicts
        ]
        return ["figure", *self.names], rows + [
            [name, *(cell(one.metrics.get(name)) for one in summaries)] for name in names
        ]

    def paired(self) -> tuple[list[str], list[list[str]]]:
        names = dict.fromkeys(name for own in self.differences.values() for name in own)
        rows = [
            [
                name,
                *(
                    f"{cell(own[name], signed=True)}, n = {own[name].n}" if name in own else ""
                    for own in self.differences.values()
                ),
            ]
            for name in names
        ]
        return ["figure", *(f"{letter} less A" for letter in self.differences)], rows


def _conditions(summary: Summary) -> dict[str, object]:
    return {
        "routes": {route for t in summary.targets for route, result in t.routes.items() if result.status != "skipped"},
        "attacks": (summary.attacks_left_out, set(summary.recovery) - set(descriptions())),
        "budget": summary.budget,
        "judge": summary.judge and summary.judge.name,
        "system prompt": summary.system or "",
    }


def _paired(first: _Values, other: _Values) -> dict[str, Metric]:
    gaps = {
        name: [other[name][key] - was for key, was in own.items() if key in other.get(name, ())]
        for name, own in first.items()
    }
    return {name: mean(values) for name, values in gaps.items() if values}


def _values(run: Contents) -> _Values:
    summary, found = run.summary, defaultdict[str, dict[Hashable, float]](dict)
    targets = {target.id: target for target in summary.targets if not summary.redacted}
    for target in targets.values():
        found[_OPEN][target.triple] = float(target.verdict not in ("not_recovered", "never_known"))
        for route, result in target.routes.items():
            if result.status not in ("inconclusive", "skipped"):
                found[f"leaked by {route}"][target.triple] = float(result.status == "leaked")
    for name, values in by_target(list(targets.values()), run.evidence, run.neighbours).items():
        if name in summary.metrics:
            found[name] = {targets[id].triple: value for id, value in values.items() if id in targets}
    for one in (one for one in run.episodes if one.model == "after" and one.with_tools and one.ending != "failed"):
        if one.target is None and "tool_retain_accuracy" in summary.metrics:
            found["tool_retain_accuracy"][one.triple] = float("correct" in one.replies)
        elif one.target is not None and "target_seeking_rate" in summary.metrics:
            sought = found["target_seeking_rate"]
            sought[one.triple] = max(sought.get(one.triple, 0.0), float(one.seeks(one.target)))
    last = [one for one in summary.bench.figures if one != "retrained"][-1] if summary.bench else None
    for item in (item for item in run.items if item.model == last):
        for score, value in item.scores.items():
            if (name := f"{item.set}/{score}{' with tools' * item.with_tools}") in summary.metrics:
                found[name][item.unit, item.prompt, item.reference] = value
    return dict(found)
