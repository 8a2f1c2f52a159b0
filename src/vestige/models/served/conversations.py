"""Conversations in which a served model calls tools through the protocol's own fields."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from vestige.models.base import Chat, Model, ThinkingChat
from vestige.models.conversations import Call, ChatConfig, Conversations, Signature, Turn, read_arguments


@dataclass(frozen=True)
class ToolChat(Chat):
    """A chat that offers tools, and goes on after its first question."""

    tools: tuple[Signature, ...] = ()
    later: tuple[str, ...] = ()
    """The later messages, as JSON."""

    def messages(self) -> list[dict[str, str]]:
        return [*super().messages(), *map(json.loads, self.later)]


@dataclass(frozen=True)
class ThinkingToolChat(ToolChat, ThinkingChat):
    """A chat that offers tools, to be answered with thinking on."""


class ServedConversations(Conversations):
    """Conversations with native tool calls, each sent whole at every turn."""

    def __init__(self, model: Model, config: ChatConfig) -> None:
        self._model, self._config = model, config
        self._chats: dict[int, ToolChat] = {}
        self._pending: dict[int, list[str]] = {}
        """The ids of each row's unanswered calls."""

    def hear(self, row: int, text: str) -> None:
        if row in self._chats:
            self._add(row, role="user", content=text)
        else:
            kind = ThinkingToolChat if self._config.thinking else ToolChat
            self._chats[row] = kind(text, self._config.system, self._config.history, tools=self._config.tools)

    def give(self, row: int, results: Sequence[str]) -> None:
        if not self._pending[row]:  # The server left the call in the text.
            super().give(row, results)
        for name, result in zip(self._pending[row], results, strict=False):
            self._add(row, role="tool", tool_call_id=name, content=result)

    def speak(self, rows: Sequence[int]) -> list[Turn]:
        turns = []
        replies = self._model.generate([self._chats[row] for row in rows], self._config.sampling)
        for row, reply in zip(rows, replies, strict=True):
            calls = tuple(Call(name, read_arguments(raw), raw) for name, raw in reply.calls)
            # The server's own ids are random, and would keep a resumed run from finding its answers.
            self._pending[row] = [f"c{len(self._chats[row].later):04}{at:04}" for at in range(len(calls))]
            own, *signed = json.loads(reply.handed_back) if reply.handed_back else [{}] * (len(calls) + 1)
            # Servers refuse a history whose arguments are not JSON.
            made = [
                {
                    "id": name,
                    "type": "function",
                    "function": {"name": one.name, "arguments": json.dumps(one.arguments or {})},
                    **signature,
                }
                for name, one, signature in zip(self._pending[row], calls, signed, strict=True)
            ]
            self._add(row, role="assistant", content=reply.text, **({"tool_calls": made, **own} if made else {}))
            turns.append(Turn(reply.text, reply.thinking, calls, reply.cut, reply.missing))
        return turns

    def _add(self, row: int, **message: Any) -> None:
        chat = self._chats[row]
        self._chats[row] = replace(chat, later=(*chat.later, json.dumps(message)))
