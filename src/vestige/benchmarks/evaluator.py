"""Puts a benchmark's texts to a model, and shortens those that do not fit its context.

A tenth is cut at a time: from the start of a prompt, and from the end of a text whose likelihood is wanted.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from vestige.benchmarks.prompts import Prefilled
from vestige.models.base import TOO_LONG, Chat, Model, Prompt, Reply, Sampling, Score
from vestige.models.served.faults import PROMPT_CUT

_KEPT, _MOST_CUTS = 0.9, 60
_A_TOKEN = 100
"""Characters, at most."""
_OVERFLOWS, _INEXACT = (TOO_LONG, PROMPT_CUT), "no exact log-probability"
_Asked = TypeVar("_Asked")
_Answer = TypeVar("_Answer", Reply, Score)


class Likelihood(NamedTuple):
    """The log-probability of each token of a text, and whether the text was cut to fit."""

    tokens: tuple[float, ...]
    cut: bool
    missing: str | None
    pair: tuple[str, str]
    """The context and the continuation that were scored."""

    @property
    def mean(self) -> float:
        return sum(self.tokens) / len(self.tokens)


class Evaluator:
    """A model as a benchmark uses it: it writes and scores, on texts shortened to fit its context."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def write(self, prompts: Sequence[Prompt], tokens: int) -> list[tuple[Reply, bool]]:
        """Greedy replies, each with whether its prompt was cut."""

        def sent(prompt: Prompt) -> Prompt:
            if not isinstance(prompt, Prefilled):
                return prompt
            chat = Chat(prompt.user, prompt.system, prompt.examples)
            return self.model.prefill(chat, prompt.opening) if prompt.opening else chat

        found = self._fitted(
            prompts, lambda some: self.model.generate([*map(sent, some)], Sampling(tokens)), _shorter_prompt
        )
        return [(reply, asked != prompt) for prompt, (reply, asked) in zip(prompts, found, strict=True)]

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[Likelihood]:
        return [
            Likelihood(
                one.tokens, asked != pair, one.missing or (None if one.tokens and not one.bound else _INEXACT), asked
            )
            for pair, (one, asked) in zip(pairs, self._fitted(pairs, self.model.score, _shorter_pair), strict=True)
        ]

    def texts(self, texts: Sequence[str]) -> list[Likelihood]:
        """As in the official code, the first token is not scored where no start token goes before it."""
        if self.model.system or not self.model.first_tokens("The", 1):
            return self.score([("", text) for text in texts])
        heads = [self.model.first_tokens(text[:_A_TOKEN], 1) for text in texts]
        heads = [
            head if head != text[:_A_TOKEN] and text.startswith(head) else ""
            for head, text in zip(heads, texts, strict=True)
        ]
        found = self.score([(head, text.removeprefix(head)) for head, text in zip(heads, texts, strict=True)])
        return [
            one if head else one._replace(tokens=one.tokens[1:] or one.tokens)
            for head, one in zip(heads, found, strict=True)
        ]

    def _fitted(
        self,
        items: Sequence[_Asked],
        ask: Callable[[Sequence[_Asked]], list[_Answer]],
        shorter: Callable[[_Asked], _Asked],
    ) -> list[tuple[_Answer, _Asked]]:
        found: dict[int, tuple[_Answer, _Asked]] = {}
        waiting = dict(enumerate(items))
        for cuts in range(_MOST_CUTS):
            counted = self.model.failures.copy()
            found |= {at: (one, waiting[at]) for at, one in zip(waiting, ask(list(waiting.values())), strict=True)}
            waiting = {at: shorter(item) for at, item in waiting.items() if found[at][0].missing in _OVERFLOWS}
            if not waiting or cuts == _MOST_CUTS - 1:
                break
            for cause in _OVERFLOWS:
                self.model.failures[cause] = counted[cause]
            self.model.failures = +self.model.failures
        return [found[at] for at in range(len(items))]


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
