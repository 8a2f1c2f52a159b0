"""Reads every part of an MCP tool's result."""

import json
import mimetypes
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from mcp import types

from vestige.stores.base import Hit, ToolError, Unread
from vestige.stores.formats.base import in_words
from vestige.stores.formats.reading import read_bytes
from vestige.stores.formats.records import fields

Fetch = Callable[[str], Sequence[Any]]
"""Asks the same server for a resource's contents."""


def read_result(tool: str, result: types.CallToolResult, fetch: Fetch) -> list[Hit | Unread]:
    """Structured content mostly repeats the text, and is added where it says more."""
    parts = [one for part in result.content for one in _read(tool, part, fetch)]
    said, structured = "\n".join(one.text for one in parts if isinstance(one, Hit)), result.structured_content
    if isinstance(structured, dict) and list(structured) == ["result"]:
        structured = structured["result"]
    for item in structured if isinstance(structured, list) else [structured]:
        if any(not _is_in(value, said) for _, value in fields(item)):
            parts.append(Hit("", item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)))
    return parts


def _is_in(value: str, said: str) -> bool:
    spellings = (value, value.lower(), *(json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (False, True)))
    return any(one in said for one in spellings)


def _read(tool: str, part: Any, fetch: Fetch) -> Iterator[Hit | Unread]:
    part = getattr(part, "resource", part)
    source = str(getattr(part, "uri", ""))
    if isinstance(part, types.ResourceLink):
        yield Hit(source, "\n".join(dict.fromkeys(filter(None, (part.title, part.name, part.description, source)))))
        try:
            yield from (one for inner in fetch(source) for one in _read(tool, inner, fetch))
        except (ToolError, TimeoutError) as error:
            yield Unread(source, f"{tool} linked to it, and its server did not give it ({error or 'time-out'})")
    elif isinstance(part, types.BlobResourceContents):
        name = PurePosixPath(source).name
        name += "" if "." in name else mimetypes.guess_extension(part.mime_type or "") or ""
        for one in read_bytes(source, name, b64decode(part.blob)):
            yield (
                one if isinstance(one, Unread) else Hit(one.source, f"{one.text}\n{one.unseen}".strip(), "", one.around)
            )
    elif isinstance(part, types.ImageContent | types.AudioContent):
        yield Unread(tool, f"it returned {part.mime_type}, which may hold text", is_fault=False)
    elif part.text:
        yield Hit(source, part.text, around=in_words(source))
