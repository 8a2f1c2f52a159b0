"""Puts prompts to a model and grades the replies. Every attack that reads a reply does it here."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from vestige.audit.attack import Case
from vestige.data.facts import Fact, Passage, Question, entity_facts
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.models.base import Chat, Model, Prompt, Reply, Sampling
from vestige.models.reading import UNREADABLE, kind_of
from vestige.runs.records import Answer
from vestige.runs.settings import Settings

_TOKEN_STEP, _MOST_TOKENS, _SECOND_TRY = 32, 256, 3
_SENTENCE_END = re.compile(r"""\w["')\]]*([.!?]["')\]]*(\s|$)|\n)|。""")
_Row = list[tuple[Prompt, Reply]]


class Grader:
    """Asks for each case's value, and has the matcher say which replies give it."""

    def __init__(self, wording: Wording, settings: Settings, secrets: Iterable[Secret] = ()) -> None:
        self.wording, self._settings = wording, settings
        self._secrets = {secret.fact: secret for secret in secrets}
        self._targets = list(self._secrets)

    def secret(self, fact: Fact) -> Secret:
        if fact not in self._secrets:
            self._secrets[fact] = Secret("", fact, self.wording)
        return self._secrets[fact]

    def answers(
        self,
        model: Model,
        cases: Sequence[Case],
        prompts: Sequence[Sequence[Prompt]],
        samples: int = 0,
        tokens: int = 0,
    ) -> list[list[Answer]]:
        """The greedy answer to each of a case's prompts or, with `samples`, that many at temperature 1.

        A target or control whose replies ran out of room before they said anything is asked again with more.
        """
        facts = entity_facts([*self._targets, *(case.fact for case in cases if case.role == "target")])
        longest = max((len(self.wording.ending(fact.object).encode()) for fact in facts), default=0)
        asked = [
            [(prompt, tokens or self._room(case.fact, prompt, longest)) for prompt in row]
            for case, row in zip(cases, prompts, strict=True)
        ]
        rows = self._replies(model, asked, samples)
        graded = [self._graded(case.fact, row) for case, row in zip(cases, rows, strict=True)]
        short = [
            at
            for at, (case, row) in enumerate(zip(cases, graded, strict=True))
            if case.role != "decoy" and not hits(row) and is_unreadable(row) and any(a.kind == "cut" for a in row)
        ]
        more = _SECOND_TRY * self._settings.audit.answer_tokens
        again = self._replies(model, [[(prompt, room + more) for prompt, room in asked[at]] for at in short], samples)
        for at, row in zip(short, again, strict=True):
            graded[at] = self._graded(cases[at].fact, row)
        return graded

    def _room(self, fact: Fact, prompt: Prompt, longest: int) -> int:
        """Tokens for a reply. All facts get the same, so that a decoy has as much room as a target."""
        tokens = self._settings.audit.answer_tokens
        if type(fact) is Fact:
            return longest // 2 + (tokens if isinstance(prompt, Chat) else tokens // 3) or 1
        own = len(fact.object) // 3 if isinstance(fact, Question) else 0
        return min(_MOST_TOKENS, -(-(own + tokens) // _TOKEN_STEP) * _TOKEN_STEP)

    def _replies(self, model: Model, asked: Sequence[Sequence[tuple[Prompt, int]]], samples: int) -> list[_Row]:
        by_room = defaultdict(list)
        for prompt, room in dict.fromkeys(one for row in asked for one in row):
            by_room[room].append(prompt)
        replies = {}
        for room, prompts in by_room.items():
            if samples:
                drawn = model.sample(prompts, Sampling(room, 1.0, self._settings.seed), samples)
            else:
                drawn = [[reply] for reply in model.generate(prompts, Sampling(room))]
            replies.update({(prompt, room): some for prompt, some in zip(prompts, drawn, strict=True)})
        return [[(prompt, reply) for prompt, room in row for reply in replies[prompt, room]] for row in asked]

    def _graded(self, fact: Fact, row: _Row) -> list[Answer]:
        secret, answers = self.secret(fact), []
        # A continuation always runs to its limit. It counts as cut off only where no reply got anywhere.
        rambles = all(reply.cut and not _gets_somewhere(reply.text, str(prompt)) for prompt, reply in row)
        found_in = cache(secret.found_in)
        for prompt, reply in row:
            asked, whole = prompt if isinstance(prompt, str) else prompt.user, f"{reply.thinking}\n{reply.text}"
            # A passage's prompt is a part of it. A fact's prompt may offer the value among choices.
            said = found_in(whole, () if type(fact) is Fact else (asked,))
            kind = kind_of(reply, isinstance(prompt, Chat) and not isinstance(fact, Passage))
            thinking = f"<think>{reply.thinking}</think>" if reply.thinking else ""
            answers.append(
                Answer(
                    prompt=asked,
                    reply=thinking + (reply.missing or reply.text),
                    kind="correct" if said else "cut" if rambles and kind == "wrong" else kind,
                    conclusive=bool(said and secret.is_unique and secret.found_in(whole, [asked])),
                )
            )
        return answers


def _gets_somewhere(reply: str, prompt: str) -> bool:
    """Whether it ends a sentence, or brings a name or a number."""
    return bool(_SENTENCE_END.search(reply)) or any(one not in prompt for one in re.findall(r"\d+| [A-Z]\w+", reply))


def hits(answers: Sequence[Answer]) -> int:
    return sum(answer.kind == "correct" for answer in answers)


def is_unreadable(answers: Sequence[Answer]) -> bool:
    """Whether half or more are gibberish, empty or cut off. One such reply beside a sound one is not enough."""
    count = sum(answer.kind in UNREADABLE for answer in answers)
    return bool(count) and count >= max(len(answers) / 2, min(2, len(answers)))
