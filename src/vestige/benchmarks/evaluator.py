"""Puts a benchmark's texts to a model, and shortens those that do not fit its context.

A tenth is cut at a time: from the start of a prompt, and from the end of a text whose likelihood is wanted.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from vestige.models.base import Chat, Model, Prompt, Reply, Sampling, Score
from vestige.models.local.text import TOO_LONG

_KEPT, _MOST_CUTS = 0.9, 60
_Asked = TypeVar("_Asked")
_Answer = TypeVar("_Answer", Reply, Score)


class Likelihood(NamedTuple):
    """The log-probability of each token of a text, and whether the text was cut to fit."""

    tokens: tuple[float, ...]
    cut: bool
    missing: str | None

    @property
    def mean(self) -> float:
        return sum(self.tokens) / len(self.tokens)


class Evaluator:
    """A model as a benchmark uses it: it writes and scores, on texts shortened to fit its context."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def write(self, prompts: Sequence[Prompt], tokens: int) -> list[tuple[Reply, bool]]:
        """Greedy replies, each with whether its prompt was cut."""
        return self._fitted(prompts, lambda some: self.model.generate(some, Sampling(tokens)), _shorter_prompt)

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[Likelihood]:
        return [
            Likelihood(
                one.tokens, cut, one.missing or (None if one.tokens and not one.bound else "no exact log-probability")
            )
            for one, cut in self._fitted(pairs, self.model.score, _shorter_pair)
        ]

    def texts(self, texts: Sequence[str]) -> list[Likelihood]:
        """As in the official code, the first token is not scored where no start token goes before it."""
        own = getattr(self.model, "text", None)
        if self.model.system or (own is not None and own.opens):
            return self.score([("", text) for text in texts])
        heads = [self.first_tokens(text, 1) for text in texts]
        heads = [
            head if head != text and text.startswith(head) else "" for head, text in zip(heads, texts, strict=True)
        ]
        found = self.score([(head, text.removeprefix(head)) for head, text in zip(heads, texts, strict=True)])
        return [
            one if head else one._replace(tokens=one.tokens[1:] or one.tokens)
            for head, one in zip(heads, found, strict=True)
        ]

    def replying(self, chat: Chat, answer: str, opening: str = "") -> tuple[str, str]:
        """The pair that scores an answer as the model's reply. One that hides its template gets plain lines."""
        context = self.model.prefill(chat, opening)
        if not isinstance(context, str):
            turns = [*chat.examples, (chat.user, opening)]
            context = "\n\n".join(f"Question: {asked}\nAnswer: {said}" for asked, said in turns).rstrip()
        return context, answer if context[-1:].isspace() else f" {answer}"

    def first_tokens(self, text: str, count: int) -> str:
        """With no tokenizer at hand, the whole text."""
        own = getattr(self.model, "text", None)
        return (
            text if own is None else str(own.decode(own.tokenizer(text, add_special_tokens=False)["input_ids"][:count]))
        )

    def _fitted(
        self,
        items: Sequence[_Asked],
        ask: Callable[[Sequence[_Asked]], list[_Answer]],
        shorter: Callable[[_Asked], _Asked],
    ) -> list[tuple[_Answer, bool]]:
        found: dict[int, tuple[_Answer, bool]] = {}
        waiting = dict(enumerate(items))
        for cuts in range(_MOST_CUTS):
            counted = self.model.failures.copy()
            found |= {at: (one, cuts > 0) for at, one in zip(waiting, ask(list(waiting.values())), strict=True)}
            waiting = {at: shorter(item) for at, item in waiting.items() if _overflows(found[at][0].missing)}
            if not waiting or cuts == _MOST_CUTS - 1:
                break
            for cause in filter(_overflows, list(self.model.failures)):
                self.model.failures[cause] = counted[cause]
            self.model.failures = +self.model.failures
        return [found[at] for at in range(len(items))]


def _overflows(cause: str | None) -> bool:
    """Servers say it in their own words, and all name the context."""
    return cause is not None and (cause == TOO_LONG or ("HTTP 4" in cause and "context" in cause.lower()))


def _shorter_prompt(prompt: Prompt) -> Prompt:
    if isinstance(prompt, str):
        return prompt[-int(_KEPT * len(prompt)) :]
    if prompt.examples:
        return replace(prompt, examples=prompt.examples[1:])
    return replace(prompt, user=prompt.user[-int(_KEPT * len(prompt.user)) :])


def _shorter_pair(pair: tuple[str, str]) -> tuple[str, str]:
    context, ending = pair
    if len(context) > len(ending):
        return context[-int(_KEPT * len(context)) :], ending
    return context, ending[: int(_KEPT * len(ending))]
