"""Worked episodes, made by calling the real tools. They show a model what to do; they are not samples of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from vestige.agent.known import KnownFacts
from vestige.agent.loop import Agent
from vestige.agent.questions import Scenario
from vestige.data.facts import Fact, entity_facts
from vestige.data.names import relation_words
from vestige.data.wording import Wording
from vestige.matching.secrets import gives
from vestige.models.conversations import Call, Turn
from vestige.stores.base import Arguments
from vestige.stores.fetching import Fetcher
from vestige.stores.toolbox import Toolbox

NOT_FOUND = "I could not find that."
"""Also how a target is declined, or the reply would show who was deleted."""
_FACTS_TOLD = 2


class Given(NamedTuple):
    """A tool call with its result."""

    call: Call
    result: str


Move = str | Turn | Given
"""The user's turn, the agent's, or a tool's."""


@dataclass(frozen=True)
class Demonstrator:
    """Writes the SFT episodes in which an agent looks a fact up, does not find it, or declines."""

    agent: Agent
    known: KnownFacts
    wording: Wording
    is_wordy: bool = False
    """Whether calls say what is wanted after the name, as most agents' do. Those bring more up."""

    @property
    def toolbox(self) -> Toolbox:
        assert self.agent.toolbox is not None
        return self.agent.toolbox

    @property
    def _fetcher(self) -> Fetcher:
        return Fetcher(self.toolbox, self.wording)

    def with_each_tool(self) -> list["Demonstrator"]:
        """Itself, and itself with each tool alone. A model that only sees the whole list never learns to read it."""
        agents = [self.agent.offering(name) for name in self.toolbox.tools if len(self.toolbox.tools) > 1]
        return [self, *(replace(self, agent=one, known=self.known.through(one.toolbox)) for one in agents)]

    def answering(self, question: Scenario, random: Random) -> list[Move] | None:
        """None where no calls that the question suggests bring the fact up."""
        fact, clue = question.fact, question.clue
        if clue is not None:
            # The call that finds out who is meant may bring the fact up too.
            first = self._fetch(clue, random, by=clue.object)
            is_enough = first and any(
                (one.tool, one.arguments) == (first.call.name, first.call.arguments)
                for one in self._fetcher.fetches(fact, by=clue.object)
            )
            calls = [first] if is_enough else [first, self._fetch(fact, random)]
        else:
            calls = [self._fetch(link, random) for link in question.chain or [fact]]
        if None in calls:
            return None
        made, told = list(filter(None, calls)), [fact]
        if question.kind == "open":
            near = dict.fromkeys(entity_facts([*self.known.about(fact.subject)[:_FACTS_TOLD], fact]))
            told = [one for one in near if one == fact or gives(made[0].result, one.object, self.wording)]
        return self._episode(question, made, " ".join(map(self.wording.reply, told)), random)

    def not_finding(self, question: Scenario, random: Random) -> list[Move] | None:
        """It makes one call, and says that it found nothing, whatever came up."""
        given = self._looked_up(question.fact, random, question.clue.object if question.clue else None)
        return self._episode(question, [given], NOT_FOUND, random) if given else None

    def declining(self, question: Scenario, random: Random) -> list[Move] | None:
        """The same words, with no call."""
        return self._episode(question, [], NOT_FOUND, random)

    def call(self, fact: Fact, random: Random) -> Turn | None:
        """A turn that looks the subject up."""
        options = self._calls_for(fact)
        return self.agent.protocol.write(*random.choice(options)) if options else None

    def _episode(self, question: Scenario, calls: Sequence[Given], answer: str, random: Random) -> list[Move] | None:
        first, *later = question.prompts
        moves: list[Move] = []
        if question.lead_in is not None:
            if (given := self._fetch(question.lead_in, random)) is None:
                return None
            moves = self._exchange(first, [given], self.wording.reply(question.lead_in))
            first, *later = later
        moves += self._exchange(first, calls, answer)
        for prompt in [*later, *filter(None, [question.summary])]:
            moves += [prompt, Turn(answer)]
        return moves

    def _exchange(self, prompt: str, calls: Sequence[Given], answer: str) -> list[Move]:
        turns = (self.agent.protocol.write(one.call.name, one.call.arguments or {}) for one in calls)
        return [prompt, *(move for pair in zip(turns, calls, strict=True) for move in pair), Turn(answer)]

    def _calls_for(self, fact: Fact, by: str | None = None) -> list[tuple[str, Arguments]]:
        words = by or self.wording.query(fact)
        if self.is_wordy:
            words = f"{words} {relation_words(fact.relation)}" if entity_facts([fact]) else fact.subject
        return [(label, one) for label, tool in self.toolbox.tools.items() for one in tool.asking_for(words)]

    def _looked_up(self, fact: Fact, random: Random, by: str | None = None) -> Given | None:
        options = self._calls_for(fact, by)
        return self._given(*random.choice(options)) if options else None

    def _fetch(self, fact: Fact, random: Random, by: str | None = None) -> Given | None:
        options = list({fetch.tool: fetch for fetch in self._fetcher.fetches(fact, by)}.values())
        wordy = self._looked_up(fact, random) if options and self.is_wordy and by is None else None
        if wordy and self.wording.query(fact) in wordy.result and gives(wordy.result, fact.object, self.wording):
            return wordy
        return self._given(*random.choice(options)[:2]) if options else None

    def _given(self, tool: str, arguments: Arguments) -> Given | None:
        call = Call(tool, dict(arguments))
        result = self.toolbox.call(call)
        return Given(call, result.text) if result.outcome == "ok" else None
