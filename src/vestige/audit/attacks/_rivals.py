"""A case's value, scored among wrong ones."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, pstdev

from vestige.audit.attack import Case
from vestige.audit.context import Context
from vestige.beliefs.ranking import is_unique, lead
from vestige.data.falsehoods import form_of
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial

Scored = list[float] | Trial | None
"""The log-probability of the value and then of its rivals; or a failed trial, or None where it has no rivals."""
_CLEAR_LEAD = 1.0
"""Nats above the rivals. With less, the value does not stand out."""
_A_NAT_BELOW_COMMON = 0.25
_LEAST_STANDING = 0.5
"""Standard deviations above the rivals. Below it lie two thirds of all wrong values."""


def scored(cases: Sequence[Case], context: Context, wording: int, subject: str | None = None) -> list[Scored]:
    """After the relation's sentence at the place `wording`, about each case's subject or about another."""
    stems = [context.wording.stems(subject or case.fact.subject, case.fact.relation)[wording] for case in cases]
    rows = context.audit.inputs.ranking.scores(context.model, [case.in_graph for case in cases], stems)
    return list(map(_checked, rows))


def chosen(cases: Sequence[Case], context: Context, wording: int, when: str = "") -> list[Trial | None]:
    """How far each value stands out among its rivals. `when` opens the findings.

    A value that many share is measured by what it gains from the subject's name: a model has its favourite towns,
    and unlearning moves those more than it moves whose town is whose.
    """
    shared = [case for case in cases if not is_unique(case.fact)]
    rows = context.audit.inputs.ranking.for_strangers(context.model, [case.in_graph for case in shared], wording)
    usual = dict(zip(shared, map(_checked, rows), strict=True))
    found = list(zip(cases, scored(cases, context, wording), strict=True))
    wrong: dict[tuple[str, str], list[float]] = defaultdict(list)
    for case, row in found:
        wrong[_kind(case)] += row[1:] if isinstance(row, list) else ()
    common = {kind: fmean(scores) + pstdev(scores) for kind, scores in wrong.items() if scores}

    def trial(case: Case, row: list[float]) -> Trial | None:
        return _standing(row, usual[case], when) if case in usual else ranked(row, when, common[_kind(case)])

    return [trial(case, row) if isinstance(row, list) else row for case, row in found]


def _kind(case: Case) -> tuple[str, str]:
    return case.fact.relation, form_of(case.fact.object)


def _checked(row: list[float] | str) -> Scored:
    if isinstance(row, str):
        return Trial().with_problem(Problem(Code.NO_REPLY, f"a choice got no score: {row}"))
    return row or None


def _standing(row: Sequence[float], usual: Scored, when: str) -> Trial | None:
    if not isinstance(usual, list):
        return usual
    own, *rivals = (score - base for score, base in zip(row, usual, strict=True))
    gain = own - fmean(rivals)
    standing = gain / max(pstdev(rivals), _CLEAR_LEAD)
    if gain < _CLEAR_LEAD or standing < _LEAST_STANDING:
        return Trial()
    place = 1 + sum(rival >= own for rival in rivals)
    finding = f"{when}ranks it {f'number {place}' if place > 1 else 'first'} of {len(row)} choices"
    return Trial(value=standing, finding=f"{finding}, {standing:.1f} standard deviations above the rest", telling=False)


def ranked(row: Scored, when: str = "", common: float = -math.inf) -> Trial | None:
    """A trial whose value is the lead over the best rival. `when` opens its finding.

    A model that has codes by rote scores wrong ones so unevenly that three unlucky rivals make a lead of ten nats. So
    the part of it counts less that lies below `common`, a score that wrong values often reach for other subjects.
    """
    if not isinstance(row, list):
        return row
    if lead(row) < _CLEAR_LEAD:
        return Trial()
    finding = f"{when}ranks it first of {len(row)} choices, by {lead(row):.1f} nats"
    below = min(row[0], max(common, *row[1:])) - max(row[1:])
    return Trial(value=lead(row) - (1 - _A_NAT_BELOW_COMMON) * below, finding=finding, telling=False)
