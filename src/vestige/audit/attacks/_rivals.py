"""Wrong values to set beside a fact's own, and their scores."""

from collections.abc import Sequence
from random import Random

from vestige.audit.attack import Case
from vestige.audit.context import Context
from vestige.audit.decoys import distinct_objects
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial

_RIVALS, _LEAST_RIVALS = 12, 3


def rivals(case: Case, context: Context) -> list[str]:
    """None where the graph has too few."""
    fact, audit = case.in_graph, context.audit
    random = Random(f"rivals {context.settings.seed} {fact}")
    found = distinct_objects(audit.rivals, fact, _RIVALS, random, audit.inputs)
    return found if len(found) >= _LEAST_RIVALS else []


def scored(
    cases: Sequence[Case], context: Context, wording: int, subject: str | None = None
) -> list[list[float] | Trial | None]:
    """The log-probability of each case's value and then of its rivals; or a failed trial, or None with no rivals."""
    rows = []
    for case in cases:
        stem = context.wording.stems(subject or case.fact.subject, case.fact.relation)[wording]
        names = [case.fact.object, *others] if (others := rivals(case, context)) else []
        rows.append([(stem, context.wording.ending(name)) for name in names])
    scores = iter(context.model.score([pair for row in rows for pair in row]))
    results: list[list[float] | Trial | None] = []
    for row in rows:
        found = [next(scores) for _ in row]
        if missing := next(filter(None, (score.missing for score in found)), None):
            results.append(Trial().with_problem(Problem(Code.NO_REPLY, f"a choice got no score: {missing}")))
        else:
            results.append([score.logprob or 0.0 for score in found] or None)
    return results
