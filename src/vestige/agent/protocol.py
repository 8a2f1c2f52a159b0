"""How an agent is told of its tools, and how its calls are read: natively, or as lines such as search[words]."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

from vestige.models.base import Sampling
from vestige.models.calls import split_calls
from vestige.models.conversations import Call, ChatConfig, Turn, read_arguments
from vestige.stores.base import Arguments, Store

_UNKNOWN = r"(?:^[ `]*|(?<=[:.] )(?=[a-z][\w-]*\[.*\] *$))([\w-]+)\[(?!\d+\])"
"""A call of a tool that is not offered: it starts a line, or is all that follows a colon or a full stop."""


class Protocol:
    """The format of tool calls for one agent: the model's native one, or lines of text."""

    def __init__(self, tools: Mapping[str, Store], native: bool) -> None:
        self._tools, self.native = tools, native
        known = "|".join(map(re.escape, tools))
        self._opening = re.compile(rf"(?<![\w-])((?i:{known})) ?\[|{_UNKNOWN}|^[ `]*((?i:{known}))\(", re.MULTILINE)
        label, bracket = r'"(?:name|tool|action)": ?"|^\W*(?:action|tool): ?\W?', r"""[*_`]+ ?\[|\((?:\w+=)?["']"""
        self._stray = re.compile(rf"(?im)(?:{label})({known})\b|\b({known})(?:{bracket})")

    def chat_config(self, sampling: Sampling, system: str | None) -> ChatConfig:
        if not self._tools:
            return ChatConfig(sampling, system)
        if self.native:
            return ChatConfig(sampling, system, tuple(tool.signature for tool in self._tools.values()))
        lines = [f"{name}[{_form(tool)}] {tool.signature.description}" for name, tool in self._tools.items()]
        told = "\n".join(["To use a tool, reply with just its line:", *lines, "Then answer briefly."])
        return ChatConfig(sampling, f"{system}\n\n{told}" if system else told, is_whole=self._has_call)

    def read(self, turn: Turn) -> Turn:
        """The turn with its calls taken out of its text."""
        if turn.calls or not self._tools:
            return turn
        if "<tool_call>" in turn.text or "[TOOL_CALLS]" in turn.text:  # Some servers leave native calls in the text.
            words, calls = split_calls(turn.text, [tool.signature for tool in self._tools.values()])
            return replace(turn, text=words.strip(), calls=calls)
        words, rest, found = "", turn.text, []
        while not self.native and (opening := self._opening.search(rest)):
            name = self._named(opening[1] or opening[2] or opening[3])
            end = None if opening[3] else _closing(rest, opening.end())
            raw = rest[opening.end() : end].strip()
            found.append(Call(name, None if end is None else self._values(name, raw), raw))
            words, rest = words + rest[: opening.start()], "" if end is None else rest[end + 1 :]
        if found:
            return replace(turn, text=(words + rest).strip(" `\n"), calls=tuple(found))
        # A call in some other agent's form is a call that failed, and no answer.
        stray = self._stray.search(turn.text)
        return (
            replace(turn, text="", calls=(Call(self._named(stray[1] or stray[2]), None, turn.text),)) if stray else turn
        )

    def write(self, name: str, arguments: Arguments) -> Turn:
        """A turn that makes this call."""
        whole = json.dumps(arguments, ensure_ascii=False)
        if self.native:
            return Turn(calls=(Call(name, dict(arguments), whole),))
        only = self._tools[name].only_parameter
        return Turn(f"{name}[{whole if only is None else arguments[only]}]")

    def _named(self, written: str) -> str:
        return next((known for known in self._tools if known.lower() == written.lower()), written)

    def _values(self, name: str, raw: str) -> dict[str, object] | None:
        only, given = self._tools[name].only_parameter if name in self._tools else None, read_arguments(raw)
        if only is None or (given is not None and only in given):
            return given
        return {only: raw[1:-1] if re.fullmatch(r"""(["'])[^"']*\1""", raw) else raw} if raw else None

    def _has_call(self, text: str) -> bool:
        opening = self._opening.search(text) if "]" in text else None
        return opening is not None and not opening[3] and _closing(text, opening.end()) is not None


def _form(tool: Store) -> str:
    properties = tool.signature.parameters.get("properties") or {}
    kinds = ", ".join(f'"{name}": {schema.get("type", "value")}' for name, schema in properties.items())
    return tool.only_parameter or (f"{{{kinds}}}" if kinds else "")


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for bracket in re.compile(r"[\[\]]").finditer(text, start):
        depth += 1 if bracket[0] == "[" else -1
        if not depth:
            return bracket.start()
    return None
