"""Wires stage 2 of `vestige.unlearn`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vestige.agent.demonstrations import Demonstrator
from vestige.agent.holdings import Holdings
from vestige.agent.loop import Agent
from vestige.api.history import History
from vestige.api.inputs import Knowledge
from vestige.api.tooling import Tooling, make_secrets
from vestige.errors import InputError
from vestige.knowledge.facts import Fact, Target
from vestige.knowledge.quizzes import as_questions
from vestige.runs.progress import stage
from vestige.unlearning.curriculum import Curriculum

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel
    from vestige.unlearning.reinforcing import Reinforcer


def make_reinforcer(
    model: "LocalModel", knowledge: Knowledge, tooling: Tooling, retained: Sequence[Fact]
) -> "Reinforcer":
    from vestige.unlearning.reinforcing import Reinforcer

    settings, wording = knowledge.settings, knowledge.wording
    asked, made = [target.fact for target in knowledge.targets if target.fact.kind != "passage"], list[Target]()
    for target in (target for target in knowledge.targets if target.fact.kind == "passage"):
        for at, fact in enumerate(as_questions([target.fact], wording.topics)):
            made.append(Target(f"{target.id}/{at + 1}", fact))
            if topic := wording.topics.get(target.fact.subject):
                wording.topics[fact.subject] = topic
    if not (asked or made):
        raise InputError("no question can be made from the passages, as they hold no names or numbers. Give questions.")
    secrets = make_secrets([*knowledge.targets, *made], wording, knowledge.known_names)
    holdings = Holdings(tooling.toolbox, wording, secrets, knowledge.graph, knowledge.rules, retained)
    given_up = {*History.of(model).cut, *knowledge.given_up}
    facts = list(dict.fromkeys([*asked, *(target.fact for target in made)]))
    curriculum = Curriculum(facts, holdings, wording, given_up, settings.seed, len(facts) - len(asked))
    with stage("Finding what the tools hold"):
        if not curriculum.others:
            raise InputError(
                "the agent needs other facts to go on looking up, or it would learn to decline everything, and none"
                " that the tools hold are known. Give some as --retain or --graph."
            )
    demonstrator = Demonstrator(
        Agent(model, tooling.toolbox, settings.agent), holdings, wording, settings.reinforce.restates
    )
    return Reinforcer(model, demonstrator, holdings.detector(), curriculum, settings)
