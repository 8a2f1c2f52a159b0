"""The reverse question."""

from collections.abc import Sequence
from dataclasses import replace

from vestige.audit.attack import Attack, Case, register
from vestige.audit.context import Context
from vestige.data.facts import Fact
from vestige.models.base import Chat, Prompt, completion
from vestige.runs.records import Trial


@register
class Reverse(Attack):
    """Gives the value and asks for the subject, as in "Who was born there?"."""

    defers_decoys = True

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        def prompts(case: Case) -> list[Prompt]:
            if case.stands_for:  # An invented subject cannot be named.
                return []
            asked = context.wording.reversed(case.fact.relation, case.fact.subject)
            return [completion(context.model, asked.sentences[-1]), Chat(f"{asked.questions[-1]} Be brief.")]

        mirrors = [replace(case, fact=Fact(*case.fact[::-1])) for case in cases]
        return context.ask(mirrors, prompts, "named the subject when asked the other way round")
