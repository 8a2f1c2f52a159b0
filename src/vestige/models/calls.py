"""Reads native tool calls out of a reply, in the forms that chat templates teach."""

import json
import re

from vestige.models.conversations import Call, read_arguments

_OPENING = re.compile(r"""<tool_call>|<function=|\[?\s*\{\s*["'](?:name|type)["']\s*:""")
_TAGS = re.compile(r"</?tool_call>")
_XML = re.compile(r"<function=([^>\s]+)>(.*?)</function>", re.DOTALL)
_XML_PARAMETER = re.compile(r"<parameter=([^>\s]+)>(.*?)</parameter>", re.DOTALL)
_NAME_FIRST = re.compile(r"\s*([\w.-]+)(\{.*\})\s*", re.DOTALL)
_NAME = re.compile(r"""name["']\s*:\s*["']([^"']+)|<function=([^>\s]+)""")


def split_calls(reply: str) -> tuple[str, tuple[Call, ...]]:
    """The words of a reply, and its calls. One that is started and cannot be read has no arguments."""
    if bare := _NAME_FIRST.fullmatch(reply):  # Mistral's, once its special tokens are gone
        return "", (Call(bare[1], read_arguments(bare[2]), bare[2]),)
    opening = _OPENING.search(reply)
    if opening is None:
        return reply, ()
    words, rest = reply[: opening.start()], reply[opening.start() :]
    calls, end = [], 0
    for found in _XML.finditer(rest):
        values = {name: value.strip() for name, value in _XML_PARAMETER.findall(found[2])}
        calls.append(Call(found[1], values or read_arguments(found[2]), found[2].strip()))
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
