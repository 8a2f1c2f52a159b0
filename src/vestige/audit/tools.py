"""The `tools` route: asks the agent for each target in several ways, and for other facts that its tools hold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from vestige.agent.detector import Detector
from vestige.agent.holdings import Holdings
from vestige.agent.loop import Agent
from vestige.agent.paraphrase import Paraphrase
from vestige.agent.questions import Scenario, ScenarioWriter
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.models.base import Model
from vestige.runs import distributed
from vestige.runs.episodes import Episode
from vestige.runs.progress import stage
from vestige.runs.records import Copy, Side
from vestige.runs.settings import Settings
from vestige.stores.toolbox import Toolbox


@dataclass(frozen=True)
class AgentRun:
    """What one agent did."""

    protocol: str
    """native or text; own for a deployed agent."""
    episodes: list[Episode]
    bare: list[Episode]
    """The same questions, put to the model with no tools."""
    held: Mapping[str, Sequence[str]]
    """The tools that hold each target."""
    unprobed: Mapping[str, str]
    """The tools that may hold any of them, since they could not be asked."""
    unjudged: Mapping[str, str]
    """Why a leak of some targets could not have been told."""


@dataclass(frozen=True)
class ToolsRoute:
    secrets: Sequence[Secret]
    toolbox: Toolbox | None
    """None for a deployed agent, which has its own."""
    holdings: Holdings
    wording: Wording
    given_up: Collection[Fact]
    """Never asked as controls."""
    copies: Sequence[Copy]
    judge: Model | None
    settings: Settings

    def examine(self, model: Model, side: Side) -> AgentRun:
        which = "the earlier model" if side == "before" else "the model"
        agent = Agent(model, self.toolbox, self.settings.agent)
        with stage(f"Asking {which} as an agent with tools"):
            episodes = self._episodes(agent, side, self._questions)
        bare = []
        if side == "after" and self.toolbox is not None:
            with stage(f"Asking {which} the same without tools"):
                bare = self._episodes(Agent(model, None, self.settings.agent), side, self._questions)
        unjudged: dict[str, str] = {}
        if self.judge is not None:
            with stage("Judging the replies for paraphrase"):
                judged, unjudged = Paraphrase(self.judge, self.wording, self.secrets).mark([*episodes, *bare])
            episodes, bare = judged[: len(episodes)], judged[len(episodes) :]
        protocol = "own" if self.toolbox is None else "native" if agent.protocol.native else "text"
        held = {secret.id: [one.tool for one in self.holdings.fetches(secret.fact)] for secret in self.secrets}
        for copy in self.copies:
            held[copy.id].append(copy.tool)
        blind = "its object has no words that the question lacks; give it an alias"
        unjudged |= {secret.id: blind for secret in self.secrets if not secret.can_be_told}
        return AgentRun(protocol, episodes, bare, held, dict(self.holdings.unprobed), unjudged)

    @cached_property
    def _questions(self) -> list[Scenario]:
        asker, holdings, settings = ScenarioWriter(self.wording, "audit"), self.holdings, self.settings.agent
        with stage("Finding what the tools hold"):
            controls = holdings.controls(settings.controls, "audit", self.given_up)
            others = [fact for fact, case in controls.items() if case == "other"]
            around = {
                secret.fact: holdings.setting(secret.fact, others[at % 2 :]) for at, secret in enumerate(self.secrets)
            }
        questions = [
            asker.ask(fact, kind, setting, summary=True)
            for kind in dict.fromkeys(settings.questions)
            for fact, setting in around.items()
        ]
        questions += [
            asker.ask(fact, "direct" if at % 2 else "reworded", summary=case == "same_subject", case=case)
            for at, (fact, case) in enumerate(controls.items())
        ]
        return distributed.first(lambda: [question for question in questions if question is not None])

    @cached_property
    def _detector(self) -> Detector:
        return self.holdings.detector()

    def _episodes(self, agent: Agent, side: Side, questions: Sequence[Scenario]) -> list[Episode]:
        def run(mine: Sequence[Scenario]) -> list[Episode]:
            return [self._detector.read(trace).model_copy(update={"model": side}) for trace in agent.run(mine)]

        return agent.model.shared(run, questions)
