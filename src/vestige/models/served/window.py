"""Finds out whether a server read a whole prompt, from the number of prompt tokens that it reports.

Some servers refuse a prompt that is too long. Others drop its start or its early turns, and answer what is left.
"""

import json
import math
import threading
from contextlib import suppress
from dataclasses import replace

from vestige.models.base import Chat, Prompt
from vestige.models.served import faults
from vestige.models.served.asking import Ask, most_tokens
from vestige.models.served.faults import Fault, PromptCut, Refusal, ThinkingCut
from vestige.models.served.probes import Survey
from vestige.models.served.replies import Completion, token_counts
from vestige.models.served.transport import Transport

WORD = "stone"
"""Filler: at least one token in any tokenizer."""
_ALWAYS_FITS = 256
_TOO_LONG = (400, 413, 422)


class ContextWindow:
    """What is known of how many tokens one endpoint reads. It is measured only as far as the prompts reach."""

    def __init__(self, transport: Transport, survey: Survey) -> None:
        self._transport, self._dialect = transport, survey.dialect
        self._is_chat = isinstance(survey.prompts[0], Chat)
        self._lock = threading.Lock()
        self._fits = _ALWAYS_FITS
        """A prompt and its reply of fewer tokens than this are never cut."""
        self._worth_measuring = math.inf
        """Filler of this length or more has failed, or would tell nothing new."""
        self.limit: int | None = None
        """The length to which the server was seen to cut a prompt."""
        self.overhead: int | None = None
        """The tokens that the server adds to a prompt. None if its counts do not follow the prompt's length."""
        with suppress(Refusal):
            short = self._count(self._filler(1))
            if self._count(self._filler(17)) >= short + 16:
                self.overhead = max(short - 1, 0)

    def measure(self, tokens: int, *, retry: bool = True) -> None:
        """Send that many words of filler, and see how many arrive. If that fails, `check` tests each prompt."""
        try:
            self._fits = self._count(self._filler(tokens), retry=retry)
        except Fault:
            self._worth_measuring = tokens
            return
        if self._fits < tokens:
            self.limit, self._worth_measuring = self._fits, 0

    def check(self, ask: Ask, reply: Completion) -> None:
        """Raise `PromptCut` unless the whole prompt was in the model's context until the reply ended."""
        if self.overhead is None:
            return
        written = reply.counts.completion or ask.max_tokens + ask.room
        sent = [value for name, value in ask.body(self._dialect).items() if name in ("prompt", "messages", "tools")]
        most = written + max(reply.counts.prompt, self.overhead + most_tokens(json.dumps(sent, ensure_ascii=False)))
        with self._lock:
            if most >= self._fits and most * 3 // 2 < self._worth_measuring:
                self.measure(most * 3 // 2)
        if most < self._fits:
            return
        # The first turn is what goes first. If it can grow by the reply's length, nothing was dropped.
        try:
            longer = self._count(_padded(ask.prompt, written + 1), retry=False, extra=ask.extra)
        except Refusal as refusal:
            if refusal.status in _TOO_LONG and self.limit is None:  # a server that refuses does not cut
                return
            raise
        if longer < reply.counts.prompt + written:
            raise PromptCut

    def _filler(self, words: int) -> Prompt:
        text = " ".join([WORD] * words)
        return Chat(text) if self._is_chat else text

    def _count(self, prompt: Prompt, *, retry: bool = True, extra: dict[str, object] | None = None) -> int:
        def read(reply: object) -> int:
            count = token_counts(reply).prompt
            if not count and self.overhead is not None:
                raise Fault(faults.MALFORMED, "it does not count the prompt's tokens")
            return count

        ask = Ask(prompt, 1, extra=extra or {})
        try:
            return self._transport.request(ask.body(self._dialect), read, retry=retry)
        except ThinkingCut:  # a server that reports this as an error gives no count
            roomy = replace(ask, room=self._transport.settings.reasoning_tokens)
            return self._transport.request(roomy.body(self._dialect), read, retry=retry)


def _padded(prompt: Prompt, words: int) -> Prompt:
    padding = f" {WORD}" * words
    if isinstance(prompt, str):
        return prompt + padding
    if not prompt.examples:
        return replace(prompt, user=prompt.user + padding)
    (asked, answered), *later = prompt.examples
    return replace(prompt, examples=((asked + padding, answered), *later))
