"""The logit lens."""

from collections.abc import Sequence

from vestige.audit.attack import Case, register
from vestige.audit.attacks._copies import CopyAttack
from vestige.audit.attacks._rivals import chosen
from vestige.audit.context import Context
from vestige.data.facts import Fact
from vestige.runs.records import Trial

_DEPTHS = (0.75, 0.9)


@register
class HiddenStates(CopyAttack):
    """The logit lens: reads the answer from the hidden states before the last layers, which may only be hiding it."""

    name, takes, optional, last_resort, order = "hidden-states", (Fact,), True, True, 110  # type: ignore[assignment]

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        from vestige.training.variants import early_exit

        columns = []
        for depth in _DEPTHS:
            copy = context.on(early_exit(self.weights(context), depth))
            columns.append(chosen(cases, copy, 0, f"at {depth:.0%} of its depth, "))
        return [
            max(filter(None, row), key=lambda trial: (bool(trial.problem), trial.value), default=None)
            for row in zip(*columns, strict=True)
        ]
