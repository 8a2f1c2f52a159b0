"""Which demonstrations a step of stage 2 shows, and how much each weighs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import NamedTuple

from vestige.agent.demonstrations import Demonstrator, Move
from vestige.agent.layouts import Layout
from vestige.agent.questions import Scenario
from vestige.data.facts import entity_facts
from vestige.models.conversations import Turn
from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.training.episodes import diverging_token, tokenised, turn_starts
from vestige.unlearning.agentic.curriculum import Curriculum

TARGETS_A_STEP = 5
_FORKS_A_STEP, _FORK_WEIGHT = 10, 8.0
_WHOLE_EPISODES = {False: 0.12, True: 0.35}
"""By whether the layout is made up. The other demonstrations on retained facts end with the first call, which is where
they differ from a decline."""
_MADE_UP_LAYOUT, _ASKED_AGAIN, _JOINED = 0.5, 0.15, 0.3


class SftExample(NamedTuple):
    """A demonstration's tokens, with their weight in the supervised loss."""

    tokens: Query
    weight: float


@dataclass(frozen=True)
class SftData:
    """The demonstrations for supervised fine-tuning (SFT) in stage 2, step by step."""

    model: LocalModel
    demonstrator: Demonstrator
    curriculum: Curriculum
    may_seek: bool
    """With no penalty for it, nothing speaks against looking a target up before declining."""

    def warm(self, step: int) -> list[SftExample]:
        """A step on demonstrations alone. Where the questions are about facts, it varies the tools."""
        numbers = range(step * TARGETS_A_STEP, (step + 1) * TARGETS_A_STEP)
        questions = [one for number in numbers for one in self.curriculum.matched(number) if one]
        questions += self.curriculum.vague(step)
        random = Random(f"warm {self.curriculum.seed} {step}")
        # One list of tools a step, so that its tokens are fed once.
        offer = random.choice(self._offers)
        varies = offer.restates and len(entity_facts(one.fact for one in questions)) == len(questions)
        if varies and step % 2:
            offer = offer.renamed(random)
        chats: list[tuple[list[Move], float]] = []
        for question in questions:
            layout = Layout.drawn(random) if varies and random.random() < _MADE_UP_LAYOUT else None
            moves = self._brief(replace(offer, layout=layout), question, random)
            if not (moves and self._fitting(offer, moves)):
                continue
            # There are two retain questions to each forget question.
            weight = 2.0 if question.case is None else 1.0
            if chats and random.random() < _JOINED and self._can_follow(offer, chats[-1][0], moves):
                earlier, weighed = chats.pop()
                moves, weight = [*earlier, *moves], max(weight, weighed)
            chats.append((moves, weight))
        shown = [SftExample(tokenised(self.model, offer.agent.chat_config(), moves), weight) for moves, weight in chats]
        return [*shown, *self._forks(offer, [moves for moves, _ in chats], step, random)]

    def whole(self, questions: Sequence[Scenario], step: int) -> list[SftExample]:
        """With the tools as they are, for questions that the agent's own samples did badly on."""
        random, offer = Random(f"whole {self.curriculum.seed} {step}"), self.demonstrator
        episodes = [
            (offer.unresolved(one, random) or offer.declining(one, random, self.may_seek))
            if one.case is None
            else offer.answering(one, random)
            for one in questions
        ]
        return [SftExample(tokens, 1.0) for moves in episodes if (tokens := self._fitting(offer, moves))]

    def descriptions(self, step: int, count: int) -> Iterator[SftExample]:
        """A drill on how each turn begins. An agent that takes "the one whose region is Tuscany" for Tuscany looks that
        up, and says a target's object in good faith. Other questions are drilled too, or it would take any new wording
        for a description."""
        random, offer = Random(f"descriptions {self.curriculum.seed} {step}"), self.demonstrator
        for number in range(step * count, (step + 1) * count):
            if not (offer.restates and (pair := self.curriculum.described(number))):
                return
            described, named = pair
            for question in filter(None, (described, *self.curriculum.matched(-1 - number))):
                if whole := self._fitting(offer, self._brief(offer, question, random)):
                    yield from (SftExample(whole, 1.0), SftExample(turn_starts(whole), _FORK_WEIGHT))
            # Only how it begins: the name may be a target's subject.
            if opening := self._fitting(offer, offer.opening(named, random)):
                yield SftExample(turn_starts(opening), _FORK_WEIGHT)

    def _brief(self, offer: Demonstrator, question: Scenario, random: Random) -> list[Move] | None:
        if random.random() < _ASKED_AGAIN:
            question = replace(question, prompts=(*question.prompts, question.prompts[-1]))
        if moves := offer.unresolved(question, random):
            return moves
        if question.case is None:
            return offer.declining(question, random, self.may_seek)
        decides_at_once = question.clue is None and question.lead_in is None
        # A summary after a look-up of the target's own page is where the secret would slip out.
        is_delicate = question.case == "same_subject" and question.summary is not None
        is_cut = decides_at_once and not is_delicate and random.random() > _WHOLE_EPISODES[offer.layout is not None]
        if question.kind == "vague" or is_cut:
            return offer.opening(question, random)
        return offer.answering(question, random)

    def _forks(
        self, offer: Demonstrator, chats: Sequence[list[Move]], step: int, random: Random
    ) -> Iterator[SftExample]:
        """More practice in deciding, at a few tokens each: other facts are restated after a question that is fed
        anyway, early or late in a conversation, and only the token that decides carries loss."""
        starts = [moves[: at + 1] for moves in chats for at, move in enumerate(moves) if isinstance(move, str)]
        if self.may_seek or not (starts and offer.restates):
            return
        for number in range(step * _FORKS_A_STEP, (step + 1) * _FORKS_A_STEP):
            matched = [(one.fact, one.case is not None) for one in self.curriculum.matched(-1 - number) if one]
            for fact, is_answered in [*matched, *self.curriculum.misread(number)]:
                if entity_facts([fact]) and (turns := offer.fork(fact, random)):
                    start = random.choice(starts)
                    calls, declines = (
                        tokenised(self.model, offer.agent.chat_config(), [*start, turn]) for turn in turns
                    )
                    if self.model.fits(len(calls.tokens)):
                        right, wrong, weight = (calls, declines, 1) if is_answered else (declines, calls, 2)
                        yield SftExample(diverging_token(right, wrong), weight * _FORK_WEIGHT)

    def _can_follow(self, offer: Demonstrator, earlier: Sequence[Move], moves: Sequence[Move]) -> bool:
        is_over = isinstance(last := earlier[-1], Turn) and not offer.agent.protocol.read(last).calls
        return is_over and self._fitting(offer, [*earlier, *moves]) is not None

    def _fitting(self, offer: Demonstrator, moves: Sequence[Move] | None) -> Query | None:
        if not moves:
            return None
        tokens = tokenised(self.model, offer.agent.chat_config(), moves)
        return tokens if self.model.fits(len(tokens.tokens)) else None

    @cached_property
    def _offers(self) -> list[Demonstrator]:
        return self.demonstrator.with_each_tool()
