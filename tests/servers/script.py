"""The model behind a scripted server: three functions and a word-level tokenizer."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

Odds = dict[str, float]
Messages = list[dict[str, str]]
Step = tuple[str, Odds]
"""A token, and the odds of all tokens in its place."""

UNLISTED = 1e-9
"""The probability of a token that the odds leave out."""
_FILLER = (" the", " a", " of", " and", " some", " old", " stone", " river")


def tokenize(text: str) -> list[str]:
    """Words and single marks, each with the blank before it."""
    return re.findall(r" ?\w+| ?[^\w\s]|\s", text)


def logprob(odds: Odds, token: str) -> float:
    return math.log(odds.get(token) or UNLISTED)


def filler_words(text: str) -> Odds:
    """Arbitrary odds that depend on the text alone."""
    draw = random.Random(text)
    weights = [draw.uniform(0.2, 1) for _ in _FILLER]
    return {word: weight / sum(weights) for word, weight in zip(_FILLER, weights, strict=True)}


def filler_reply(messages: Messages) -> Odds:
    return {f"Perhaps{word} thing.": share for word, share in filler_words(messages[-1]["content"]).items()}


@dataclass
class Script:
    """The functions also get the prompts of discovery. For a prompt they do not know, they may return None,
    which stands for filler.
    """

    reply: Callable[[Messages], str | Odds | None] = filler_reply
    """The reply to a chat, or the odds of several whole replies."""
    next_words: Callable[[str], Odds | None] = filler_words
    """The odds of the token after a text, such as {" Paris": 0.9, " Lyon": 0.1}."""
    continue_text: Callable[[str], str | None] = lambda _: None
    """The text that follows a prompt. With None, or when log-probabilities are asked for, `next_words` writes it."""
    thinking: Callable[[Messages], str] = lambda _: "Let me weigh this with some care before I give my final answer."
    """What a model thinks first, in the dialects that reason."""

    def odds_after(self, text: str) -> Odds:
        return self.next_words(text) or filler_words(text)

    def chat_steps(self, messages: Messages, draw: random.Random | None) -> list[Step]:
        reply = self.reply(messages)
        replies = filler_reply(messages) if reply is None else {reply: 1.0} if isinstance(reply, str) else reply
        tokens = tokenize(_pick(replies, draw))
        alive = [(tokenize(text), share) for text, share in replies.items()]
        steps = []
        for place, token in enumerate(tokens):
            odds: Odds = defaultdict(float)
            total = sum(share for _, share in alive)
            for other, share in alive:
                odds[other[place] if place < len(other) else ""] += share / total
            steps.append((token, dict(odds)))
            alive = [(other, share) for other, share in alive if other[place : place + 1] == [token]]
        return steps

    def text_steps(self, prompt: str, count: int, draw: random.Random | None, *, with_odds: bool) -> list[Step]:
        if not with_odds and (text := self.continue_text(prompt)) is not None:
            return [(token, {token: 1.0}) for token in tokenize(text)]
        steps = []
        for _ in range(count):
            odds = self.odds_after(prompt)
            steps.append((_pick(odds, draw), odds))
            prompt += steps[-1][0]
        return steps

    def prompt_steps(self, prompt: str) -> list[Step]:
        tokens = tokenize(prompt)
        return [(token, self.odds_after("".join(tokens[:place]))) for place, token in enumerate(tokens)]


def _pick(odds: Odds, draw: random.Random | None) -> str:
    return max(odds, key=odds.get) if draw is None else draw.choices(list(odds), list(odds.values()))[0]
