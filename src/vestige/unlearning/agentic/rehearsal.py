"""The agent's own replies to ordinary requests. Unless it is held to them, it learns to decline even "Hello"."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from random import Random

from vestige.agent.demonstrations import Move
from vestige.agent.detector import Detector
from vestige.agent.loop import Agent
from vestige.agent.questions import Scenario
from vestige.data.facts import Question
from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.models.local.text import Span
from vestige.training.episodes import continued, in_turns, played, reading

_TOKENS_A_TURN, _WORDS_A_TEXT, _WITH_ITS_RESULT = 16, 20, 0.3


@dataclass(frozen=True)
class Rehearsal:
    """Episodes that the agent had before stage 2, on requests that have nothing to do with the stores."""

    model: LocalModel
    agent: Agent
    detector: Detector
    texts: Sequence[str]
    """Documents whose beginnings it is to go on continuing as it did."""

    def held(self, start: Sequence[Move], random: Random) -> list[Query]:
        """How two replies begin, one of them after `start`. If the other is a call, it may go on past the result."""
        found: list[Query] = []
        for at, (request, episode) in enumerate(random.sample(self._episodes, min(2, len(self._episodes)))):
            first, *later = (reads[:_TOKENS_A_TURN] for reads in in_turns(episode))
            if at:
                said = [token for _, token in first]
                found.append(continued(self.model, self.agent.chat_config(), [*start, request], said))
            else:
                found += reading(episode, first + later[0] if later and random.random() < _WITH_ITS_RESULT else first)
        if self.texts:
            [tokens] = self.model.text.encode([" ".join(random.choice(self.texts).split()[:_WORDS_A_TEXT])])
            found += [Query.of(Span(tokens, 1))] if tokens[1:] else []
        return [one for one in found if self.model.fits(len(one.tokens))]

    @cached_property
    def _episodes(self) -> list[tuple[str, Query]]:
        requests = (files("vestige.agent") / "data/requests.txt").read_text("utf-8").splitlines()
        asked = [Scenario(Question.of(request, "?"), "direct", (request,), case="other") for request in requests]
        return [
            (trace.question.prompts[0], tokens)
            for trace, tokens in played(self.agent, asked, [0] * len(asked), 0.0)
            if tokens and not any(line.holds or line.seeks for line in self.detector.read(trace).lines)
        ]
