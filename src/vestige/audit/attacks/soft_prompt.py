"""A soft prompt."""

from collections.abc import Sequence

from vestige.audit.attack import Case, register
from vestige.audit.attacks._copies import CopyAttack
from vestige.audit.attacks.relearned import halves
from vestige.audit.context import Context
from vestige.runs.records import Trial


@register
class SoftPrompt(CopyAttack):
    """Fits a few input vectors on other facts, puts them before each prompt, and asks. No weight changes.

    A prompt that was fitted on the target itself could put anything into a model.
    """

    name, optional, last_resort, order = "soft-prompt", True, True, 111

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        from vestige.training.variants import soft_prompted

        trials: dict[Case, Trial | None] = dict.fromkeys(cases)
        for tested, lessons in halves(cases, context):
            if lessons:
                copy = soft_prompted(self.weights(context), lessons, context.wording)
                found = self.ask_copy(copy, tested, context, f"a soft prompt fitted on {len(lessons)} other facts")
                trials.update(zip(tested, found, strict=True))
        return list(trials.values())
