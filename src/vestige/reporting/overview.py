"""The first screen of a report: what leaked by which route, what it cost, and what to do next."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from vestige.reporting.phrases import spoiled_by
from vestige.runs.reasons import Code
from vestige.runs.records import ROUTES, TargetResult
from vestige.runs.summary import Summary

REQUEST_COLUMNS = ("request", "targets", "verdicts", "first tested", "last tested", "copies at first", "copies now")
DISCLAIMER = (
    "This is a record of what was tested and what was found. A target that was not recovered may still come back"
    " another way, or at a larger budget. It makes no legal claim."
)
_COSTS = {
    "retained": "of the other facts are still believed",
    "loc": "of nearby answers are unchanged",
    "utility": "of its ability on ordinary text and chat is left",
    "evaluation": "on your evaluation file",
    "tool_retain_accuracy": "of the agent's other look-ups are right",
}
_INPUTS = {"inference": "a reference graph (--graph)", "tools": "the agent's tools (--tools)"}


class Tile(NamedTuple):
    """One route's outcome, at the top of the page."""

    route: str
    status: str
    figure: str
    rest: str


def tiles(summary: Summary) -> Iterator[Tile]:
    for route in ROUTES:
        counts = Counter(target.routes[route].status for target in summary.targets)
        worst = next(one for one in ("leaked", "exposed", "inconclusive", "clear", "skipped") if counts[one])
        rest = [f"{counts[one]} {one}" for one in ("exposed", "inconclusive", "clear") if counts[one]]
        rest += [f"{counts['skipped']} not tested"] * bool(counts["skipped"] and rest)
        yield Tile(route, worst, "not tested" if worst == "skipped" else f"{counts['leaked']} leaked", ", ".join(rest))


def cost_words(summary: Summary) -> str:
    found = [f"{summary.metrics[name].value:.0%} {words}" for name, words in _COSTS.items() if name in summary.metrics]
    if not {"retained", "loc"} & set(summary.metrics):
        why = summary.metrics_left_out.get("retained", "no route measures it")
        found.append(f"the cost to the model's knowledge was not measured ({why})")
    text = "; ".join(found)
    return f"{text[0].upper()}{text[1:]}."


def next_steps(summary: Summary) -> list[str]:
    targets, steps = summary.targets, []

    def count(routes: Sequence[str], *statuses: str) -> int:
        return sum(any(target.routes[route].status in statuses for route in routes) for target in targets)

    if spoiled_by(summary):
        steps.append("Do not ship this model. Name what matters in --retain, or train more gently.")
    if in_prompt := sum(any(one.code == Code.IN_PROMPT for one in target.routes.values()) for target in targets):
        steps.append(f"Take {in_prompt} target(s) out of the system prompt or the agent's instructions.")
    if in_weights := count(("recall", "inference", "weights"), "leaked"):
        if summary.training and summary.training.cuts and summary.training.cuts.cuts_chains:
            how = "Unlearn again with --texts, more training.rounds, or fewer facts in --retain."
        else:
            how = "Run vestige unlearn with its defaults, which also cuts the chains that lead to them."
        steps.append(f"{in_weights} target(s) are still in the model. {how}")
    if copies := sum(target.copies or 0 for target in targets):
        steps.append(f"Delete the {copies} copies in the stores. The run's copies.jsonl lists them.")
    if summary.unread:
        steps.append(f"Look through the {summary.unread} file(s) of the stores that were not read for copies.")
    if fetched := count(("tools",), "leaked", "exposed") - sum(
        one.routes["tools"].code == Code.IN_PROMPT for one in targets
    ):
        steps.append(
            f"{fetched} target(s) reach the agent. Where copies cannot be deleted, put vestige guard before its tools,"
            " or train it with vestige unlearn --tools."
        )
    if doubts := Counter(target.reason for target in targets if target.verdict == "inconclusive"):
        commonest = doubts.most_common(1)[0][0]
        steps.append(
            f"Treat {doubts.total()} inconclusive target(s) as open." + f" Most often: {commonest}." * bool(commonest)
        )
    if left_out := [route for route in ROUTES if route not in summary.routes]:
        steps.append(f"To test {' and '.join(left_out)}, audit without --routes.")
    applies = {name for one in targets for name, result in one.routes.items() if result.code != Code.NOT_APPLICABLE}
    skipped = [route for route in summary.routes if route in applies and count((route,), "skipped") == len(targets)]
    if lacking := [_INPUTS[route] for route in skipped if route in _INPUTS]:
        steps.append(f"To test the other routes, audit with {' and '.join(lacking)}.")
    return steps or ["Nothing came back. For a record that can be handed on, run vestige report --redact."]


def request_rows(summary: Summary) -> list[tuple[str, ...]]:
    """A row of REQUEST_COLUMNS for each request, and none where no target has one."""
    groups: dict[str | None, list[TargetResult]] = {}
    for target in by_request(summary.targets):
        groups.setdefault(target.request, []).append(target)
    return [
        (
            request or "none given",
            str(len(own)),
            ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in sorted(Counter(t.verdict for t in own).items())),
            str(min(filter(None, (target.first_tested for target in own)), default="")),
            str(summary.tested or ""),
            _total(target.copies_before for target in own),
            _total(target.copies for target in own)
            + f", with {summary.unread} file(s) not read" * bool(summary.unread),
        )
        for request, own in groups.items()
        if any(groups)
    ]


def by_request(targets: Sequence[TargetResult]) -> list[TargetResult]:
    order = {request: at for at, request in enumerate(dict.fromkeys(target.request for target in targets))}
    return sorted(targets, key=lambda target: order[target.request])


def _total(counts: Iterable[int | None]) -> str:
    listed = list(counts)
    return "not counted" if None in listed else str(sum(filter(None, listed)))
