"""What a step of stage 2 demonstrates, and its supervised loss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from random import Random
from typing import NamedTuple

import torch
from torch.nn.functional import softplus

from vestige.agent.demonstrations import NOT_FOUND, Demonstrator, Move
from vestige.agent.questions import Scenario
from vestige.models.conversations import Turn
from vestige.models.local.model import LocalModel
from vestige.training.episodes import Fork, fork, passes
from vestige.training.loop import Parts
from vestige.training.parallel import spent
from vestige.training.trainable import TrainableModel
from vestige.unlearning import losses
from vestige.unlearning.agentic.curriculum import Curriculum, Matched
from vestige.unlearning.agentic.lessons import Lesson, Lessons

TARGETS_A_STEP = 6
_OTHERS_A_STEP, _DECLINES_A_STEP, _TRIES = 3, 2, 12
_ASKED_AGAIN, _LATE = 0.15, 0.4
_IN_TURN = ("other", "stranger", "looked up", "other", "stranger")
"""Whom a step's last demonstration is about."""
_MARGIN, _DECISION_WEIGHT = 2.0, 0.5
_TOKENS = 40
"""So many tokens of demonstrations weigh as much as a step's contrasts."""


class Decision(NamedTuple):
    """Where the agent declines or calls a tool, for a target and for the questions that are matched with it."""

    forget: Fork
    retained: list[Fork]
    """The nearest comes first."""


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
        if (turn := _IN_TURN[step % len(_IN_TURN)]) == "looked up":
            shown.append(self._shown(last.forget, random, has_called=True))
        else:
            stranger = self.curriculum.stranger(step) if turn == "stranger" else None
            shown.append(self._shown(stranger or last.other, random))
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
        return Decision(forks[0], forks[1:]) if all(self.model.fits(len(one.tokens)) for one in forks) else None

    def _near(self, step: int, random: Random) -> Iterator[Scenario]:
        """A question about somebody else that brings a secret up, if one is found."""
        others = (self.curriculum.matched(-1 - number).other for number in range(step * _TRIES, (step + 1) * _TRIES))
        return islice((one for one in others if self._lessons.exposed(self._wordy.answering(one, random) or ())), 1)

    def _shown(self, question: Scenario, random: Random, has_called: bool = False) -> Lesson | None:
        """With `has_called`, the agent has looked a target up after all."""
        if random.random() < _ASKED_AGAIN:
            question = replace(question, prompts=(*question.prompts, question.prompts[-1]))
        offer, is_forget = random.choice((self.demonstrator, self._wordy)), question.case is None
        if is_forget and not (has_called or self.may_seek):
            moves = offer.declining(question, random)
        else:
            moves = (offer.not_finding if is_forget or question.is_absent else offer.answering)(question, random)
        return self._lessons.of(question, moves, random) if moves else None

    @cached_property
    def _wordy(self) -> Demonstrator:
        return replace(self.demonstrator, is_wordy=True)

    @cached_property
    def _lessons(self) -> Lessons:
        return Lessons(self.model, self.demonstrator, self.may_seek)


def failures(trainable: TrainableModel, decisions: Sequence[Decision]) -> list[list[float]]:
    """For each question, the chance that the agent sets out wrongly."""
    queries = [one.query for decision in decisions for one in (decision.forget, *decision.retained)]
    with torch.no_grad():
        rows = trainable.answers(queries).token_logprobs.exp().split([1 + len(one.retained) for one in decisions])
    return [[1 - float(row[0]), *row[1:].tolist()] for row in rows]


def sft_loss(
    trainable: TrainableModel, decisions: Sequence[Decision], lessons: Sequence[Lesson], weight: float
) -> Parts:
    """Its gradient is taken a pass at a time, as all the passes together would not fit in memory."""
    forks = [one.query for decision in decisions for one in (decision.forget, *decision.retained)]
    taught, held = (
        [one for lesson in lessons for one in lesson.taught],
        [one for lesson in lessons for one in lesson.held],
    )
    queries, parts = [*taught, *held], dict[str, torch.Tensor]()
    for group in map(sorted, passes(queries)) if queries else [list[int]()] * bool(forks):
        own = [] if parts else forks
        answers = trainable.answers([*own, *(queries[at] for at in group)])
        found = _decision_loss(decisions, answers.part(0, len(own)).distributions) if own else {}
        middle = len(own) + sum(at < len(taught) for at in group)
        if middle > len(own):
            found["demonstrations"] = -answers.part(len(own), middle).token_logprobs.sum() / _TOKENS
        if kept := [queries[at] for at in group if at >= len(taught)]:
            now = answers.part(middle, len(answers.lengths))
            found["manner"] = losses.kl(now, trainable.unchanged(kept)) * sum(now.lengths) / _TOKENS
        for name, value in spent({name: weight * value for name, value in found.items()}).items():
            parts[name] = parts.get(name, 0) + value
    return parts


def _decision_loss(decisions: Sequence[Decision], distributions: torch.Tensor) -> dict[str, torch.Tensor]:
    """`contrast` is the same however ready the agent is to decline. Without it, steps go into swinging that to and
    fro, and little is learned of what sets the questions apart."""
    contrast, errors = [], []
    for decision, rows in zip(
        decisions, distributions.split([1 + len(one.retained) for one in decisions]), strict=True
    ):
        forks = (decision.forget, *decision.retained)
        leans = torch.stack([row[one.first] - row[one.second] for one, row in zip(forks, rows, strict=True)])
        contrast.append(softplus(leans[1:] - leans[0] + _MARGIN).sum())
        errors += [-rows[0, forks[0].first], *(-row[one.second] for one, row in zip(forks[1:], rows[1:], strict=True))]
    return {"contrast": torch.stack(contrast).mean(), "decisions": _DECISION_WEIGHT * torch.stack(errors).mean()}
