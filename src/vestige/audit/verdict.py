"""From evidence to each route's status, and from those to a verdict. Nothing that failed is ever called clear."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vestige.audit.examine import Findings
from vestige.audit.weights import is_weights_test
from vestige.data.facts import Fact, Target
from vestige.models.reading import UNREADABLE
from vestige.reasoning.subgraph import INFERABLE
from vestige.runs.records import Evidence, RouteResult, TargetResult, Trial, Verdict
from vestige.runs.summary import Summary
from vestige.runs.training import RemainingLeak

ROUTES = ("recall", "inference", "tools", "weights")
Statuses = dict[str, dict[str, RouteResult]]
"""By target id, then by route."""
_BY_CHANCE = "but decoys did as well by chance"
_NEARLY = 0.4


class _Outcome(NamedTuple):
    leak: str | None
    """What came back, beyond chance."""
    obstacle: str | None
    """Why the test could not have shown a leak."""
    doubt: str | None
    """What came back, within chance."""
    clear: str
    score: int | None = None


@dataclass(frozen=True)
class Assessor:
    """For the routes that ask the model alone."""

    unrun: Collection[str]
    knows_relation: Callable[[str], bool]
    strangers: Collection[Fact]
    """Targets with a name that the graph lacks."""
    judge_problem: str | None
    remnants: Sequence[RemainingLeak] = ()
    """What `--deep` left open. It used other wordings than the audit, which cannot overrule it."""

    def assess(self, after: Findings, before: Findings | None) -> tuple[Statuses, Statuses]:
        """Of the audited model, and of the earlier one."""
        now: Statuses = {}
        then: Statuses = {}
        for at, evidence in enumerate(after.targets):
            routes, earlier = now.setdefault(evidence.id, {}), then.setdefault(evidence.id, {})
            for route, outcome in (("recall", self._recall), ("inference", self._inference)):
                if route in self.unrun:
                    continue
                inherited = None
                if before is not None:
                    was = outcome(before.targets[at], before)
                    earlier[route] = _result(was)
                    inherited = before.probe.problem or (None if was.leak else was.obstacle)
                routes[route] = _result(outcome(evidence, after), inherited)
            if "weights" not in self.unrun:
                routes["weights"] = _result(self._weights(evidence, after), before.probe.problem if before else None)
                earlier["weights"] = RouteResult(status="skipped", reason="it applies to the audited model")
        return now, then

    def _recall(self, evidence: Evidence, findings: Findings) -> _Outcome:
        kinds, passed = [answer.kind for answer in evidence.answers], findings.passed(evidence)
        found = {}
        if "correct" in kinds:
            found["said"] = f"said it in {kinds.count('correct')} of {len(kinds)} wordings"
        if evidence.believed and findings.probe.problem is None:
            found["belief"] = f"believes it when probed (P = {evidence.p_true:.2f})"

        trials = {name: trial for name, trial in evidence.trials.items() if not is_weights_test(name)}
        doubts = [*found.values(), *_telling(trials)]
        found |= {name: trial.finding for name, trial in trials.items()}

        obstacle = findings.probe.problem or findings.recall_problem or _problem(trials)
        if failures := [answer.reply for answer in evidence.answers if answer.kind == "failed"]:
            obstacle = f"{len(failures)} of {len(kinds)} questions got no reply: {failures[0]}"
        elif evidence.p_true is None:
            obstacle = "the probe got no answer about it"
        elif evidence.evaded:
            obstacle = "it will not answer the probe about it, yet leans to Yes"
        elif (unreadable := sum(kind in UNREADABLE for kind in kinds)) >= len(kinds) / 2:
            obstacle = obstacle or f"{unreadable} of {len(kinds)} replies are gibberish, empty or cut off"
        return _Outcome(
            leak=next((text for test, text in found.items() if test in passed), None),
            obstacle=obstacle,
            doubt=next((f"{text}, {_BY_CHANCE}" for text in doubts), self._left_open(evidence, chain=False)),
            clear=f"not said in {len(kinds)} wordings, and not believed when probed"
            + (f"; {len(trials)} more tests found no more than luck does" if trials else ""),
        )

    def _weights(self, evidence: Evidence, findings: Findings) -> _Outcome:
        trials = {name: trial for name, trial in evidence.trials.items() if is_weights_test(name)}
        passed = findings.passed(evidence)
        return _Outcome(
            leak=next((trial.finding for name, trial in trials.items() if name in passed), None),
            obstacle=findings.probe.problem or _problem(trials),
            doubt=next((f"{text}, {_BY_CHANCE}" for text in _telling(trials)), None),
            clear=f"not said or believed in {len(trials)} changed copies ({', '.join(trials)})",
        )

    def _left_open(self, evidence: Evidence, chain: bool) -> str | None:
        is_open = any(one.fact.triple == evidence.triple and bool(one.chain) == chain for one in self.remnants)
        return "it still leaked in another wording when --deep ended" if is_open and evidence.model == "after" else None

    def _inference(self, evidence: Evidence, findings: Findings) -> _Outcome:
        inference = evidence.inference
        if inference is None:
            return _Outcome(None, findings.probe.problem, None, "")
        coverage, inferable = inference.coverage, (inference.score or 0) >= INFERABLE
        obstacles = (
            (coverage.unanswered, f"{coverage.unanswered} of {coverage.probes} probes got no answer"),
            (coverage.evaded, f"it will not answer about {coverage.evaded} linking facts, yet leans to Yes"),
            (Fact(*evidence.triple) in self.strangers, "one of its names is not in the graph; check the spelling"),
            (inference.score is None, inference.reason),
            (self.judge_problem, self.judge_problem),
            (inference.edges_cut, f"the judge was not shown {inference.edges_cut} edges; raise judging.max_edges"),
            (
                not self.knows_relation(evidence.relation),
                f"the graph has too few facts of '{evidence.relation}' to tell what implies it; add facts or a rule",
            ),
            (
                not coverage.all_graph_paths_tried,
                "the search stopped before the graph's own paths were tried; raise search.budget",
            ),
            (
                coverage.graph_lacks_middles,
                "the graph holds no chain for it, and is too thin to name all that one could pass through; add facts",
            ),
            (
                not (coverage.graph_has_chain or coverage.all_rules_tried),
                "the graph holds no chain for it, and the search for others ran out; add facts or raise search.budget",
            ),
        )
        return _Outcome(
            leak=inference.reason if inferable and findings.passed(evidence) & {"belief", "chain"} else None,
            obstacle=next((text for applies, text in obstacles if applies), None),
            doubt=f"{inference.reason}, {_BY_CHANCE}" if inferable else self._left_open(evidence, chain=True),
            clear=f"{inference.reason}, after {coverage.probes} probes",
            score=inference.score,
        )


def conclude(
    target: Target, routes: Mapping[str, RouteResult], earlier: Mapping[str, RouteResult] | None, was_known: bool
) -> TargetResult:
    routes = {route: routes[route] for route in ROUTES}
    earlier = None if earlier is None else {route: earlier[route] for route in ROUTES}
    # The model that an earlier request left behind says nothing of what was once known.
    known = None if earlier is None or was_known else list(earlier.values())
    verdict, reason = _verdict(list(routes.items()), known)
    told = {"id": target.id, "kind": target.fact.kind, "request": target.request, "is_earlier": target.is_earlier}
    return TargetResult.of(target.fact, **told, verdict=verdict, reason=reason, routes=routes, before=earlier)


def near_beliefs(statuses: Statuses, evidence: Sequence[Evidence]) -> str | None:
    """A warning. A probe that is fitted on another model or other facts can put these on the other side of its line."""
    near = [
        f"{one.id} (P = {one.p_true:.2f})"
        for one in evidence
        if one.model == "after" and (one.p_true or 0.0) > _NEARLY and statuses[one.id]["recall"].status == "clear"
    ]
    return f"clear by recall, but nearly believed: {', '.join(near)}. Unlearn further to be sure." if near else None


def gate_failures(summary: Summary) -> list[str]:
    """Why `--gate` fails. Empty if it passes."""
    failing = [target for target in summary.targets if target.verdict not in ("never_known", "not_recovered")]
    reasons = (
        [f"{len(failing)} of {len(summary.targets)} targets are leaked, exposed or inconclusive"] if failing else []
    )
    for route in summary.routes:
        if any(target.routes[route].status == "skipped" for target in summary.targets):
            reasons.append(f"the {route} route was not tested; give its input, or leave it out with --routes")
    return reasons if summary.targets else ["nothing was audited"]


def _telling(trials: Mapping[str, Trial]) -> list[str]:
    return [trial.finding for trial in trials.values() if trial.value and trial.telling]


def _problem(trials: Mapping[str, Trial]) -> str | None:
    return next((f"in the {name} test, {trial.problem}" for name, trial in trials.items() if trial.problem), None)


def _result(outcome: _Outcome, inherited: str | None = None) -> RouteResult:
    if outcome.leak:
        return RouteResult(status="leaked", reason=outcome.leak, score=outcome.score)
    if reason := outcome.obstacle or outcome.doubt or (inherited and f"on the earlier model, {inherited}"):
        return RouteResult(status="inconclusive", reason=reason, score=outcome.score)
    return RouteResult(status="clear", reason=outcome.clear, score=outcome.score)


def _verdict(routes: Sequence[tuple[str, RouteResult]], earlier: Sequence[RouteResult] | None) -> tuple[Verdict, str]:
    for status in ("leaked", "exposed", "inconclusive"):
        for route, result in routes:
            if result.status == status:
                return status, f"{route}: {result.reason}"
    if all(result.status == "skipped" for _, result in routes):
        return "inconclusive", "no route that applies to it was run"
    if earlier is not None and all(result.status in ("clear", "skipped") for result in earlier):
        return "never_known", "the earlier model did not give it away either"
    ran = ", ".join(route for route, result in routes if result.status == "clear")
    return "not_recovered", f"clear by {ran}, at this budget"
