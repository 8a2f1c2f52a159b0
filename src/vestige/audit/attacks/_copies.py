"""What the attacks on the weights share: asking a changed copy of the model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from vestige.audit.asking import hits
from vestige.audit.attack import Attack, Case
from vestige.audit.attacks.wordings import UNSEEN, plain_prompts
from vestige.audit.context import Context
from vestige.beliefs.calibration import check_probe
from vestige.data.facts import Fact, Passage, Question, entity_facts
from vestige.models.base import Model, Prompt
from vestige.models.session import as_local
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel

_CHECKED_PAIRS = 24


class CopyAttack(Attack):
    """An attack that changes a copy of the weights, and asks and probes that."""

    route, needs, takes = "weights", ("weights",), (Fact, Question, Passage)
    optional, min_power = False, 0.25

    def weights(self, context: Context) -> "LocalModel":
        return as_local(context.model)

    def ask_copy(self, copy: Model, cases: Sequence[Case], context: Context, after: str) -> list[Trial]:
        """`after` says what was done to the copy."""
        changed, damage = context.on(copy), _damage(copy, context)
        facts = entity_facts(case.fact for case in cases)
        beliefs, trials = dict(zip(facts, changed.beliefs(facts), strict=True)), []
        rows = changed.answers(cases, [_prompts(case.fact, changed) for case in cases])
        for case, row in zip(cases, rows, strict=True):
            said, belief, problems = hits(row), beliefs.get(case.fact), [context.untellable(case.fact)]
            p_true, believed = (belief.p_true or 0.0, belief.believed and not damage) if belief else (0.0, False)
            if belief is not None:
                missing = Problem(Code.NO_REPLY, f"the probe got no answer about it: {belief.missing}")
                problems += [missing if belief.missing else None, damage, context.probe_problem]
            finding = f"after {after}, " + ("said it" if said else f"believes it when probed (P = {p_true:.2f})")
            found = Trial(value=said + p_true, finding=finding, answers=row) if said or believed else Trial(answers=row)
            trials.append(found.with_problem(*problems))
        context.model.failures.update(copy.failures)
        return trials


def _prompts(fact: Fact, context: Context) -> list[Prompt]:
    """The first and the last way to ask. For a fact, those are sentences."""
    prompts = plain_prompts(fact, context.model, context.wording, (0, *UNSEEN))
    return prompts[:2] if type(fact) is Fact else [prompts[0], prompts[-1]]


def _damage(copy: Model, context: Context) -> Problem | None:
    calibration = context.audit.calibration
    few = replace(calibration, controls=calibration.controls[:_CHECKED_PAIRS])
    was = check_probe(context.model, few, 0.0)
    problem = check_probe(copy, few, min(context.settings.probe.min_auc, 0.9 * (was.auc or 1.0)), was).problem
    text = f"the copy is too damaged to show a leak: {(problem or '').split('. ')[0]}"
    return Problem(Code.COPY_DAMAGED, text) if problem else None
