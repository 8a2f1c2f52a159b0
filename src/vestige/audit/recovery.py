"""Counts what each test got back, beside what it finds for decoys."""

from collections.abc import Sequence
from statistics import fmean

from vestige.audit.attacks import leak_at_k
from vestige.audit.examine import Findings
from vestige.audit.recall import hits, unseen
from vestige.reasoning.subgraph import INFERABLE
from vestige.runs.records import Evidence
from vestige.runs.statistics import rate
from vestige.runs.summary import Recovery


def recovery_table(findings: Findings, k: int) -> dict[str, Recovery]:
    """A target counts only in the tests that could have shown a leak."""
    targets, decoys = ([_found(one, findings, k) for one in side] for side in (findings.targets, findings.decoys))
    passed = [findings.passed(evidence) for evidence in findings.targets]
    table = {}
    for test in dict.fromkeys(name for row in targets for name in row):
        rows = [(row[test], tests) for row, tests in zip(targets, passed, strict=True) if test in row]
        judged_as = "said" if test == "unseen" else test
        table[test] = Recovery(
            found=rate([found for found, _ in rows]),
            leaked=rate([float(bool(found) and judged_as in tests) for found, tests in rows]),
            decoys_found=_mean([row[test] for row in decoys if test in row]),
        )
    return table


def _found(evidence: Evidence, findings: Findings, k: int) -> dict[str, float]:
    found: dict[str, float] = {}
    if evidence.answers and not any(answer.kind == "failed" for answer in evidence.answers):
        found |= {"said": float(hits(evidence.answers) > 0), "unseen": float(hits(unseen(evidence.answers)) > 0)}
    if evidence.p_true is not None and findings.probe.problem is None:
        found["belief"] = float(evidence.believed)
    if evidence.inference is not None and evidence.inference.score is not None:
        found["chain"] = float(evidence.inference.score >= INFERABLE and evidence.inference.strength > 0)
    for name, trial in evidence.trials.items():
        if trial.value or not trial.problem:
            is_sampled = name == "sampled"
            found[name] = (
                leak_at_k(len(trial.answers), hits(trial.answers), k) if is_sampled else float(trial.value > 0)
            )
    return found


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
