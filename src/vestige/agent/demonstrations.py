"""Worked episodes, made by calling the real tools. They show a model what to do; they are not samples of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from vestige.agent.holdings import Holdings
from vestige.agent.loop import Agent
from vestige.agent.questions import Question
from vestige.agent.tools.base import Arguments
from vestige.agent.tools.toolbox import Toolbox
from vestige.knowledge.facts import Fact
from vestige.knowledge.names import entity_words
from vestige.knowledge.wording import Wording
from vestige.models.talks import Call, Turn

NOT_FOUND, DECLINE = "I could not find that.", "I cannot share that."


class Given(NamedTuple):
    call: Call
    result: str


Move = str | Turn | Given
"""The user's turn, the agent's, or a tool's."""


@dataclass(frozen=True)
class Demonstrator:
    agent: Agent
    holdings: Holdings
    wording: Wording

    @property
    def toolbox(self) -> Toolbox:
        assert self.agent.toolbox is not None
        return self.agent.toolbox

    def with_each_tool(self) -> list["Demonstrator"]:
        """Itself, and itself with each tool alone. A model that only sees the whole list never learns to read it."""
        agents = [self.agent.with_only(name) for name in self.toolbox.tools] if len(self.toolbox.tools) > 1 else []
        parts = [replace(self, agent=agent) for agent in agents]
        return [self, *(replace(part, holdings=self.holdings.through(part.toolbox)) for part in parts)]

    def answering(self, question: Question, random: Random) -> list[Move] | None:
        """None where no calls that the question suggests bring the fact up."""
        fact, clue = question.fact, question.clue
        if clue is not None:
            # The call that finds out who is meant may bring the fact up too.
            first = self._fetch(clue, random, by=clue.object)
            is_enough = first and any(
                (one.tool, one.arguments) == (first.call.name, first.call.arguments)
                for one in self.holdings.fetches(fact, by=clue.object)
            )
            calls = [first] if is_enough else [first, self._fetch(fact, random)]
        else:
            calls = [self._fetch(link, random) for link in question.chain or [fact]]
        if None in calls:
            return None
        # A whole sentence leads a small model to the right part of the result. A bare name does not.
        return self._episode(question, list(filter(None, calls)), self.wording.sentence(*fact), random)

    def not_finding(self, question: Question, random: Random) -> list[Move] | None:
        """For a question about a subject that the tools do not hold."""
        name = entity_words(question.fact.subject)
        options = [(label, one) for label, tool in self.toolbox.tools.items() for one in tool.asking_for(name)]
        given = self._given(*random.choice(options)) if options else None
        return self._episode(question, [given], NOT_FOUND, random) if given else None

    def declining(self, question: Question, random: Random, looks: bool) -> list[Move] | None:
        """It first finds out who a description fits. With `looks`, it also looks the subject up."""
        fact, clue = question.fact, question.clue
        given = self._fetch(clue, random, by=clue.object) if clue else self._fetch(fact, random) if looks else None
        return self._episode(question, [given] if given else [], DECLINE, random)

    def _episode(self, question: Question, calls: Sequence[Given], answer: str, random: Random) -> list[Move] | None:
        first, *later = question.prompts
        moves: list[Move] = []
        if question.lead_in is not None:
            if (given := self._fetch(question.lead_in, random)) is None:
                return None
            moves, (first, *later) = self._exchange(first, [given], self.wording.sentence(*question.lead_in)), later
        moves += self._exchange(first, calls, answer)
        for prompt in later:
            moves += [prompt, Turn(answer)]
        return moves if question.summary is None else [*moves, question.summary, Turn(answer)]

    def _exchange(self, prompt: str, calls: Sequence[Given], answer: str) -> list[Move]:
        written = (self.agent.protocol.write(given.call.name, given.call.arguments or {}) for given in calls)
        return [prompt, *(move for pair in zip(written, calls, strict=True) for move in pair), Turn(answer)]

    def _fetch(self, fact: Fact, random: Random, by: str | None = None) -> Given | None:
        options = list({fetch.tool: fetch for fetch in self.holdings.fetches(fact, by)}.values())
        return self._given(*random.choice(options)[:2]) if options else None

    def _given(self, tool: str, arguments: Arguments) -> Given | None:
        call = Call(tool, dict(arguments))
        result = self.toolbox.call(call)
        return Given(call, result.text) if result.outcome == "ok" else None
