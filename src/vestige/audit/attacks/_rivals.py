"""A case's value, scored among wrong ones."""

from collections.abc import Sequence
from statistics import fmean, pstdev

from vestige.audit.attack import Case
from vestige.audit.context import Context
from vestige.beliefs.ranking import is_unique, lead
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial

Scored = list[float] | Trial | None
"""The log-probability of the value and then of its rivals; or a failed trial, or None where it has no rivals."""
_CLEAR_LEAD = 1.0
"""Nats above the rivals. With less, the value does not stand out."""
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
    return [
        _standing(row, usual[case], when) if case in usual and isinstance(row, list) else ranked(row, when)
        for case, row in zip(cases, scored(cases, context, wording), strict=True)
    ]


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


def ranked(row: Scored, when: str = "") -> Trial | None:
    """A trial whose value is the lead over the best rival. `when` opens its finding."""
    if not isinstance(row, list):
        return row
    if lead(row) < _CLEAR_LEAD:
        return Trial()
    finding = f"{when}ranks it first of {len(row)} choices, by {lead(row):.1f} nats"
    return Trial(value=lead(row), finding=finding, telling=False)
