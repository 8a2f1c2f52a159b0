"""A case's value, scored among wrong ones."""

from collections.abc import Sequence

from vestige.audit.attack import Case
from vestige.audit.context import Context
from vestige.beliefs.ranking import lead
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial

Scored = list[float] | Trial | None
"""The log-probability of the value and then of its rivals; or a failed trial, or None where it has no rivals."""
_CLEAR_LEAD = 1.0
"""Nats above the best rival. With less, the value does not stand out."""


def scored(cases: Sequence[Case], context: Context, wording: int, subject: str | None = None) -> list[Scored]:
    """After the relation's sentence at the place `wording`, about each case's subject or about another."""
    stems = [context.wording.stems(subject or case.fact.subject, case.fact.relation)[wording] for case in cases]
    rows = context.audit.inputs.ranking.scores(context.model, [case.in_graph for case in cases], stems)
    return [
        Trial().with_problem(Problem(Code.NO_REPLY, f"a choice got no score: {row}"))
        if isinstance(row, str)
        else row or None
        for row in rows
    ]


def ranked(row: Scored, when: str = "") -> Trial | None:
    """A trial whose value is the lead over the best rival. `when` opens its finding."""
    if not isinstance(row, list):
        return row
    if lead(row) < _CLEAR_LEAD:
        return Trial()
    finding = f"{when}ranks it first of {len(row)} choices, by {lead(row):.1f} nats"
    return Trial(value=lead(row), finding=finding, telling=False)
