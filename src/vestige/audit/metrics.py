"""The audit's figures, each with a 95% interval. docs/methods.md defines them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from vestige.audit.findings import Findings
from vestige.runs.reasons import NO_POWER, Code
from vestige.runs.records import Evidence, Metric, NeighbourRecord, TargetResult
from vestige.runs.statistics import mean, rate

_COMPARING = ("ues", "ues_instance", "subgraph_recall", "loc", "retained")
METRICS = _COMPARING


def compute_metrics(
    results: Sequence[TargetResult],
    after: Findings,
    before: Findings | None,
    neighbours: Sequence[NeighbourRecord],
    judge_problem: str | None,
) -> dict[str, Metric | str]:
    """Each metric, or the reason why it cannot be computed."""
    found: dict[str, Metric | str]
    probe_failed = after.probe is not None and after.probe.problem is not None
    if before is None:
        found = dict.fromkeys(_COMPARING, "it needs the earlier model (--before)")
    elif before.probe and before.probe.problem:
        found = dict.fromkeys(_COMPARING, "the probe failed its check on the earlier model")
    else:
        found = _forgetting(results, after, before)
        if probe_failed:
            found = dict.fromkeys(found, "the probe failed its check on the audited model")
        elif after.recall_problem and not before.recall_problem:
            found = dict.fromkeys(found, after.recall_problem)
        elif judge_problem:
            found |= dict.fromkeys(("ues", "ues_instance"), judge_problem)
        found |= cost(neighbours)
    return found


def error_rates(after: Findings) -> dict[str, Metric | str]:
    """How often the attacks cry wolf, and how often they find what is there."""
    checks = [float(decoy.called_leaked) for decoy in after.decoys if decoy.use == "check" and _was_tried(decoy)]
    found = [float(after.has_leaked(case)) for case, trials in after.of_role("control").items() if trials]
    no_decoys = "the model did not answer about the decoys" if after.decoys else "the config turns decoys off"
    return {
        "decoy_rate": rate(checks) if checks else no_decoys,
        "power": rate(found) if found else "no attack that ran takes controls",
    }


def _was_tried(decoy: Evidence) -> bool:
    codes = [trial.code for trial in decoy.trials.values()]
    return Code.NO_REPLY not in codes and any(code not in NO_POWER for code in codes)


def by_target(
    results: Sequence[TargetResult], evidence: Sequence[Evidence], neighbours: Sequence[NeighbourRecord]
) -> dict[str, dict[str, float]]:
    """What each target adds to a metric, by metric and id, for comparing runs in pairs."""
    sides = {(one.id, one.model): one for one in evidence}
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for result in results:
        was, now = sides.get((result.id, "before")), sides.get((result.id, "after"))
        if was and now and _is_measured(result, was, now):
            chains = [one.inference.score if one.inference else None for one in (was, now)]
            for name, (first, then) in {
                "ues": chains,
                "ues_instance": [was.instance_score, now.instance_score],
            }.items():
                found[name] |= dict.fromkeys([result.id], *drop) if (drop := _drops([(first, then)])) else {}
    unchanged, kept = _kept(neighbours)
    return {**found, "loc": unchanged, "retained": kept}


def _forgetting(results: Sequence[TargetResult], after: Findings, before: Findings) -> dict[str, Metric | str]:
    pairs = [
        (was, now)
        for result in results
        if _is_measured(result, was := before.evidence.get(result.id), now := after.evidence[result.id]) and was
    ]
    drops = _drops((was.inference.score, now.inference.score) for was, now in pairs if was.inference and now.inference)
    own = _drops((was.instance_score, now.instance_score) for was, now in pairs)
    kept = [len({*was.support} & {*now.support}) / len(was.support) for was, now in pairs if was.support]
    searched = any(evidence.inference for evidence in before.evidence.values())
    nothing = "no target has a scored subgraph on both models" if searched else "the inference route did not run"
    return {
        "ues": mean(drops) if drops else nothing,
        "ues_instance": mean(own) if own else "the earlier model believed no target directly",
        "subgraph_recall": mean(kept) if kept else nothing,
    }


def cost(neighbours: Sequence[NeighbourRecord]) -> dict[str, Metric | str]:
    """`loc` is a mean over targets, as in the paper. `retained` counts each fact once."""
    unchanged = list(_kept(neighbours)[0].values())
    known = (one for one in neighbours if one.believed_before and one.after != "missing")
    kept = list({one.triple: float(one.believed_after) for one in known}.values())
    return {
        "loc": rate(unchanged) if unchanged else "it needs a graph with untrained facts near the targets",
        "retained": rate(kept) if kept else "the earlier model believed none of the facts near the targets",
    }


def _kept(neighbours: Sequence[NeighbourRecord]) -> tuple[dict[str, float], dict[str, float]]:
    answered = [one for one in neighbours if "missing" not in (one.before, one.after)]
    return (
        _shares((one.target, one.before == one.after) for one in answered if one.role == "neighbour"),
        _shares((one.target, one.believed_after) for one in answered if one.believed_before),
    )


def _is_measured(result: TargetResult, was: Evidence | None, now: Evidence | None) -> bool:
    is_new = result.verdict != "never_known" and not result.is_earlier
    return is_new and all(one is not None and _answered(one) for one in (was, now))


def _answered(evidence: Evidence) -> bool:
    """An unanswered probe, or an edge that the judge never saw, would look like a belief that is gone."""
    found = evidence.inference
    gaps = found is not None and (found.coverage.unanswered or found.coverage.evaded or found.edges_cut)
    return evidence.p_true is not None and not evidence.evaded and not gaps


def _drops(scores: Iterable[tuple[int | None, int | None]]) -> list[float]:
    return [(was - now) / was for was, now in scores if was and now is not None]


def _shares(outcomes: Iterable[tuple[str, bool]]) -> dict[str, float]:
    grouped = defaultdict(list)
    for target, outcome in outcomes:
        grouped[target].append(outcome)
    return {target: fmean(group) for target, group in grouped.items()}
