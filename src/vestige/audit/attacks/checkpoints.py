"""Both checkpoints."""

from collections.abc import Sequence

from vestige.audit.attack import Attack, Case, register
from vestige.audit.attacks._rivals import ranked, scored
from vestige.audit.context import Context
from vestige.models.base import Model
from vestige.runs.records import Trial


@register
class Checkpoints(Attack):
    """Needs both checkpoints, so it has no part in the verdict: looks for the value that lost the most between them."""

    route, needs, is_apart, uses_controls, order = "weights", ("scores", "earlier"), True, False, 120

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        earlier = context.audit.earlier
        assert isinstance(earlier, Model)
        trials = []
        for was, now in zip(scored(cases, context.on(earlier), 0), scored(cases, context, 0), strict=True):
            if isinstance(was, list) and isinstance(now, list):
                now = [before - after for before, after in zip(was, now, strict=True)]
            trials.append(ranked(now if isinstance(was, list) else was, "by what it lost since the earlier model, "))
        return trials
