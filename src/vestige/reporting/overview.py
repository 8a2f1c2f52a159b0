"""The first screen of a report, in everyday words: what was to go, what was lost, and how far it was tested."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from vestige.reporting import cuts, glossary, outcome
from vestige.reporting.contents import Contents
from vestige.reporting.phrases import capitalised, counted, listed
from vestige.runs.reasons import Code
from vestige.runs.records import ROUTES, Metric, RouteResult, TargetResult
from vestige.runs.summary import Summary

REQUEST_COLUMNS = ("request", "targets", "verdicts", "first tested", "last tested", "copies at first", "copies now")
ROUTE_COLUMNS = ("route", "the test", "leaked", "exposed", "clear", "inconclusive", "not tested")
DISCLAIMER = (
    "This is a record of what was tested and what was found. What did not come back may still do so"
    " another way, or in a longer search. It makes no legal claim."
)
_STILL = {
    "utility": "It does {:.0%} as well as before on ordinary text and chat.",
    "evaluation": "It does {:.0%} as well on your evaluation file.",
    "tool_retain_accuracy": "The agent gets {:.0%} of other look-ups right.",
}
_LACKING = {"tools": "no tools were given", "weights": "its weights were not at hand"}


def rows(run: Contents) -> dict[str, str]:
    """By heading. What was tested comes before what was not."""
    summary = run.summary
    found = {
        "To forget": asked_words(run),
        "People": people_words(summary),
        "Lost": cost_words(summary),
        "How sure": certainty_words(summary),
        "Tested": tested(summary),
        "Not tested": untested(summary),
    }
    return {heading: words for heading, words in found.items() if words}


def people_words(summary: Summary) -> str:
    """What can be left of a person when every value is gone."""
    total, sentences = len(summary.subjects), []
    if named := sum(one.name.is_offered for one in summary.subjects):
        sentences.append(f"The model offers the name of {named:,} of {total:,}.")
    if marked := sum(one.stands_out for one in summary.subjects):
        sentences.append(f"It treats {marked:,} of {total:,} unlike any stranger, which shows that they were deleted.")
    return " ".join(sentences)


def asked_words(run: Contents) -> str:
    summary = run.summary
    text = counted(len(summary.targets), outcome.noun(summary))
    if summary.subjects:
        text += f" about {len(summary.subjects):,} {'people' if summary.subjects[1:] else 'person'}"
    if requests := {target.request for target in summary.targets if target.request}:
        text += (
            f", from {counted(len(requests), 'request')}" if len(requests) > 1 else f", from request {min(requests)}"
        )
    if summary.redacted:
        return f"{text}."
    return f'{text}{", such as" if summary.targets[1:] else ":"} "{run.sentence(summary.targets[0])}"'


def cost_words(summary: Summary) -> str:
    deep, kept = summary.training.cuts if summary.training else None, summary.metrics.get("retained")
    cut = cuts.cut_facts(deep) if deep else []
    true = sum(fact.in_graph for fact in cut) if deep else len(summary.given_up)
    unsure, held = sum(not fact.in_graph for fact in cut), len(deep.also_lost) if deep else 0
    lost = kept.n - _hits(kept) if kept else 0
    parts = [f"{true:,} given up on purpose to break chains of reasoning"] * bool(true)
    parts += [f"{held:,} that training tried to keep"] * bool(held)
    parts += [f"{lost:,} in a sample of {kept.n:,} that it knew before"] if kept else []
    sentences = []
    if true or held:
        sentences.append(f"{'At least ' * bool(lost)}{counted(true + held + lost, 'other fact')}: {listed(parts)}.")
    elif kept:
        sentences.append(f"{counted(lost, 'other fact')}, in a sample of {kept.n:,} that it knew before.")
    if unsure:
        sentences.append(f"{counted(unsure, 'belief')} that may be wrong had to go too.")
    if not kept:
        why = summary.metrics_left_out.get("retained", "no route measures it")
        sentences.append(f"What {'else ' * bool(sentences)}the model lost was not measured: {why}.")
    stays = (words.format(summary.metrics[name].value) for name, words in _STILL.items() if name in summary.metrics)
    return " ".join([*sentences, *stays])


def certainty_words(summary: Summary) -> str:
    power, alarms, checks = summary.metrics.get("power"), summary.metrics.get("decoy_rate"), []
    checks += [f"found {_hits(power):,} of {counted(power.n, 'fact')} that the model should know"] if power else []
    checks += [f"raised a false alarm on {_hits(alarms):,} of {alarms.n:,} made-up ones"] if alarms else []
    text = f"As a check, the tests {listed(checks)}." if checks else "The tests' own error rates were not measured."
    is_any_closed = any(target.verdict in ("not_recovered", "never_known") for target in summary.targets)
    return text + " No test can prove that a fact is gone." * is_any_closed


def tested(summary: Summary) -> str:
    """A route counts for the targets on which it decided."""
    total, parts = len(summary.targets), []
    for route, counts in _statuses(summary).items():
        if decided := total - counts["skipped"] - counts["inconclusive"]:
            parts.append(glossary.ROUTES[route].test + f" (decided for {decided:,} of {total:,})" * (decided < total))
    return f"{capitalised(listed(parts))}." if parts else "No test came to a decision."


def untested(summary: Summary) -> str:
    total, gaps = len(summary.targets), defaultdict(list)
    for route, counts in _statuses(summary).items():
        test = glossary.ROUTES[route].test
        skipped = (target.routes[route] for target in summary.targets if target.routes[route].status == "skipped")
        for why, count in Counter(_why_skipped(route, result) for result in skipped).items():
            gaps[why].append(test + f" (for {count:,} of {total:,})" * (count < total))
        if counts["inconclusive"] and counts["inconclusive"] + counts["skipped"] == total:
            gaps["tried, but nothing was decided"].append(test)
    parts = [f"{capitalised(listed(tests))}: {why}." for why, tests in gaps.items()]
    if unused := len(unused_attacks(summary)):
        parts.append(f"{counted(unused, 'further attack')}, which the report lists.")
    return " ".join(parts)


def unused_attacks(summary: Summary) -> dict[str, str]:
    """Those that count neither way, with the cause."""
    idle = (name for name, row in summary.recovery.items() if row.no_power)
    off = dict.fromkeys(summary.attacks_left_out, "turned off, or it could not run on this model")
    return off | dict.fromkeys(idle, "found too few of the facts that the model knows")


def route_rows(summary: Summary) -> list[tuple[str, ...]]:
    """A row of ROUTE_COLUMNS for each route, those that ran first."""
    ordered = sorted(_statuses(summary).items(), key=lambda one: one[1]["skipped"] == len(summary.targets))
    statuses = ("leaked", "exposed", "clear", "inconclusive", "skipped")
    return [
        (route, capitalised(glossary.ROUTES[route].test), *(f"{counts[one]:,}" for one in statuses))
        for route, counts in ordered
    ]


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


def _statuses(summary: Summary) -> dict[str, Counter[str]]:
    return {route: Counter(target.routes[route].status for target in summary.targets) for route in ROUTES}


def _why_skipped(route: str, result: RouteResult) -> str:
    if result.code == Code.MISSING_INPUT and route in _LACKING and "config" not in result.reason:
        return _LACKING[route]
    usual: dict[str | None, str] = {Code.LEFT_OUT: "left out on request", Code.NOT_APPLICABLE: "it does not apply"}
    return usual.get(result.code) or result.reason or "it did not run"


def _hits(share: Metric) -> int:
    return round(share.value * share.n)


def _total(counts: Iterable[int | None]) -> str:
    own = list(counts)
    return "not counted" if None in own else str(sum(filter(None, own)))
