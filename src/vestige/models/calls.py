"""Reads native tool calls out of a reply, in the forms that chat templates teach."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vestige.models.conversations import Call, Signature, read_arguments

_OPENING = re.compile(r"""<tool_call>|<function=|\s*(?:\[\s*)?\{\s*["'](?:name|type)["']\s*:""")
_TAGS = re.compile(r"</?tool_call>")
_XML = re.compile(r"<function=([^>\s]+)>(.*?)</function>|<tool_call>([\w.-]+)\s*(<arg_key>.*?)</tool_call>", re.DOTALL)
_XML_PARAMETER = re.compile(
    r"<(?:parameter=|arg_key>)([^<>\s]+)(?:>|</arg_key>\s*<arg_value>)(.*?)</(?:parameter|arg_value)>", re.DOTALL
)
_MISTRAL = re.compile(
    r"\[TOOL_CALLS\]\s*([\w.-]+)(?:\[CALL_ID\]\w*)?(?:\[ARGS\])?((?:(?!\[TOOL_CALLS\]).)*)", re.DOTALL
)
_NAME = re.compile(r"""name["']\s*:\s*["']([^"']+)|<function=([^>\s]+)""")


def split_calls(reply: str, tools: Sequence[Signature] = ()) -> tuple[str, tuple[Call, ...]]:
    """The words of a reply, and its calls. One that is started and cannot be read has no arguments."""
    if named_first := _MISTRAL.findall(reply):
        return _MISTRAL.sub("", reply), tuple(
            Call(name, read_arguments(raw) if raw else None, raw) for name, raw in named_first
        )
    opening = _OPENING.search(reply)
    if opening is None:
        return reply, ()
    words, rest = reply[: opening.start()].removesuffix("[TOOL_CALLS]"), reply[opening.start() :]
    calls, end = [], 0
    for found in _XML.finditer(rest):
        name, raw = found[1] or found[3], found[4] or found[2]
        values = {key: _typed(value.strip(), key, name, tools) for key, value in _XML_PARAMETER.findall(raw)}
        calls.append(Call(name, values or read_arguments(raw.strip()), raw.strip()))
        words, end = words + _TAGS.sub("", rest[end : found.start()]), found.end()
    while (start := rest.find("{", end)) >= 0:
        try:
            entry, stop = json.JSONDecoder().raw_decode(rest, start)
        except (ValueError, RecursionError):
            break
        entry = entry.get("function", entry)
        if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
            break
        given = entry.get("arguments", entry.get("parameters"))
        if given is None and "<tool_call>" not in rest:  # an answer in JSON, such as {"name": "Ada"}
            return reply, ()
        raw = given if isinstance(given, str) else json.dumps(given or {}, ensure_ascii=False)
        calls.append(Call(entry["name"], read_arguments(raw), raw))
        words, end = words + _TAGS.sub("", rest[end:start]).strip("[, \n"), stop
    if not calls:
        named = _NAME.search(rest)
        return words, (Call((named[1] or named[2]) if named else "", None, rest),)
    return words + re.sub(r"</?tool_call>|^\s*\]", "", rest[end:]), tuple(calls)


def _typed(value: str, key: str, name: str, tools: Sequence[Signature]) -> Any:
    """XML has only text, so the tool's schema tells 7 from "7"."""
    schemas = (tool.parameters.get("properties", {}).get(key, {}) for tool in tools if tool.name == name)
    kinds = [one.get("type") for schema in schemas for one in schema.get("anyOf", [schema])]
    if any(kinds) and "string" not in str(kinds):
        with suppress(ValueError, RecursionError):
            return json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    return value
