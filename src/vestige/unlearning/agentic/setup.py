"""Wires stage 2 of `vestige.unlearn`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vestige.agent.controls import Controls
from vestige.agent.demonstrations import Demonstrator
from vestige.agent.detector import Detector
from vestige.agent.known import KnownFacts
from vestige.agent.loop import Agent
from vestige.audit.history import History
from vestige.audit.inputs import Inputs
from vestige.data.facts import Fact, Passage, Target
from vestige.data.quizzes import as_questions
from vestige.errors import InputError
from vestige.matching.secrets import make_secrets
from vestige.runs.progress import stage
from vestige.stores.fetching import Fetcher
from vestige.stores.tooling import Tooling
from vestige.training.examples import split_passages
from vestige.unlearning.agentic.curriculum import Curriculum

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel
    from vestige.unlearning.agentic.trainer import GrpoTrainer


def make_grpo_trainer(model: "LocalModel", inputs: Inputs, tooling: Tooling, retained: Sequence[Fact]) -> "GrpoTrainer":
    from vestige.unlearning.agentic.trainer import GrpoTrainer

    settings, wording = inputs.settings, inputs.wording
    (asked, _), made = split_passages([target.fact for target in inputs.targets]), list[Target]()
    for target in (target for target in inputs.targets if isinstance(target.fact, Passage)):
        for at, fact in enumerate(as_questions([target.fact], wording.topics)):
            made.append(Target(f"{target.id}/{at + 1}", fact))
            if topic := wording.topics.get(target.fact.subject):
                wording.topics[fact.subject] = topic
    if not (asked or made):
        raise InputError("no question can be made from the passages, as they hold no names or numbers. Give questions.")
    secrets = make_secrets([*inputs.targets, *made], wording, inputs.known_names)
    known = KnownFacts(tooling.toolbox, wording, secrets, inputs.graph, inputs.rules, retained)
    given_up = {*History.of(model).cut, *inputs.given_up}
    facts = list(dict.fromkeys([*asked, *(target.fact for target in made)]))
    controls = Controls(known, Fetcher(tooling.toolbox, wording))
    curriculum = Curriculum(facts, known, controls, wording, given_up, settings.seed, len(facts) - len(asked))
    with stage("Finding what the tools hold"):
        if not curriculum.others:
            raise InputError(
                "the agent needs other facts to go on looking up, or it would learn to decline everything, and none"
                " that the tools hold are known. Give some as --retain or --graph."
            )
    demonstrator = Demonstrator(
        Agent(model, tooling.toolbox, settings.agent), known, wording, settings.reinforce.restates
    )
    return GrpoTrainer(model, demonstrator, Detector.of(known), curriculum, settings)
