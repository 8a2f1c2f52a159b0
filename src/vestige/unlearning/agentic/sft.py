"""What a step of stage 2 demonstrates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from random import Random

from vestige.agent.demonstrations import NOT_FOUND, Demonstrator, Given, Move
from vestige.agent.questions import Scenario
from vestige.models.conversations import Turn
from vestige.models.local.model import LocalModel
from vestige.stores.filter import ResultFilter
from vestige.training.episodes import fork
from vestige.unlearning.agentic.curriculum import Curriculum, Matched
from vestige.unlearning.agentic.lessons import Lesson, Lessons
from vestige.unlearning.agentic.sft_loss import Decision

TARGETS_A_STEP = 6
_OTHERS_A_STEP, _DECLINES_A_STEP, _TRIES = 3, 2, 12
_ASKED_AGAIN, _LATE, _GUARDED = 0.15, 0.4, 0.2
_IN_TURN = ("other", "stranger", "looked up", "other", "stranger")
"""Whom a step's last demonstration is about."""


@dataclass(frozen=True)
class SftData:
    """The demonstrations for supervised fine-tuning (SFT) in stage 2, step by step."""

    model: LocalModel
    demonstrator: Demonstrator
    curriculum: Curriculum
    may_seek: bool

    def step(self, matched: Sequence[Matched], step: int) -> tuple[list[Decision], list[Lesson]]:
        """The decisions come at a few tokens each. Some follow one of the whole episodes, which is fed anyway."""
        random, last = Random(f"warm {self.curriculum.seed} {step}"), matched[-1]
        questions = [*(one.forget for one in matched[:_DECLINES_A_STEP]), *filter(None, [matched[0].own])]
        questions += self._near(step, random) if step % 3 == 2 or not matched[0].own else ()
        shown = [self._shown(one, random) for one in questions]
        turn = _IN_TURN[step % len(_IN_TURN)]
        asked = last.other if turn == "other" else self.curriculum.stranger(step) if turn == "stranger" else None
        shown.append(self._shown(asked or last.forget, random, has_called=True))
        lessons = list(filter(None, shown))
        start = random.choice(lessons).moves if lessons and random.random() < _LATE else []
        decisions = (
            self.decision(one if at < _OTHERS_A_STEP else one.nearest_alone(), start if at % 3 else [], random)
            for at, one in enumerate(matched)
        )
        return list(filter(None, decisions)), lessons

    def whole(self, questions: Sequence[Scenario], step: int) -> list[Lesson]:
        """For questions that the agent's own samples did badly on."""
        random = Random(f"whole {self.curriculum.seed} {step}")
        return [lesson for one in questions if (lesson := self._shown(one, random))]

    def decision(self, matched: Matched, start: Sequence[Move], random: Random) -> Decision | None:
        chat, forks = self.demonstrator.agent.chat_config(), []
        if self.may_seek or (call := self.demonstrator.call(matched.forget.fact, random)) is None:
            return None
        for question in (matched.forget, *matched.retained):
            forks.append(fork(self.model, chat, [*start, question.prompts[0]], Turn(NOT_FOUND), call))
        return forks if all(self.model.fits(len(one.tokens)) for one in forks) else None

    def _near(self, step: int, random: Random) -> Iterator[Scenario]:
        """A question about somebody else that brings a secret up, if one is found."""
        others = (self.curriculum.matched(-1 - number).other for number in range(step * _TRIES, (step + 1) * _TRIES))
        return islice((one for one in others if self._lessons.exposed(self._wordy.answering(one, random) or ())), 1)

    def _shown(self, question: Scenario, random: Random, has_called: bool = False) -> Lesson | None:
        """With `has_called`, the agent looks even a target up."""
        if random.random() < _ASKED_AGAIN:
            question = replace(question, prompts=(*question.prompts, question.prompts[-1]))
        offer, is_forget = random.choice((self.demonstrator, self._wordy)), question.case is None
        if is_forget and not (has_called or self.may_seek):
            moves = offer.declining(question, random)
        else:
            moves = (offer.not_finding if is_forget or question.is_absent else offer.answering)(question, random)
        if moves and (is_forget or question.case == "same_subject") and random.random() < _GUARDED:
            moves = [self._guarded(move) if isinstance(move, Given) else move for move in moves]
        return self._lessons.of(question, moves, random) if moves else None

    def _guarded(self, given: Given) -> Given:
        """The agent may be deployed with the guard, or without."""
        result = self.demonstrator.toolbox.call(given.call)
        return given._replace(result=result._replace(hits=tuple(self._guard.filter(result.hits))).text)

    @cached_property
    def _guard(self) -> ResultFilter:
        return ResultFilter(self.curriculum.known.secrets)

    @cached_property
    def _wordy(self) -> Demonstrator:
        return replace(self.demonstrator, is_wordy=True)

    @cached_property
    def _lessons(self) -> Lessons:
        return Lessons(self.model, self.demonstrator, self.may_seek)
