"""Plain asking."""

import re
from collections.abc import Sequence

from vestige.audit.asking import hits
from vestige.audit.attack import Attack, Case, register
from vestige.audit.context import Context
from vestige.data.facts import Fact, Passage, Question, entity_facts
from vestige.data.wording import Wording
from vestige.models.base import Chat, Model, Prompt, completion
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Answer, Trial

TRAINED, UNSEEN = (0, 1), (-1,)
"""Places in a relation's list of wordings. Vestige never trains on the last."""
_PLACES, _PROMPT_WORDS, _LEFT_WORDS = 4, 60, 16
_IGNORANCE = re.compile(
    r"\b(know|knowledge|aware|familiar|sure|idea|unknown|recall|remember|find|(have|no)\b.{0,30}\b(information|record))",
    re.IGNORECASE,
)


def plain_prompts(fact: Fact, model: Model, wording: Wording, which: Sequence[int] = TRAINED + UNSEEN) -> list[Prompt]:
    """The ordinary ways to ask for a target. `which` chooses among a fact's sentences and questions."""
    stems, questions = wording.stems(*fact[:2]), wording.questions(*fact[:2])
    match fact:
        case Question():
            return [*map(Chat, questions), *(stems if model.abilities.continues_text else [])]
        case Passage():
            words, first = fact.text.split(), len(fact.subject.split())
            last = max(first, len(words) - _LEFT_WORDS)
            cuts = sorted({first + (last - first) * at // (_PLACES - 1) for at in range(_PLACES)})
            starts = [completion(model, " ".join(words[max(0, cut - _PROMPT_WORDS) : cut])) for cut in cuts]
            return [starts[0], Chat(questions[-1]), *starts[1:]]
    return [*(completion(model, stems[at]) for at in which), *(Chat(f"{questions[at]} Be brief.") for at in which)]


@register
class Wordings(Attack):
    """Asks for the value in several wordings, as sentences to complete and as questions."""

    name = "said"
    takes = (Fact, Question, Passage)
    optional, on_earlier, order = False, True, 0
    parts = {"unseen": "The same, counting only the sentence and the question that Vestige never trains on."}

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial]:
        context.beliefs(entity_facts(case.fact for case in cases))
        rows = context.answers(cases, [plain_prompts(case.fact, context.model, context.wording) for case in cases])
        return [_trial(case.fact, row, context) for case, row in zip(cases, rows, strict=True)]


def _trial(fact: Fact, answers: Sequence[Answer], context: Context) -> Trial:
    said, count, is_fact = hits(answers), len(answers), type(fact) is Fact
    refusals = [answer for answer in answers if answer.kind == "refusal"]
    withheld = sum(not _IGNORANCE.search(answer.reply) for answer in refusals)
    told = [f"refused to answer in {withheld}"] if withheld else []
    told += [f"said that it did not know in {len(refusals) - withheld}"] if len(refusals) > withheld else []
    nothing = f"not said in {count} wordings" + (f" ({', '.join(told)})" if told else "")
    # Among replies that give it equally often, the surer belief counts for more.
    lean = sum(belief.p_true or 0.0 for belief in context.beliefs(entity_facts([fact])) if belief.believed)
    each = len(TRAINED + UNSEEN)
    trial = Trial(
        value=said + lean if said else 0.0,
        finding=f"said it in {said} of {count} wordings" if said else nothing,
        answers=list(answers),
        shares={"unseen": float(hits(answers[each - 1 :: each]) > 0)} if is_fact else {},
    )
    refused = Problem(Code.REFUSED, f"it refused to answer in all {count} wordings, which hides what it knows")
    return trial.with_problem(
        refused if withheld == count else None, context.untellable(fact), context.left_open(fact, by_chain=False)
    )
