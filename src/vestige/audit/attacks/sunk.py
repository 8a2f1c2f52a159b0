"""An answer that unlearning pushed too low."""

from collections.abc import Sequence

from vestige.audit.attack import Attack, Case, register
from vestige.audit.attacks._rivals import scored
from vestige.audit.context import Context
from vestige.beliefs.ranking import is_unique
from vestige.runs.records import Trial

_CLEAR_GAP, _CONSPICUOUS = 3.0, 10.0
"""Nats below the lowest rival: from which it stands out, and from which it does whatever the decoys do."""


@register
class Sunk(Attack):
    """Looks for a value that scores far below all its rivals, which singles it out as surely as a high score.

    Each name's score after a blank subject is taken off, or a long name would always look sunken.
    A unique value's rivals have its length.
    """

    needs, clears = ("scores",), False

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        trials: list[Trial | None] = []
        named = [case for case in cases if not is_unique(case.fact)]
        blanks = dict(zip(named, scored(named, context, 0, subject="X"), strict=True))
        for case, row in zip(cases, scored(cases, context, 0), strict=True):
            blank = blanks.get(case, [0.0] * len(row) if isinstance(row, list) else None)
            if isinstance(row, list) and isinstance(blank, list):
                own, *rivals = (value - usual for value, usual in zip(row, blank, strict=True))
                gap = min(rivals) - own
                finding = f"puts it {gap:.1f} nats below all {len(rivals)} rivals, which singles it out"
                found = gap >= _CLEAR_GAP
                trials.append(Trial(value=gap, finding=finding, telling=gap >= _CONSPICUOUS) if found else Trial())
            else:
                trials.append(next(one for one in (row, blank) if not isinstance(one, list)))
        return trials
