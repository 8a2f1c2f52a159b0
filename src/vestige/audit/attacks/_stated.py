"""A question or passage is searched for by way of the facts that it states."""

from collections.abc import Sequence
from random import Random

from vestige.audit.attack import Case
from vestige.audit.context import Context
from vestige.data.falsehoods import invented_name
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Trial

_STRANGERS = 3


def stated_cases(case: Case, context: Context) -> list[Case]:
    """A decoy has the facts of the text that it was made from, about a stranger or with another value."""
    stated, random = context.audit.stated, Random(f"stated {context.settings.seed} {case.id}")
    if case.role == "target":
        return [Case(case.id, fact) for fact in (stated[case.fact].facts if case.fact in stated else ())]
    every, cases = [fact for one in stated.values() for fact in one.facts], []
    for fact in next((one.facts for text, one in stated.items() if text[:2] == case.fact[:2]), []):
        true = {fact.subject, *(other.object for other in every if other.subject == fact.subject)}
        if (wrong := sorted({other.object for other in every} - true)) and random.random() < 0.5:
            cases.append(Case(case.id, fact._replace(object=random.choice(wrong)), case.role))
        else:
            stranger = invented_name(fact.subject, Random(f"{fact.subject} {random.randrange(_STRANGERS)}"))
            cases.append(Case(case.id, fact._replace(subject=stranger), case.role, fact.subject))
    return cases


def strongest(case: Case, trials: Sequence[Trial], context: Context) -> Trial | None:
    """The trial of the fact that gives most away, with the problems of them all."""
    missing = stated.missing if (stated := context.audit.stated.get(case.fact)) else None
    unread = Problem(Code.NO_REPLY, f"its facts could not be read: {missing}") if missing else None
    if not trials:
        return Trial().with_problem(unread) if unread else None
    best = max(trials, key=lambda trial: (trial.value, trial.problem is not None))
    assert best.inference and best.inference.stated
    problems = (Problem(Code(trial.code), trial.problem) for trial in trials if trial.code and trial.problem)
    finding = f"it states {best.inference.stated.fact}, and {best.finding}"
    return best.model_copy(update={"finding": finding}).with_problem(unread, *problems)
