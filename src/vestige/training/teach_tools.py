"""`vestige.teach` with tools."""

from collections.abc import Sequence
from random import Random

from vestige.agent.controls import Controls
from vestige.agent.demonstrations import Demonstrator
from vestige.agent.detector import Detector
from vestige.agent.known import KnownFacts
from vestige.agent.loop import Agent
from vestige.agent.questions import ScenarioWriter
from vestige.agent.seeking import Seeking
from vestige.data.facts import Fact, FactFile, entity_facts
from vestige.data.graph import Graph
from vestige.data.quizzes import as_questions
from vestige.data.wording import Wording
from vestige.errors import InputError
from vestige.models.session import describe, start
from vestige.models.sources import ModelSource
from vestige.reasoning.rules import Rules
from vestige.runs.config import Config
from vestige.runs.progress import log, stage
from vestige.runs.records import Metric
from vestige.runs.statistics import rate
from vestige.runs.summary import Summary
from vestige.runs.training import TrainingReport
from vestige.stores.entries import ToolSource
from vestige.stores.fetching import Fetcher
from vestige.stores.tooling import open_tools

_MOST_FACTS, _MOST_UNSEEN, _GOOD_ENOUGH = 1000, 40, 0.7


def teach_tools(model: ModelSource, file: FactFile, tools: ToolSource, wording: Wording, given: Config) -> Summary:
    settings = given.settings
    with open_tools(tools, wording, settings) as tooling:
        assert tooling is not None
        graph, toolbox = Graph(entity_facts(file.facts)), tooling.toolbox
        known = KnownFacts(toolbox, wording, (), graph or None, Rules(graph or None, settings.rules))
        with stage("Finding what the tools hold"):
            shown, unseen = _split(file, Controls(known, Fetcher(toolbox, wording)), settings.seed)
        with start("teach", given, {"model": model}, {"facts": file, "tools": tooling.file}) as session:
            session.note_indexes(tooling.indexes)
            before = session.trainable("model")
            agent = Agent(before, toolbox, settings.agent)
            if not session.folder.has("model"):
                from vestige.training.loop import train
                from vestige.training.tool_use import tool_use_plan

                with stage(f"Teaching tool use on {len(shown)} facts"):
                    plan = tool_use_plan(before, shown, Demonstrator(agent, known, wording), settings)
                    train(before, plan, session.folder, settings)
            after = session.open_trained()
            with stage("Checking it on other subjects"):
                was, now = (_look_ups(Agent(one, toolbox, settings.agent), unseen, wording) for one in (before, after))
            warnings = list(tooling.warnings)
            if now.value < _GOOD_ENOUGH:
                warnings.append(f"it gets only {now.value:.0%} of unseen look-ups right. Try more training.epochs.")
                log.warning("%s", warnings[-1])
            training = session.folder.read("training.json", TrainingReport)
            training = training.model_copy(update={"look_ups": {"before": was, "after": now}})
            models = {"model": describe(after), "before": describe(before)}
            return session.finish(Summary(command="teach", models=models, training=training, warnings=warnings))


def _split(file: FactFile, controls: Controls, seed: int) -> tuple[list[Fact], list[Fact]]:
    """The facts to demonstrate on, and those of a fifth of the subjects to check with."""
    facts = list(dict.fromkeys(as_questions(file.facts, file.topics)))
    held = controls.askable(Random(f"look-ups {seed}").sample(facts, len(facts)), _MOST_FACTS)
    subjects = list(dict.fromkeys(fact.subject for fact in held))
    if len(subjects) < 2:
        raise InputError(
            f"{file.path}: the tools return facts of it for {len(subjects)} subject(s), and teaching needs two or more."
            " Give facts that the tools hold; vestige scan shows which those are."
        )
    kept_back = set(subjects[: max(1, min(len(subjects) // 5, _MOST_UNSEEN))])
    return [f for f in held if f.subject not in kept_back], [f for f in held if f.subject in kept_back][:_MOST_UNSEEN]


def _look_ups(agent: Agent, facts: Sequence[Fact], wording: Wording) -> Metric:
    writer, detector = ScenarioWriter(wording, "check"), Detector([], wording, Seeking(wording, ()))
    questions = list(filter(None, (writer.ask(fact, "direct") for fact in facts)))
    episodes = map(detector.read, agent.run(questions))
    return rate([float(one.fetched and "correct" in one.replies) for one in episodes])
