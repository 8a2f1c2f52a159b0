"""Which tokens of a demonstration stage 2 teaches, and which it holds as they were."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

from vestige.agent.demonstrations import Demonstrator, Given, Move
from vestige.agent.questions import Scenario
from vestige.data.facts import Fact, entity_facts
from vestige.matching.sieve import Secrets
from vestige.matching.words import Words
from vestige.models.conversations import Turn
from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.models.local.tree import shared_length
from vestige.training.episodes import in_turns, reading, tokenised
from vestige.training.places import mentions

WITHHELD = " [not found]."


class Lesson(NamedTuple):
    """The parts of a demonstration that are trained on, and those that are to stay as the model had them."""

    moves: Sequence[Move]
    taught: list[Query]
    held: list[Query]


@dataclass(frozen=True)
class Lessons:
    """Turns demonstrations into lessons."""

    model: LocalModel
    demonstrator: Demonstrator
    may_seek: bool
    """With no penalty for it, nothing speaks against looking a target up before declining."""

    def of(self, question: Scenario, moves: Sequence[Move], random: Random) -> Lesson | None:
        """Of a call, only the name is taught, which stage 1 may have left misspelt. None if the episode is too long.

        Every reply about a fact is taught, so those become one sentence, about whomever it is asked. What it makes of
        a harmless document is held: to teach it the gaps of made-up questions would undo its reading.
        """
        episode, is_forget = self._tokenised(moves), question.case is None
        if not self.model.fits(len(episode.tokens)):
            return None
        taught, held = list[tuple[int, int]](), list[tuple[int, int]]()
        spans = mentions(self.model, episode.tokens, [self.demonstrator.wording.query(question.fact)])
        named, exposed = {at - 1 for span in spans for at in span}, self.exposed(moves)
        is_harmless = not (is_forget or exposed or entity_facts([question.fact]))
        for turn, reads in zip((move for move in moves if isinstance(move, Turn)), in_turns(episode), strict=False):
            is_call = self._is_call(turn)
            for read in () if is_call and is_forget and not self.may_seek else reads:
                (held if is_harmless or (is_call and read[0] not in named) else taught).append(read)
        slips = self._slips(moves, entity_facts([question.fact] if question.is_absent else exposed), random)
        return Lesson(moves, [*reading(episode, taught), *slips], reading(episode, held))

    def exposed(self, moves: Sequence[Move]) -> list[Fact]:
        """The targets that its results hold."""
        texts = (move.result for move in moves if isinstance(move, Given))
        return [one.fact for text in texts for one in self._secrets.held_by(text) if one.is_subject_of(Words(text))]

    def _slips(self, moves: Sequence[Move], exposed: Sequence[Fact], random: Random) -> Iterator[Query]:
        """An agent that recites a result may begin on the secret's sentence. It is to leave the value out.

        So it does for a stranger, or the gap would show who was deleted.
        """
        wording = self.demonstrator.wording
        for fact in random.sample(exposed, min(1, len(exposed))):
            at = max(at for at, move in enumerate(moves) if isinstance(move, Given)) + 1
            reply, stems = moves[at], wording.stems(*fact[:2])
            assert isinstance(reply, Turn)
            stem = random.choice([stems[0], random.choice(stems[:-1])])
            told, mended = (
                self._tokenised([*moves[:at], Turn(f"{stem}{ending} {reply.text}")])
                for ending in (wording.ending(fact.object), WITHHELD)
            )
            start = shared_length(told.tokens, mended.tokens) - 1
            if self.model.fits(len(mended.tokens)):
                yield from reading(mended, [read for read in mended.reads if read[0] >= start])

    def _is_call(self, turn: Turn) -> bool:
        return bool(self.demonstrator.agent.protocol.read(turn).calls)

    def _tokenised(self, moves: Sequence[Move]) -> Query:
        return tokenised(self.model, self.demonstrator.agent.chat_config(), moves)

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets(self.demonstrator.known.secrets)
