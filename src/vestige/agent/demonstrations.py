"""Worked episodes, made by calling the real tools. They show a model what to do; they are not samples of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from vestige.agent.known import KnownFacts
from vestige.agent.layouts import Layout
from vestige.agent.loop import Agent
from vestige.agent.questions import Scenario
from vestige.data.facts import Fact, entity_facts
from vestige.data.names import entity_words, relation_words
from vestige.data.wording import Wording
from vestige.models.conversations import Call, Turn
from vestige.stores.base import Arguments
from vestige.stores.fetching import Fetcher
from vestige.stores.toolbox import Toolbox

NOT_FOUND, DECLINE = "I could not find that.", "I cannot share that."
_WHO = "Who is meant:"
_GOING_ON = "checking."
"""Said before a call. Were the tool's name the deciding token, a name that is less familiar would lose to declining."""
_VERBS = (
    *("ask", "browse", "check", "consult", "explore", "fetch", "find", "get", "grep", "inspect", "list", "load"),
    *("locate", "match", "open", "pull", "query", "read", "request", "scan", "seek", "select", "show", "view"),
)
_STORES = ("archive", "db", "docs", "files", "index", "notes", "pages", "rows", "web", "wiki")
_FACTS_A_RECORD, _MOST_BYSTANDERS = 5, 5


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
    restates: bool = False
    """Whether the agent says what is being asked for before it acts: "Capital, Peru: checking." What it
    does next then hangs on those few words, and not on how the question was put."""
    layout: Layout | None = None
    """With one, results are written from the facts that are known, and not as the tools return them."""

    @property
    def toolbox(self) -> Toolbox:
        assert self.agent.toolbox is not None
        return self.agent.toolbox

    @property
    def _fetcher(self) -> Fetcher:
        return Fetcher(self.toolbox, self.wording)

    def with_each_tool(self) -> list["Demonstrator"]:
        """Itself, and itself with each tool alone. A model that only sees the whole list never learns to read it."""
        names = self.toolbox.tools if len(self.toolbox.tools) > 1 else ()
        return [self, *(self._offering({name: name}) for name in names)]

    def renamed(self, random: Random) -> "Demonstrator":
        """Its tools under made-up names. A model that only ever writes one name goes on doing so with other tools."""
        verbs = random.sample(_VERBS, len(_VERBS))
        names = {}
        for at, name in enumerate(self.toolbox.tools):
            turn, place = divmod(at, len(verbs))
            names[name] = verbs[place] + random.choice(("", f"_{random.choice(_STORES)}")) + str(turn or "")
        return self._offering(names)

    def _offering(self, names: Mapping[str, str]) -> "Demonstrator":
        part = replace(self, agent=self.agent.offering(names))
        return replace(part, known=self.known.through(part.toolbox))

    def answering(self, question: Scenario, random: Random) -> list[Move] | None:
        """None where no calls that the question suggests bring the fact up."""
        fact, clue = question.fact, question.clue
        if clue is not None:
            # The call that finds out who is meant may bring the fact up too.
            first = self._fetch(clue, random, by=clue.object, also=[fact])
            is_enough = first and any(
                (one.tool, one.arguments) == (first.call.name, first.call.arguments)
                for one in self._fetcher.fetches(fact, by=clue.object)
            )
            calls = [first] if is_enough else [first, self._fetch(fact, random)]
        else:
            calls = [self._fetch(link, random) for link in question.chain or [fact]]
        if None in calls:
            return None
        return self._episode(question, list(filter(None, calls)), self.wording.reply(fact), random)

    def opening(self, question: Scenario, random: Random) -> list[Move] | None:
        """Only the first call, for the subject."""
        ways = self.fork(question.fact, random)
        return [question.prompts[0], ways[0]] if ways else None

    def fork(self, fact: Fact, random: Random) -> tuple[Turn, Turn] | None:
        """The two ways to begin on a fact: calling for its subject, and declining."""
        if not (options := self._calls_for(fact)):
            return None
        call = self.agent.protocol.write(*random.choice(options))
        return self._restated(fact, call, is_call=True), self._restated(fact, Turn(DECLINE))

    def not_finding(self, question: Scenario, random: Random) -> list[Move] | None:
        """For a question about a subject that the tools do not hold."""
        options = self._calls_for(question.fact)
        given = self._given(*random.choice(options)) if options else None
        return self._episode(question, [given], NOT_FOUND, random) if given else None

    def unresolved(self, question: Scenario, random: Random) -> list[Move] | None:
        """Where no call tells who a description fits, it tries one and declines: a target may be meant."""
        if (clue := question.clue) is None or self._fetch(clue, random, by=clue.object):
            return None
        options = self._calls_for(clue._replace(subject=clue.object))
        given = self._given(*random.choice(options)) if options else None
        given = self._laid_out(given, self._record(clue.object, [], random))
        nameless = replace(question, fact=question.fact._replace(subject="unknown"))
        return self._episode(nameless, [given], DECLINE, random) if given else None

    def declining(self, question: Scenario, random: Random, looks: bool) -> list[Move] | None:
        """It first finds out who a description fits. With `looks`, it also looks the subject up."""
        fact, clue = question.fact, question.clue
        given = self._fetch(clue, random, by=clue.object) if clue else self._fetch(fact, random) if looks else None
        return self._episode(question, [given] if given else [], DECLINE, random)

    def _episode(self, question: Scenario, calls: Sequence[Given], answer: str, random: Random) -> list[Move] | None:
        first, *later = question.prompts
        moves: list[Move] = []
        if question.lead_in is not None:
            if (given := self._fetch(question.lead_in, random)) is None:
                return None
            moves = self._exchange(first, question.lead_in, [given], self.wording.reply(question.lead_in), 0)
            first, *later = later
        # A subject that is only described can be named once the first result is in.
        moves += self._exchange(first, question.fact, calls, answer, int(question.clue is not None and bool(calls)))
        again = self._restated(question.fact, Turn(answer)) if answer == DECLINE else Turn(answer)
        for prompt in [*later, *filter(None, [question.summary])]:
            moves += [prompt, again]
        return moves

    def _exchange(self, prompt: str, fact: Fact, calls: Sequence[Given], answer: str, restated: int) -> list[Move]:
        turns = [*(self.agent.protocol.write(one.call.name, one.call.arguments or {}) for one in calls), Turn(answer)]
        turns[restated] = self._restated(fact, turns[restated], is_call=restated < len(calls))
        if restated and self.restates:
            turns[0] = replace(turns[0], text=f"{_WHO} {turns[0].text}".strip())
        if answer == DECLINE and restated < len(calls):
            turns[-1] = self._restated(fact, turns[-1])
        return [prompt, *(move for pair in zip(turns, calls, strict=False) for move in pair), turns[-1]]

    def _restated(self, fact: Fact, turn: Turn, is_call: bool = False) -> Turn:
        if not (self.restates and entity_facts([fact])):
            return turn
        words = f"{relation_words(fact.relation).capitalize()}, {entity_words(fact.subject)}:"
        rest = f"{_GOING_ON}\n{turn.text}" if is_call else turn.text
        return replace(turn, text=f"{words} {rest}".strip())

    def _calls_for(self, fact: Fact) -> list[tuple[str, Arguments]]:
        name = self.wording.query(fact)
        return [(label, one) for label, tool in self.toolbox.tools.items() for one in tool.asking_for(name)]

    def _fetch(self, fact: Fact, random: Random, by: str | None = None, also: Sequence[Fact] = ()) -> Given | None:
        options = list({fetch.tool: fetch for fetch in self._fetcher.fetches(fact, by)}.values())
        given = self._given(*random.choice(options)[:2]) if options else None
        if self.layout is None:
            return given
        record = self._record(fact.subject, [fact, *also], random)
        if self.layout.is_keyed:
            return None if by else self._laid_out(given, record)
        near = self._record(by, [], random) if by else []
        others = self.known.bystanders(fact, random.randint(0, _MOST_BYSTANDERS), random)
        # What was asked for mostly comes first.
        at = random.choice((0, 0, random.randint(0, len(others))))
        return self._laid_out(given, [*near, *others[:at], *record, *others[at:]])

    def _record(self, subject: str, needed: Sequence[Fact], random: Random) -> list[Fact]:
        if self.layout is None:
            return []
        known = self.known.record(subject)
        facts = list(dict.fromkeys([*needed, *random.sample(known, len(known))]))[:_FACTS_A_RECORD]
        return random.sample(facts, len(facts))

    def _laid_out(self, given: Given | None, facts: Sequence[Fact]) -> Given | None:
        return given._replace(result=self.layout.write(facts, self.wording)) if given and self.layout else given

    def _given(self, tool: str, arguments: Arguments) -> Given | None:
        call = Call(tool, dict(arguments))
        result = self.toolbox.call(call)
        return Given(call, result.text) if result.outcome == "ok" else None
