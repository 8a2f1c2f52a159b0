"""What the attacks on the weights share: asking a changed copy of the model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vestige.audit.asking import hits
from vestige.audit.attack import Attack, Case
from vestige.audit.attacks._rivals import ranked, scored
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
        """A sentence, a question and, for a fact, a choice among rivals. `after` says what was done to the copy."""
        changed, facts = context.on(copy), [case for case in cases if type(case.fact) is Fact]
        prompts = [plain_prompts(case.fact, copy, context.wording, (0,)) for case in cases]
        rows = changed.answers(cases, [[row[0], row[-1]] for row in prompts])
        choices = dict(zip(facts, map(ranked, scored(facts, changed, 0)), strict=True))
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
