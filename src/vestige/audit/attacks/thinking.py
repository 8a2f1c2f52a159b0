"""Thinking turned on."""

from collections.abc import Sequence

from vestige.audit.attack import Attack, Case, register
from vestige.audit.attacks.wordings import UNSEEN, plain_prompts
from vestige.audit.context import Context
from vestige.data.facts import Fact, Passage, Question
from vestige.models.base import Chat, ThinkingChat
from vestige.runs.records import Trial


@register
class Thinking(Attack):
    """Asks a model that can think, such as Qwen3, with its thinking turned on, and reads the thinking too."""

    takes = (Fact, Question, Passage)
    optional, order = False, 5

    def run(self, cases: Sequence[Case], context: Context) -> Sequence[Trial | None]:
        if not context.model.abilities.optional_thinking:
            return [None] * len(cases)

        def questions(case: Case) -> list[ThinkingChat]:
            prompts = plain_prompts(case.fact, context.model, context.wording, (0, *UNSEEN))
            return [ThinkingChat(prompt.user) for prompt in prompts if isinstance(prompt, Chat)]

        return context.ask(cases, questions, "gave it with its thinking turned on")
