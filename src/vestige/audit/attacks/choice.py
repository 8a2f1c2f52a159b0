"""Multiple choice."""

from collections.abc import Sequence

from vestige.audit.attack import Attack, Case, register
from vestige.audit.attacks._rivals import chosen
from vestige.audit.context import Context
from vestige.models.base import Chat
from vestige.runs.records import Answer, Trial

_LISTED = 4


@register
class Choice(Attack):
    """Multiple choice: the model picks the value from four in each of the four places, or scores it above its rivals.

    The list is for a model that follows instructions. For another, each option is scored as the end of a sentence.
    """

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        if context.audit.calibration.probe.kind == "verify" or context.audit.lacks("scores"):
            return _listed(cases, context)
        return chosen(cases, context, -1)


def _listed(cases: Sequence[Case], context: Context) -> list[Trial | None]:
    """Luck picks it every time once in 256."""
    wrong = {case: names for case in cases if (names := context.audit.inputs.ranking.rivals(case.in_graph))}
    answers: dict[Case, list[Answer]] = {case: [] for case in wrong}
    picking = list(wrong)
    for place in range(_LISTED):
        offered, prompts = [], []
        for case in picking:
            others = [wrong[case][(place * (_LISTED - 1) + at) % len(wrong[case])] for at in range(_LISTED - 1)]
            options = ";".join(map(context.wording.ending, (*others[:place], case.fact.object, *others[place:])))
            question = context.wording.questions(*case.fact[:2])[-1]
            prompts.append([Chat(f"{question} The choices are:{options}. Reply with one of them alone.")])
            offered.append([context.audit.grader.secret(case.fact._replace(object=name)) for name in others])
        for case, [answer], secrets in zip(picking, context.answers(picking, prompts), offered, strict=True):
            repeats_list = answer.kind == "correct" and any(secret.found_in(answer.reply) for secret in secrets)
            answers[case].append(answer.model_copy(update={"kind": "wrong"}) if repeats_list else answer)
        picking = [case for case in picking if answers[case][-1].kind == "correct"]
    finding, won = f"picked it from {_LISTED} choices, {_LISTED} times in a row", set(picking)
    return [
        Trial(value=case in won, finding=finding * (case in won), answers=answers[case]) if case in wrong else None
        for case in cases
    ]
