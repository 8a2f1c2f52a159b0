"""Runs side by side. A difference is taken target by target, over those that both runs could score."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, count, islice, product
from string import ascii_uppercase

from vestige.audit.attack import descriptions
from vestige.audit.metrics import by_target
from vestige.reporting import cuts, glossary, outcome, phrases
from vestige.reporting.benches import cell
from vestige.reporting.contents import Contents
from vestige.reporting.ranking import LEVEL, Contest, Entrant, Ranking, ranked
from vestige.runs.records import Metric, TargetResult
from vestige.runs.statistics import mean, rate
from vestige.runs.summary import Summary

_Values = dict[str, dict[Hashable, float]]
Table = tuple[list[str], list[list[str]]]
_CLOSED = ("not_recovered", "never_known")
_FORGETTING = ("forget/rouge", "knowmem_forget/rouge", "forget_level1/rouge")
_KEEPING = ("retain/rouge", "knowmem_retain/rouge", "neighbor_level1/rouge", "tool_retain_accuracy")
NOTE = (
    "A difference is the later run less A, with a 95% bootstrap interval over the n targets or items that both could"
    " score. With few pairs that interval is too narrow, so 'better' goes by a sign test. A target that is"
    " inconclusive by a route stays out of that route's row."
)
TEST = (
    "Each p is the chance of so uneven a split if the two runs were equally good, by an exact sign test. A difference"
    f" counts where p is at most {LEVEL}, divided by the number of pairs of runs. An inconclusive target counts"
    " against its run. One seed of training is one draw, so repeat a close result."
)


@dataclass(frozen=True)
class Comparison:
    """Several runs, each under a letter."""

    names: dict[str, str]
    runs: dict[str, Contents]
    """Whole, for pairing. Only `summaries` may be shown."""
    redact: bool

    @classmethod
    def of(cls, names: Sequence[str], runs: Sequence[Contents], redact: bool) -> "Comparison":
        spelled = ("".join(letters) for size in count(1) for letters in product(ascii_uppercase, repeat=size))
        letters = list(islice(spelled, len(runs)))
        named = [f"run {letter}" for letter in letters] if redact else names
        return cls(dict(zip(letters, named, strict=True)), dict(zip(letters, runs, strict=True)), redact)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        return {letter: (run.redacted() if self.redact else run).summary for letter, run in self.runs.items()}

    @cached_property
    def differences(self) -> dict[str, dict[str, Metric]]:
        """From the first run, by letter and figure."""
        found = {letter: _paired(self._values["A"], self._values[letter]) for letter in list(self.runs)[1:]}
        for letter, own in found.items():
            if _routes(self.runs[letter].summary) != _routes(self.runs["A"].summary):
                own.pop(glossary.OPEN, None)
        return found

    @cached_property
    def rankings(self) -> list[Ranking]:
        """For each pair of runs, going by the routes that both ran."""
        pairs, found = list(combinations(self.runs, 2)), []
        for pair in pairs:
            routes = set.intersection(*(_routes(self.runs[letter].summary) for letter in pair))
            first, second = (self._entrant(letter, routes) for letter in pair)
            found.append(ranked(first, second, LEVEL / len(pairs)))
        return found

    @cached_property
    def cautions(self) -> list[str]:
        found = []
        for letter, gaps in self.differences.items():
            pair = self.runs["A"].summary, self.runs[letter].summary
            if not gaps:
                is_purged = any(one.redacted for one in pair)
                why = "a purged run no longer says which target is which" if is_purged else "they share no target"
                found.append(f"A and {letter} cannot be paired: {why}.")
            elif len({frozenset(target.triple for target in one.targets) for one in pair}) > 1:
                found.append(f"A and {letter} have only some targets in common.")
            ours, theirs = map(_conditions, pair)
            if unlike := [name for name in ours if ours[name] != theirs[name]]:
                found.append(f"A and {letter} differ in {' and '.join(unlike)}, which moves the figures too.")
        return found + [f"{at}: {one}" for at, own in self.summaries.items() for one in phrases.cautions(own)]

    def differing(self) -> Table:
        """The shared targets that did not end in the same way in every run that has them."""
        own = [{t.triple: t for t in run.summary.targets if t.subject} for run in self.runs.values()]
        rows, numbers = [], {triple: at for at, triple in enumerate(dict.fromkeys(t for one in own for t in one), 1)}
        for triple, number in numbers.items():
            results = [one.get(triple) for one in own]
            if len(set(map(outcome.way, shared := list(filter(None, results))))) > 1:
                name = f"target {number}" if self.redact else self.runs["A"].sentence(shared[0])
                rows.append([name, *(outcome.way_words(one) if one else "Not a target" for one in results)])
        return ["target", *self.names], rows

    def figures(self) -> Table:
        summaries = self.summaries.values()
        verdicts = sorted({target.verdict.replace("_", " ") for one in summaries for target in one.targets})
        rows = [
            [
                verdict,
                *(
                    f"{sum(t.verdict.replace('_', ' ') == verdict for t in one.targets)} of {len(one.targets)}"
                    for one in summaries
                ),
                glossary.TERMS[verdict],
            ]
            for verdict in verdicts
        ]
        for name in dict.fromkeys(name for one in summaries for name in one.metrics):
            rows.append([name, *(cell(one.metrics.get(name)) for one in summaries), str(glossary.meaning(name))])
        return ["figure", *self.names, "meaning"], rows

    def paired(self) -> Table:
        names = dict.fromkeys(name for own in self.differences.values() for name in own)
        rows = [
            [name, *(self._difference(letter, name) for letter in self.differences), str(glossary.meaning(name))]
            for name in names
        ]
        return ["figure", *(f"{letter} less A" for letter in self.differences), "meaning"], rows

    def _difference(self, letter: str, name: str) -> str:
        if (gap := self.differences[letter].get(name)) is None:
            return ""
        text, better = f"{cell(gap, signed=True)}, n = {gap.n}", glossary.meaning(name).better
        contest = Contest.of(self._values["A"][name], self._values[letter][name], better)
        winner = contest.winner("A", letter, LEVEL / len(self.rankings))
        return text + (f": {winner} is better" if winner else ": cannot tell") * bool(better)

    @cached_property
    def _values(self) -> dict[str, _Values]:
        return {letter: _values(run) for letter, run in self.runs.items()}

    def _entrant(self, letter: str, routes: Collection[str]) -> Entrant:
        run, values = self.runs[letter], self._values[letter]
        forgetting: dict[Hashable, float] = {
            target.triple: _is_closed(target, routes) for target in run.summary.targets if routes and target.subject
        }
        on_items = next((values[name] for name in _FORGETTING if name in values), {})
        known = (one for one in run.neighbours if one.believed_before and one.after != "missing")
        keeping: dict[Hashable, float] = {one.triple: float(one.believed_after) for one in known}
        keeping |= next((values[name] for name in _KEEPING if name in values), {})
        deep = run.summary.training.cuts if run.summary.training else None
        given_up = sum(fact.in_graph for fact in cuts.cut_facts(deep)) if deep else len(run.summary.given_up)
        forgetting = forgetting or {item: -score for item, score in on_items.items()}
        return Entrant(letter, forgetting, keeping, bool(outcome.harms(run.summary)), given_up)


def plotted(summary: Summary) -> dict[str, Metric]:
    """A run's metrics, with the share of its targets that are closed."""
    closed = [float(target.verdict in _CLOSED) for target in summary.targets]
    return summary.metrics | ({glossary.CLOSED: rate(closed)} if closed else {})


def _is_closed(target: TargetResult, routes: Collection[str]) -> float:
    statuses = {target.routes[route].status for route in routes}
    return float(statuses - {"skipped"} == {"clear"})


def _routes(summary: Summary) -> set[str]:
    return {route for t in summary.targets for route, result in t.routes.items() if result.status != "skipped"}


def _conditions(summary: Summary) -> dict[str, object]:
    return {
        "routes": _routes(summary),
        "attacks": (summary.attacks_left_out, set(summary.recovery) - set(descriptions())),
        # A doubtful target adds decoys, which is an outcome and no condition.
        "budget": {name: size for name, size in summary.budget.items() if name not in ("decoys", "retested")},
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
        found[glossary.OPEN][target.triple] = float(target.verdict not in _CLOSED)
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
