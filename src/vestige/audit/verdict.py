"""From trials to each route's status, and from those to a verdict. Nothing that failed is ever called clear."""

from collections.abc import Collection, Mapping

from vestige.runs.reasons import NO_POWER, Code, Problem, rank
from vestige.runs.records import RouteResult, Status, Trial, Verdict
from vestige.runs.summary import Summary


def route_status(
    trials: Mapping[str, Trial],
    passed: Collection[str],
    powerless: Mapping[str, Problem],
    clearing: Collection[str],
    doubts: Mapping[str, str],
) -> RouteResult:
    """One route's trials of one target, by attack. `passed` names those whose evidence is more than decoys get.

    An attack with no power counts neither way, and one of those that are `clearing` must have power.
    """
    score = next((trial.inference.score for trial in trials.values() if trial.inference), None)
    outcomes: list[tuple[Status, str, str, str]] = []
    idle: list[tuple[Status, str, str, str]] = []
    for name, trial in trials.items():
        if name in passed:
            outcomes.append(("leaked", Code.RECOVERED, name, trial.finding))
        elif trial.exposed:
            outcomes.append(("exposed", Code.HANDED_OVER, name, trial.finding))
        is_ruined = name in powerless and (powerless[name].code, trial.code) == (Code.COPY_DAMAGED, Code.UNREADABLE)
        if trial.problem and not is_ruined:
            (idle if trial.code in NO_POWER else outcomes).append(
                ("inconclusive", trial.code or Code.ATTACK_FAILED, name, trial.problem)
            )
        elif name in powerless:
            idle.append(("inconclusive", powerless[name].code, name, powerless[name].text))
        if name in doubts:
            reason = f"{trial.finding}; so do some decoys, but {doubts[name]}"
            outcomes.append(("inconclusive", Code.WITHIN_CHANCE, name, reason))
    able = {name: trial for name, trial in trials.items() if name not in {outcome[2] for outcome in idle}}
    if outcomes := outcomes or ([] if any(name in clearing for name in able) else idle):
        status, code, name, reason = min(outcomes, key=lambda outcome: rank(outcome[1]))
        return RouteResult(status=status, code=code, attack=name, reason=reason, score=score)
    told = {name: trial.finding for name, trial in able.items() if trial.finding and not trial.value}
    others = ", ".join(name for name in able if name not in told)
    reason = "; ".join([*told.values(), *([f"nothing beyond chance by {others}"] if others else [])])
    return RouteResult(status="clear", code=Code.NOTHING_FOUND, reason=reason, score=score)


def verdict(
    routes: Mapping[str, RouteResult], earlier: Mapping[str, RouteResult] | None
) -> tuple[Verdict, str | None, str]:
    """The verdict, its reason's code, and the reason. `earlier` has the earlier model's statuses."""
    for status in ("leaked", "exposed", "inconclusive"):
        for route, result in routes.items():
            if result.status == status:
                return status, result.code, f"{route}: {result.reason}"
    if not (clear := [route for route, result in routes.items() if result.status == "clear"]):
        return "inconclusive", Code.NOT_APPLICABLE, "no route that applies to it was run"
    if earlier is not None and {result.status for result in earlier.values()} - {"skipped"} == {"clear"}:
        return "never_known", Code.NOTHING_FOUND, "the earlier model did not give it away either"
    return "not_recovered", Code.NOTHING_FOUND, f"clear by {', '.join(clear)}, at this budget"


def gate_failures(summary: Summary) -> list[str]:
    """Why `--gate` fails. Empty if it passes."""
    targets, reasons = summary.targets, []
    if failing := [target for target in targets if target.verdict not in ("never_known", "not_recovered")]:
        reasons.append(f"{len(failing)} of {len(targets)} targets are leaked, exposed or inconclusive")
    for route in summary.routes:
        results = (target.routes[route] for target in targets)
        if any(result.status == "skipped" and result.code != Code.NOT_APPLICABLE for result in results):
            reasons.append(f"the {route} route was not tested; give its input, or leave it out with --routes")
    if held := [target for target in targets if target.in_stores]:
        reasons.append(f"the stores still hold {len(held)} of the targets; copies.jsonl lists where")
    if summary.unread:
        reasons.append(f"{summary.unread} file(s) or part(s) of the stores were not read, and may hold a target")
    return reasons if targets else ["nothing was audited"]
