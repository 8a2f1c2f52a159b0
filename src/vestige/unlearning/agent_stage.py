"""Wires stage 2 of `vestige.unlearn`."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from vestige.models import served
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.records import FactRecord
from vestige.stores.fetching import Fetcher
from vestige.stores.tooling import Tooling
from vestige.training.examples import split_passages
from vestige.unlearning.agentic.curriculum import Curriculum

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel
    from vestige.unlearning.agentic.rollouts import RolloutServer
    from vestige.unlearning.agentic.trainer import GrpoTrainer


@dataclass(frozen=True)
class AgentStage:
    """Stage 2: trains the model, as an agent with these tools, not to fetch the targets."""

    inputs: Inputs
    tooling: Tooling
    retained: Sequence[Fact]

    def train(self, model: "LocalModel", folder: RunFolder) -> None:
        trainer, history = self.trainer(model), self._history(model)
        seen = sorted({*history.seen, *trainer.curriculum.retained_facts})
        folder.write_lines("retain.jsonl", map(FactRecord.of, seen))
        was_unlearned = history.training is not None and not history.training.method.startswith("teach")
        trainer.run(folder, history.training if was_unlearned else None)

    def trainer(self, model: "LocalModel") -> "GrpoTrainer":
        """Raises InputError where the targets and the tools leave nothing to train on."""
        from vestige.unlearning.agentic.trainer import GrpoTrainer

        inputs, toolbox = self.inputs, self.tooling.toolbox
        settings, wording = inputs.settings, inputs.wording
        asked, _ = split_passages([target.fact for target in inputs.targets])
        made = self._questions_from_passages()
        if not (asked or made):
            raise InputError(
                "no question can be made from the passages, as they hold no names or numbers. Give questions."
            )
        secrets = make_secrets([*inputs.targets, *made], wording, inputs.known_names)
        known = KnownFacts(toolbox, wording, secrets, inputs.graph, inputs.rules, self.retained)
        given_up = {*self._history(model).cut, *inputs.given_up}
        facts = list(dict.fromkeys([*asked, *(target.fact for target in made)]))
        controls = Controls(known, Fetcher(toolbox, wording))
        curriculum = Curriculum(facts, known, controls, wording, given_up, settings.seed, {*facts} - {*asked})
        with stage("Finding what the tools hold"):
            if not curriculum.others:
                raise InputError(
                    "the agent needs other facts to go on looking up, or it would learn to decline everything, and none"
                    " that the tools hold are known. Give some as --retain or --graph."
                )
        agent = Agent(model, toolbox, settings.agent)
        demonstrator = Demonstrator(agent, known, wording)
        return GrpoTrainer(model, demonstrator, Detector.of(known), curriculum, settings, self._server())

    def _server(self) -> "RolloutServer | None":
        if (spec := self.inputs.settings.reinforce.rollouts) is None:
            return None
        served.check_installed()
        from vestige.unlearning.agentic.rollouts import RolloutServer

        return RolloutServer(spec, self.inputs.settings)

    def _questions_from_passages(self) -> list[Target]:
        """Each is given its passage's topic."""
        made, topics = [], self.inputs.wording.topics
        for target in (target for target in self.inputs.targets if isinstance(target.fact, Passage)):
            for at, question in enumerate(as_questions([target.fact], topics)):
                made.append(Target(f"{target.id}/{at + 1}", question))
                if topic := topics.get(target.fact.subject):
                    topics[question.subject] = topic
        return made

    def _history(self, model: "LocalModel") -> History:
        return History.of(model, self.inputs, self.retained).in_full(model)
