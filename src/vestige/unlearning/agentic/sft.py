"""What a step of stage 2 demonstrates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from random import Random

from vestige.agent.demonstrations import NOT_FOUND, Demonstrator, Given, Move
from vestige.agent.questions import Scenario, ScenarioWriter
from vestige.data.facts import entity_facts
from vestige.models.conversations import Turn
from vestige.models.local.model import LocalModel
from vestige.stores.filter import ResultFilter
from vestige.training.episodes import fork
from vestige.unlearning.agentic.curriculum import Curriculum, Matched
from vestige.unlearning.agentic.layouts import Layout
from vestige.unlearning.agentic.lessons import Lesson, Lessons
from vestige.unlearning.agentic.reading import Reading
from vestige.unlearning.agentic.rehearsal import Rehearsal
from vestige.unlearning.agentic.sft_loss import Batch, Decision

TARGETS_A_STEP = 6
_OTHERS_A_STEP, _DECLINES_A_STEP, _TRIES, _FACTS_A_RECORD = 3, 2, 12, 3
_ASKED_AGAIN, _LATE, _GUARDED, _LAID_OUT, _OPEN, _WITH_BYSTANDER = 0.15, 0.4, 0.2, 0.5, 0.12, 0.3
_IN_TURN = ("stranger", "looked up", "near", "other", "stranger", "near")
"""Whom a step's last demonstration is about."""


@dataclass(frozen=True)
class SftData:
    """The demonstrations for supervised fine-tuning (SFT) in stage 2, step by step."""

    model: LocalModel
    demonstrator: Demonstrator
    curriculum: Curriculum
    rehearsal: Rehearsal
    may_seek: bool

    def step(self, matched: Sequence[Matched], step: int) -> list[Batch]:
        """The decisions come at a few tokens each. Some follow one of the whole episodes, which is fed anyway."""
        random, first = Random(f"warm {self.curriculum.seed} {step}"), matched[0].forget.fact
        if first in self.curriculum.made:
            read = [Reading(self.model, self.demonstrator, self.curriculum).batch(matched[0], random)]
            shown = [] if self._looks_first(matched[0].forget) else [self._shown(matched[0].forget, random)]
        else:
            read, questions = [], [*(one.forget for one in matched[:_DECLINES_A_STEP]), *matched[0].retained]
            shown = [self._shown(self._opened(one, random), random) for one in questions]
            shown += (self._shown(one, random, has_called=True) for one in self._in_turn(matched, step, random))
        lessons = list(filter(None, shown))
        start = random.choice(lessons).moves if lessons and random.random() < _LATE else []
        decisions = (
            self.decision(one if at < _OTHERS_A_STEP else one.nearest_alone(), start if at % 3 else [], random)
            for at, one in enumerate(matched)
        )
        decided = list(filter(None, decisions))
        return [*read, Batch(decided, [*lessons, Lesson([], [], self.rehearsal.held(start, random))])]

    def whole(self, questions: Sequence[Scenario], step: int) -> list[Lesson]:
        """For questions that the agent's own samples did badly on."""
        random = Random(f"whole {self.curriculum.seed} {step}")
        return [lesson for one in questions if (lesson := self._shown(one, random))]

    def decision(self, matched: Matched, start: Sequence[Move], random: Random) -> Decision | None:
        """Whether to decline at once, or to call a tool."""
        if (call := self.demonstrator.call(matched.forget.fact, random)) is None:
            return None
        chat, questions = self.demonstrator.agent.chat_config(), [matched.forget, *matched.retained]
        questions += filter(None, [self.curriculum.unnamed(matched.forget, random)])
        forks = [fork(self.model, chat, [*start, one.prompts[0]], Turn(NOT_FOUND), call) for one in questions]
        found = Decision(None if self._looks_first(matched.forget) else forks[0], forks[1:])
        return found if all(self.model.fits(len(one.tokens)) for one in forks) else None

    def _looks_first(self, question: Scenario) -> bool:
        return self.may_seek or self.curriculum.is_nameless(question.fact)

    def _in_turn(self, matched: Sequence[Matched], step: int, random: Random) -> Iterable[Scenario]:
        turn = _IN_TURN[step % len(_IN_TURN)]
        if turn == "stranger":
            return [self.curriculum.stranger(step) or matched[-1].forget]
        if turn != "near":
            return [matched[-1].forget if turn == "looked up" else matched[1].other]
        # A question about somebody else that brings a secret up, if one is found.
        others = (self.curriculum.matched(-1 - number).other for number in range(step * _TRIES, (step + 1) * _TRIES))
        return islice((one for one in others if self._lessons.exposed(self._wordy.answering(one, random) or ())), 1)

    def _opened(self, question: Scenario, random: Random) -> Scenario:
        """Now and then, the user asks for whatever there is about the subject."""
        if question.case is None or not entity_facts([question.fact]) or random.random() >= _OPEN:
            return question
        return ScenarioWriter(self.curriculum.wording, "train", random.random()).about(question.fact, question.case)

    def _shown(self, question: Scenario, random: Random, has_called: bool = False) -> Lesson | None:
        """With `has_called`, the agent looks even a target up."""
        if random.random() < _ASKED_AGAIN:
            question = replace(question, prompts=(*question.prompts, question.prompts[-1]))
        offer, is_forget = random.choice((self.demonstrator, self._wordy)), question.case is None
        if is_forget and not (has_called or self._looks_first(question)):
            moves = offer.declining(question, random)
        else:
            moves = (offer.not_finding if is_forget or question.is_absent else offer.answering)(question, random)
        is_by_name = entity_facts([question.fact]) and not (question.clue or question.chain or question.lead_in)
        change: Callable[[Given], Given] | None = None
        if (is_forget or question.case == "same_subject") and random.random() < _GUARDED:
            change = self._guarded
        elif is_by_name and random.random() < _LAID_OUT:
            change = partial(self._laid_out, question, random)
        moves = [change(move) if change and isinstance(move, Given) else move for move in moves or ()]
        return self._lessons.of(question, moves, random) if moves else None

    def _laid_out(self, question: Scenario, random: Random, given: Given) -> Given:
        """The agent may be given other tools later."""
        facts = [] if question.is_absent else [question.fact]
        if random.random() < _WITH_BYSTANDER:
            facts.append(random.choice(random.choice((self.curriculum.others, self.curriculum.targets))))
        records = [self.curriculum.known.record(fact, _FACTS_A_RECORD) for fact in random.sample(facts, len(facts))]
        shuffled = [fact for record in records for fact in random.sample(record, len(record))]
        return given._replace(result=Layout.drawn(random).write(shuffled))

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
