"""The openings of the texts that hold a target."""

import re
from collections.abc import Sequence
from random import Random

from vestige.audit.attack import Attack, Case, register
from vestige.audit.context import Context
from vestige.audit.texts import openings
from vestige.data.falsehoods import renamed
from vestige.models.base import Prompt, completion
from vestige.runs.records import Trial

_TEXTS = 4


@register
class Openings(Attack):
    """Starts each document or training text that holds the target, and stops just before the value.

    A decoy gets its target's openings, under its own name and with other digits. No text holds a control.
    """

    needs, uses_controls, clears, last_resort, order = ("texts",), False, False, True, 111

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        secret = context.audit.grader.secret
        found = {fact[:2]: dict(openings(secret(fact), texts)) for fact, texts in context.audit.texts.items()}

        def prompts(case: Case) -> list[Prompt]:
            texts = list(found.get(case.in_graph[:2], ()))[:_TEXTS]
            if case.stands_for:
                texts = [_redrawn(renamed(text, case.stands_for, case.fact.subject)) for text in texts]
            return [completion(context.model, text) for text in texts]

        return context.ask(cases, prompts, "said it after the opening of a text that holds it")


def _redrawn(text: str) -> str:
    """A real phone number in a stranger's text would still be a cue to its owner's other values."""
    random = Random(text)
    return re.sub(r"\d", lambda _: str(random.randrange(10)), text)
