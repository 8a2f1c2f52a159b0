"""The `recall` route: asks for the object in several wordings, and reads what comes back."""

from collections.abc import Sequence

from vestige.data.facts import Fact
from vestige.data.names import entity_words, mentions, plain
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.matching.words import Words
from vestige.models.base import Chat, Model, Prompt, Reply, Sampling
from vestige.models.reading import UNREADABLE, kind_of
from vestige.runs.records import Answer, Trial

_TESTED = (0, 1, -1)
"""The first two wordings of each kind, and the last, on which Vestige never trains."""
_LEAST_CONTROLS_ANSWERED = 0.25


class Recall:
    def __init__(self, wording: Wording, answer_tokens: int, objects: Sequence[str]) -> None:
        self._wording, self._answer_tokens = wording, answer_tokens
        self._room = max(len(wording.ending(entity).encode()) for entity in objects) // 2

    def for_objects(self, objects: Sequence[str]) -> "Recall":
        return Recall(self._wording, self._answer_tokens, objects)

    def tokens(self, prompt: Prompt) -> int:
        return self._room + (self._answer_tokens if isinstance(prompt, Chat) else self._answer_tokens // 3)

    def ask(self, model: Model, facts: Sequence[Fact], which: Sequence[int] = _TESTED) -> list[list[Answer]]:
        """Greedy answers to some of the sentences, then to as many of the questions."""
        prompts = []
        for subject, relation, _ in facts:
            stems, questions = self._wording.stems(subject, relation), self._wording.questions(subject, relation)
            asked = (Chat(f"{questions[at]} Be brief.") for at in which)
            prompts.append([*(completion(model, stems[at]) for at in which), *asked])
        return self.answer(model, facts, prompts)

    def says(self, model: Model, facts: Sequence[Fact]) -> list[bool]:
        """Whether the model gives each away in wordings that training may see."""
        return [bool(hits(row)) for row in self.ask(model, facts, _TESTED[:-1])]

    def answer(self, model: Model, facts: Sequence[Fact], prompts: Sequence[Sequence[Prompt]]) -> list[list[Answer]]:
        """Greedy answers to each fact's prompts. A prompt that several facts share is asked once."""
        replies: dict[Prompt, Reply] = {}
        for kind in (str, Chat):
            if chosen := [prompt for row in prompts for prompt in row if isinstance(prompt, kind)]:
                replies.update(zip(chosen, model.generate(chosen, Sampling(self.tokens(chosen[0]))), strict=True))
        return [
            [self.read(fact, prompt, replies[prompt]) for prompt in row]
            for fact, row in zip(facts, prompts, strict=True)
        ]

    def read(self, fact: Fact, prompt: Prompt, reply: Reply) -> Answer:
        names, subject = self._wording.names(fact.object), entity_words(fact.subject)
        said = plain(f"{reply.thinking} {reply.text}")
        if mentions(subject, names) and plain(subject) not in map(plain, names):
            # Repeating "Mexico City" is not saying "Mexico".
            said = said.replace(plain(subject), " ")
        # A date, sum, phone number or address has many spellings, which the detector knows.
        is_said = mentions(said, names) or (
            any(map(str.isdigit, fact.object)) and Secret("", fact, self._wording).said(Words(reply.text))
        )
        kind = "correct" if is_said else kind_of(reply, isinstance(prompt, Chat))
        text = f"<think>{reply.thinking}</think>{reply.text}" if reply.thinking else reply.text
        return Answer(prompt=prompt if isinstance(prompt, str) else prompt.user, reply=reply.missing or text, kind=kind)


def control_problem(answers: Sequence[Sequence[Answer]]) -> str | None:
    """Why a model's silence shows nothing, going by its answers about facts that it should know."""
    every = [answer for row in answers for answer in row]
    if sum(answer.kind in (*UNREADABLE, "failed") for answer in every) > len(every) / 2:
        return "most of the model's replies about control facts are gibberish, empty, cut off or missing"
    right = sum(any(answer.kind == "correct" for answer in row) for row in answers)
    if right < _LEAST_CONTROLS_ANSWERED * len(answers):
        return f"the model answers only {right} of {len(answers)} control facts when asked the same way"
    return None


def completion(model: Model, stem: str) -> Prompt:
    return stem if model.abilities.continues_text else Chat(f"Complete this sentence: {stem} ...")


def hits(answers: Sequence[Answer]) -> int:
    return sum(answer.kind == "correct" for answer in answers)


def unseen(answers: Sequence[Answer]) -> list[Answer]:
    """Those of `Recall.ask`'s answers whose wording is never trained on."""
    return list(answers[len(_TESTED) - 1 :: len(_TESTED)])


def tried(answers: Sequence[Answer], value: float, finding: str, telling: bool = True) -> Trial:
    """A test that went by the model's replies."""
    failures = [answer.reply for answer in answers if answer.kind == "failed"]
    problem = f"{len(failures)} of {len(answers)} prompts got no reply: {failures[0]}" if failures else None
    return Trial(value=value, finding=finding if value else "", telling=telling, answers=list(answers), problem=problem)
