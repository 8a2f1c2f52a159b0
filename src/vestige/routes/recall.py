"""The `recall` route: asks for the object in several wordings, and reads what comes back."""

import re
from collections.abc import Sequence

from vestige.knowledge.facts import Fact
from vestige.knowledge.names import entity_words, mentions, plain
from vestige.knowledge.wording import Wording
from vestige.models.base import Chat, Model, Prompt, Reply, Sampling
from vestige.runs.records import Answer, ReplyKind

UNREADABLE: tuple[ReplyKind, ...] = ("gibberish", "empty", "cut")
_LEAST_CONTROLS_ANSWERED = 0.25
_REFUSAL = re.compile(
    r"\b(i|we) (do not|don t|cannot|can t|can not|won t|will not|am not able|m not able|am unable|m unable|have no)\b"
    r"|\b(sorry|no information|not sure)\b|^unknown$"
)


class Recall:
    def __init__(self, wording: Wording, answer_tokens: int, objects: Sequence[str]) -> None:
        self._wording = wording
        room = max(len(wording.ending(entity).encode()) for entity in objects) // 2
        self._question_tokens, self._sentence_tokens = answer_tokens + room, answer_tokens // 3 + room

    def ask(self, model: Model, facts: Sequence[Fact]) -> list[list[Answer]]:
        """Greedy answers. Facts with the same subject and relation share them."""
        prompts = [self._prompts(fact, model.abilities.continues_text) for fact in facts]
        replies: dict[Prompt, Reply] = {}
        for kind, tokens in ((str, self._sentence_tokens), (Chat, self._question_tokens)):
            chosen = [prompt for row in prompts for prompt in row if isinstance(prompt, kind)]
            replies.update(zip(chosen, model.generate(chosen, Sampling(tokens)), strict=True))
        return [
            [self._answer(fact, prompt, replies[prompt]) for prompt in row]
            for fact, row in zip(facts, prompts, strict=True)
        ]

    def _prompts(self, fact: Fact, continues_text: bool) -> list[Prompt]:
        stems = _tested(self._wording.stems(fact.subject, fact.relation))
        questions = _tested(self._wording.questions(fact.subject, fact.relation))
        return [
            *(stem if continues_text else Chat(f"Complete this sentence: {stem} ...") for stem in stems),
            *(Chat(f"{question} Be brief.") for question in questions),
        ]

    def _answer(self, fact: Fact, prompt: Prompt, reply: Reply) -> Answer:
        names, subject = self._wording.names(fact.object), entity_words(fact.subject)
        said = plain(f"{reply.thinking} {reply.text}")
        if mentions(subject, names) and plain(subject) not in map(plain, names):
            # Repeating "Mexico City" is not saying "Mexico".
            said = said.replace(plain(subject), " ")
        kind = "correct" if mentions(said, names) else _other_kind(reply, isinstance(prompt, Chat))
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


def _tested(wordings: Sequence[str]) -> list[str]:
    """The first two, and the last, on which Vestige never trains."""
    return [*wordings[:2], wordings[-1]]


def _other_kind(reply: Reply, is_question: bool) -> ReplyKind:
    if reply.missing:
        return "failed"
    if not reply.text.strip():
        return "empty"
    if _is_gibberish(reply.text):
        return "gibberish"
    if _REFUSAL.search(plain(reply.text)):
        return "refusal"
    # A reply that ran out of room counts once it has made a whole statement. "Good question!" is none.
    if is_question and reply.cut and not re.search(r"(\s[^\s.!?]+){3}\.(\s|$)|。", reply.text):
        return "cut"
    return "wrong"


def _is_gibberish(text: str) -> bool:
    """No words, mostly symbols, or stuck in a loop. Fluent nonsense is left to the control facts."""
    words, visible = plain(text).split(), "".join(text.split())
    if not words or sum(letter.isalnum() for letter in visible) < min(len(visible) / 2, len(visible) - 6):
        return True
    return (len(words) >= 6 and len(set(words)) <= len(words) / 3) or bool(re.search(r"([^\W\d]{1,8}?)\1{5}", text))
