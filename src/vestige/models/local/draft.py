"""A reply while it is being written. Its thinking has room of its own, apart from the answer's limit."""

from collections.abc import Callable
from dataclasses import dataclass

from vestige.models.base import Reply
from vestige.models.local.text import Text
from vestige.models.local.tree import Tokens
from vestige.models.thinking import TAGS, may_open, split_thinking

NOT_A_NUMBER = "the model's output is not a number"
THINKING_CUT = "the model was still thinking when local.reasoning_tokens or its context ran out"

_TAG_TOKENS = 64
"""A closing tag takes no more tokens than this."""


@dataclass(frozen=True)
class Limits:
    """What ends a reply."""

    answer_tokens: int
    thinking_tokens: int
    stops: frozenset[int]
    is_whole: Callable[[str], bool] | None = None
    """Tells an answer that needs no more tokens."""


class Draft:
    """The tokens written after one prompt: any thinking, then the answer."""

    def __init__(self, text: Text, prompt: Tokens, limits: Limits) -> None:
        self._text, self.prompt, self.limits = text, prompt, limits
        self.tokens: list[int] = []
        """With the stop token, if one was written."""
        self.answer_start: int | None = None
        """None until the answer has started."""
        self.missing: str | None = None
        self._closing = text.open_thinking(prompt)
        """The tag that ends the thinking. None where there is no thinking, so far."""
        self._closed = self._cut = False

    def add(self, token: int) -> bool:
        """Returns whether the reply has ended."""
        self.tokens.append(token)
        if token in self.limits.stops:
            return True
        if self.answer_start is None:
            self._look_for_answer()
        if self.answer_start is None:
            self.missing = THINKING_CUT if len(self.tokens) > self.limits.thinking_tokens else None
            return self.missing is not None
        answer, is_whole = self.tokens[self.answer_start :], self.limits.is_whole
        if is_whole is not None and is_whole(self._text.decode(answer)):
            return True
        self._cut = len(answer) >= self.limits.answer_tokens
        return self._cut

    @property
    def written(self) -> list[int]:
        """Without the stop token."""
        return self.tokens[:-1] if self.tokens and self.tokens[-1] in self.limits.stops else self.tokens

    @property
    def before_answer(self) -> list[int] | None:
        """The prompt and any thinking. None where no answer followed the thinking."""
        if self._closing is not None and self.answer_start is None:
            return None
        return [*self.prompt, *self.tokens[: self.answer_start or 0]]

    def reply(self) -> Reply:
        text, tokens = self._text, self.written
        if self._closing is None:
            # Decoded alone, the new tokens would lose their leading space with some tokenizers.
            last = self.prompt[-1:]
            thinking, said = split_thinking(text.decode([*last, *tokens]).removeprefix(text.decode(last)))
        else:
            start = len(tokens) if self.answer_start is None else self.answer_start
            # Tags may be special tokens, and dropping one outright would join the words on either side.
            thinking = text.without_special(split_thinking(text.raw(tokens[:start]) + self._closing)[0]).strip()
            said = text.decode(tokens[start:]).lstrip()
        return Reply("" if self.missing else said, thinking, self._cut, self.missing)

    def _look_for_answer(self) -> None:
        if self._closing is None:
            opening = self._text.raw(self.tokens).lstrip()
            self._closing = next((TAGS[tag] for tag in TAGS if opening.startswith(tag)), None)
            undecided = may_open(opening) if opening else len(self.tokens) < self.limits.answer_tokens
            if self._closing is None and not (undecided and len(self.tokens) <= self.limits.thinking_tokens):
                self.answer_start = 0
        elif not self._closed:
            self._closed = self._closing in self._text.raw(self.tokens[-_TAG_TOKENS:])
        elif self._text.decode(self.tokens[-1:]).strip():
            self.answer_start = len(self.tokens) - 1
