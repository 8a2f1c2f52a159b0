"""Conversations of several turns, held with a model in a batch."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from vestige.models.base import Chat, Model, Sampling


class Signature(NamedTuple):
    """A tool, as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema."""

    def as_function(self) -> dict[str, Any]:
        return {"type": "function", "function": self._asdict()}


TRIAL_TOOL = Signature("find_thing", "Finds a thing.", {"type": "object", "properties": {"words": {"type": "string"}}})
"""For finding out whether a model has native tool calls."""


class Call(NamedTuple):
    """A call of a tool, as a model wrote it."""

    name: str
    arguments: dict[str, Any] | None
    """None where they could not be read."""
    raw: str = ""
    """The arguments as they were written."""


def read_arguments(raw: str) -> dict[str, Any] | None:
    try:
        arguments = json.loads(raw or "{}")
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


@dataclass(frozen=True)
class Turn:
    """One reply of a model in a conversation."""

    text: str = ""
    thinking: str = ""
    calls: tuple[Call, ...] = ()
    """The model's native tool calls."""
    cut: bool = False
    missing: str | None = None


@dataclass(frozen=True)
class ChatConfig:
    """What all the conversations of a batch share."""

    sampling: "Sampling"
    system: str | None = None
    tools: tuple[Signature, ...] = ()
    """The tools that are offered natively."""
    is_whole: Callable[[str], bool] | None = None
    """Tells a reply that needs no more tokens. A model may write on regardless."""
    thinking: bool = False
    """Turn thinking on, as a `ThinkingChat` does."""
    history: tuple[tuple[str, str], ...] = ()
    """The (user, assistant) turns that came before."""

    def chat(self, user: str, examples: tuple[tuple[str, str], ...] = ()) -> "Chat":
        from vestige.models.base import Chat, ThinkingChat

        return (ThinkingChat if self.thinking else Chat)(user, self.system, (*self.history, *examples))


class Conversations(ABC):
    """Each row is one conversation. It hears or is given something, then speaks, and so on."""

    @abstractmethod
    def hear(self, row: int, text: str) -> None:
        """Add a turn of the user's."""

    def give(self, row: int, results: Sequence[str]) -> None:
        """Add what the calls of the last turn returned, one text a call."""
        self.hear(row, as_text(results))

    @abstractmethod
    def speak(self, rows: Sequence[int]) -> list[Turn]: ...


def as_text(results: Sequence[str]) -> str:
    return "\n".join(f"Result: {result}" for result in results)


class ChatConversations(Conversations):
    """For any model: each turn sends the whole conversation again."""

    def __init__(self, model: "Model", config: ChatConfig, count: int) -> None:
        self._model, self._config = model, config
        self._texts: list[list[str]] = [[] for _ in range(count)]

    def hear(self, row: int, text: str) -> None:
        self._texts[row].append(text)

    def speak(self, rows: Sequence[int]) -> list[Turn]:
        chats = [
            self._config.chat(texts[-1], tuple(zip(texts[:-1:2], texts[1::2], strict=True)))
            for texts in map(self._texts.__getitem__, rows)
        ]
        replies = self._model.generate(chats, self._config.sampling)
        for row, reply in zip(rows, replies, strict=True):
            self._texts[row].append(reply.text)
        return [Turn(reply.text, reply.thinking, (), reply.cut, reply.missing) for reply in replies]
