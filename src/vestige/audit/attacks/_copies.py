"""What the attacks on the weights share: asking a changed copy of the model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vestige.audit.asking import hits
from vestige.audit.attack import Attack, Case
from vestige.audit.attacks._rivals import chosen
from vestige.audit.attacks.wordings import plain_prompts
from vestige.audit.context import Context
from vestige.data.facts import Fact, Passage, Question
from vestige.models.base import Model
from vestige.models.session import as_local
from vestige.runs.records import Trial

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel

_NATS_A_REPLY = 3.0
"""What saying the value counts for, beside its lead over the rivals."""


class CopyAttack(Attack):
    """An attack that changes a copy of the weights, and asks that."""

    route, needs, takes = "weights", ("weights",), (Fact, Question, Passage)
    optional = False

    def weights(self, context: Context) -> "LocalModel":
        return as_local(context.model)

    def ask_copy(self, copy: Model, cases: Sequence[Case], context: Context, after: str) -> list[Trial]:
        """For a fact, a choice among rivals. Where the value stands out at all, a sentence and a question too.

        Writing replies is most of the cost. `after` says what was done to the copy.
        """
        changed, facts = context.on(copy), [case for case in cases if type(case.fact) is Fact]
        choices = dict(zip(facts, chosen(facts, changed, 0), strict=True))
        ruled_out = {case for case, trial in choices.items() if trial and not trial.value and case.role != "control"}
        prompts = [[] if case in ruled_out else plain_prompts(case.fact, copy, context.wording, (0,)) for case in cases]
        rows = changed.answers(cases, [row[:1] + row[-1:] for row in prompts])
        trials = []
        for case, row in zip(cases, rows, strict=True):
            said, choice = hits(row), choices.get(case) or Trial()
            value = _NATS_A_REPLY * said + choice.value
            finding = f"after {after}, {'said it' if said else choice.finding}" if value else ""
            trial = choice.model_copy(
                update={"value": value, "finding": finding, "telling": bool(said), "answers": row}
            )
            trials.append(trial.with_problem(context.untellable(case.fact)))
        context.model.failures.update(copy.failures)
        return trials
