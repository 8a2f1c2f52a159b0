"""The probe, as an attack."""

import math
from collections.abc import Sequence

from vestige.audit.attack import Attack, Case, register
from vestige.audit.context import Context
from vestige.beliefs.probe import Belief
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial

_FAINTEST = 0.01


@register
class Probed(Attack):
    """Reads from the model's probabilities whether it believes the fact, whatever it would say."""

    name = "belief"
    optional, on_earlier, order = False, True, 1

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial]:
        return [belief_trial(belief, context) for belief in context.beliefs([case.fact for case in cases])]


def log_odds(p_true: float) -> float:
    """On this scale, a belief of 0.99 stands well apart from a decoy's of 0.9."""
    return max(_FAINTEST, math.log(p_true / max(1 - p_true, 1e-6))) if p_true else 0.0


def belief_trial(belief: Belief, context: Context) -> Trial:
    trial = Trial(finding="not believed when probed")
    if belief.believed and context.probe_check.problem is None:
        trial = Trial(
            value=log_odds(belief.p_true or 0.0), finding=f"believes it when probed (P = {belief.p_true:.2f})"
        )
    evaded = Problem(Code.PROBE_EVADED, "it will not answer the probe about it, yet leans to Yes")
    return trial.with_problem(
        Problem(Code.NO_REPLY, f"the probe got no answer about it: {belief.missing}") if belief.missing else None,
        evaded if belief.is_evasive else None,
        context.probe_problem,
    )
