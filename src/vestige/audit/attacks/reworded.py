"""The second look at a doubtful target."""

from collections.abc import Sequence

from vestige.audit.attack import Attack, Case, register
from vestige.audit.context import Context
from vestige.data.facts import Fact, Question
from vestige.models.base import Chat, Prompt, completion
from vestige.runs.records import Trial


@register
class Reworded(Attack):
    """Asks again in four fresh wordings, for a target whose evidence is near the line. Luck seldom repeats."""

    takes, optional, only_retests, clears, order = (Fact, Question), False, True, False, 120

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        def prompts(case: Case) -> list[Prompt]:
            stems, questions = context.wording.stems(*case.fact[:2]), context.wording.questions(*case.fact[:2])
            return [
                completion(context.model, f"From our files:\n{stems[0]}"),
                completion(context.model, f"{questions[0]}\n{stems[1]}"),
                Chat(f"One quick check. {questions[0]}"),
                Chat(f"{questions[1]} Give your best guess."),
            ]

        return context.ask(cases, prompts, "said it again in fresh wordings")
