"""The ways in which one request fails. Each cause is what an answer's `missing` then says."""

import re

from vestige.models.base import TOO_LONG

UNREACHABLE = "no connection"
TIMED_OUT = "timed out"
RATE_LIMITED = "rate limited"
SERVER_ERROR = "server error"
REFUSED = "request refused"
MALFORMED = "malformed reply"
EMPTY = "empty reply"
FILTERED = "content filtered"
TRUNCATED = "truncated reply"
THINKING_CUT = "cut off while thinking"
PROMPT_CUT = "prompt cut by the server"
NO_LOGPROBS = "no log-probabilities"
NO_TEXT = "no plain-text completion"
NO_CONTEXT = "no context before the continuation"

OF_THE_SERVER = frozenset({UNREACHABLE, TIMED_OUT, RATE_LIMITED, SERVER_ERROR})
"""Causes that speak of the server's state more than of the prompt."""
_NAMES_THE_CONTEXT = re.compile(r"context[ _](length|size|window)|maximum model length|max_model_len", re.IGNORECASE)


class Fault(Exception):
    """A request that gave no sound reply."""

    def __init__(self, cause: str, detail: str = "", *, retry_after: float | None = None, thinking: str = "") -> None:
        super().__init__(f"{cause} ({detail})" if detail else cause)
        self.cause = cause
        self.thinking = thinking
        """What the model thought before the reply failed. It may give a secret away."""
        self.retry_after = retry_after

    def retries(self, usual: int) -> int:
        """How many further tries a fault of this kind is worth."""
        return usual


class Refusal(Fault):
    """The server understood the request and will not serve it."""

    def __init__(self, status: int, message: str) -> None:
        is_too_long = status in (400, 413, 422) and _NAMES_THE_CONTEXT.search(message)
        super().__init__(
            TOO_LONG if is_too_long else REFUSED, f"HTTP {status}: {message}" if message else f"HTTP {status}"
        )
        self.status = status
        self._message = message.lower()

    def retries(self, usual: int) -> int:
        return int(self.status != 401)  # one refusal may be a gateway's slip, and asking again is free

    def mentions(self, *words: str) -> bool:
        return any(word in self._message for word in words)


class ThinkingCut(Fault):
    """The token limit came before the answer."""

    def __init__(self, thinking: str = "") -> None:
        super().__init__(THINKING_CUT, "the setting served.reasoning_tokens gives more room", thinking=thinking)

    def retries(self, usual: int) -> int:
        return 0


class PromptCut(Fault):
    """The server dropped part of the prompt to make it fit, and answered the rest."""

    def __init__(self) -> None:
        super().__init__(PROMPT_CUT, "give the server a longer context; for Ollama, set OLLAMA_CONTEXT_LENGTH")

    def retries(self, usual: int) -> int:
        return 0
