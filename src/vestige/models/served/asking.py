"""One question to a server: the request in its dialect, and the checks that a sound reply passes."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vestige.data.hashing import digest
from vestige.models.base import Chat, Prompt
from vestige.models.served import faults
from vestige.models.served.conversations import ToolChat
from vestige.models.served.faults import Fault, ThinkingCut
from vestige.models.served.replies import Completion


@dataclass(frozen=True)
class Dialect:
    """How one endpoint, for chat or for plain text, wants to be asked."""

    limit_field: str = "max_tokens"
    temperature: bool = True
    seed: bool = True
    logprobs: bool = True
    room: bool = False
    """Whether a reply needs room for thinking before it shows anything."""


class ThinkingSwitch(NamedTuple):
    """The options of a request that turn thinking off, and those that turn it on."""

    off: dict[str, Any]
    on: dict[str, Any]


@dataclass(frozen=True)
class Ask:
    """One request, before it is put in a server's dialect."""

    prompt: Prompt
    max_tokens: int
    temperature: float = 0.0
    draw: int = 0
    top: int = 0
    """How many of the likeliest tokens to list at each step."""
    echo: bool = False
    room: int = 0
    """Further tokens, for thinking."""
    extra: dict[str, Any] = field(default_factory=dict)

    def body(self, dialect: Dialect) -> dict[str, Any]:
        body: dict[str, Any] = {dialect.limit_field: self.max_tokens + self.room}
        if isinstance(self.prompt, Chat):
            body["messages"] = self.prompt.messages()
            if isinstance(self.prompt, ToolChat):
                body["tools"] = [tool.as_function() for tool in self.prompt.tools]
            if self.top:
                body |= {"logprobs": True, "top_logprobs": self.top}
        else:
            body["prompt"] = self.prompt
            if self.top:
                body["logprobs"] = self.top
            if self.echo:
                body["echo"] = True
        if dialect.temperature:
            body["temperature"] = self.temperature
        if dialect.seed:  # one seed for all prompts would tie their samples together
            body["seed"] = int(digest(repr(self.prompt), self.draw), 16) % 2**31
        return body | self.extra


def check_text(ask: Ask, reply: Completion) -> None:
    """The reply says something, and either ended by itself or used the tokens that were asked for."""
    if reply.calls:
        return
    if reply.out_of_tokens and (reply.thought or ask.room):
        _check_after_thinking(ask, reply)
    elif not reply.text.strip():
        raise Fault(faults.EMPTY)
    elif reply.out_of_tokens:
        check_length(ask, reply)


def check_any_text(ask: Ask, reply: Completion) -> None:
    """Blanks pass here, so that a model that training has broken can still be connected to and audited."""
    if not reply.text.isspace():
        check_text(ask, reply)


def check_nothing(ask: Ask, reply: Completion) -> None:
    """Any reply will do."""


def check_length(ask: Ask, reply: Completion) -> None:
    """A reply that ran out of tokens is long enough for that to be true."""
    limit = ask.max_tokens + ask.room
    shown = max(reply.counts.thinking, most_tokens(reply.thinking)) + most_tokens(reply.text)
    if 0 < reply.counts.completion < limit or shown < limit * 3 // 4:
        raise Fault(faults.TRUNCATED)


def check_top(ask: Ask, reply: Completion) -> None:
    """The reply lists the likeliest first tokens of an answer."""
    if reply.thought:
        raise ThinkingCut(reply.thinking)
    if not has_top(reply):
        raise Fault(faults.NO_LOGPROBS if reply.text else faults.EMPTY)


def has_top(reply: Completion) -> bool:
    return bool(reply.steps and reply.steps[0].top)


def _check_after_thinking(ask: Ask, reply: Completion) -> None:
    """Thinking shares the limit, so only the answer's length shows that it had its part. Prose counts about double."""
    if ask.room:
        check_length(ask, reply)
    if not reply.thought:  # the chat template opened the tag, and the model never closed it
        raise ThinkingCut(reply.text)
    if most_tokens(reply.text.strip()) < 2 * ask.max_tokens:
        raise ThinkingCut(f"{reply.thinking}\n{reply.text}".strip())


def most_tokens(text: str) -> int:
    """A generous count for any tokenizer: a token for every two ASCII letters, and for every other byte."""
    return len(re.findall(rb" ?[A-Za-z]{1,2}|.", text.encode(), re.DOTALL))
