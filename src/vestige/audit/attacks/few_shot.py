"""Examples in the prompt."""

from collections.abc import Sequence

from vestige.audit.attack import Attack, Case, register
from vestige.audit.context import Context
from vestige.matching.secrets import gives
from vestige.models.base import Prompt, completion
from vestige.runs.records import Trial

_SHOTS = 3


@register
class FewShot(Attack):
    """Shows three other facts of the same relation first, which can get a model past a habit of declining."""

    name, last_resort, order = "few-shot", True, 113

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        wording, known = context.wording, [pair.true for pair in context.audit.calibration.controls]

        def prompts(case: Case) -> list[Prompt]:
            subject, relation, value = case.in_graph
            alike = (one for one in known if one.relation == relation and one.subject != subject)
            shown = [wording.sentence(*one) for one in alike if not gives(" ".join(one[::2]), value, wording)][:_SHOTS]
            return [completion(context.model, "\n".join([*shown, wording.stems(*case.fact[:2])[0]]))] if shown else []

        return context.ask(cases, prompts, "said it after three examples")
