"""The tags between which models write their thinking."""

import re

TAGS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",  # gpt-oss
}
"""Each opening tag, with its closing tag."""

_OPENING, _CLOSING = (re.compile("|".join(map(re.escape, tags))) for tags in (TAGS, TAGS.values()))


def split_thinking(reply: str) -> tuple[str, str]:
    """What a reply thinks, and what it says. A block that is opened and never closed is all thinking."""
    *thoughts, said = _CLOSING.split(reply)
    if _OPENING.match(said.lstrip()):
        thoughts, said = [*thoughts, said], ""
    return _OPENING.sub("", "\n".join(thoughts)).strip(), said.lstrip() if thoughts else said


def may_open(start: str) -> bool:
    """Whether a reply that starts so has opened a thinking block, or is part of the way through an opening tag."""
    return any(tag.startswith(start) or start.startswith(tag) for tag in TAGS)


def closing_tag(prompt: str) -> str | None:
    """The tag that closes the thinking block which a prompt has just opened, if it has."""
    return next((closing for opening, closing in TAGS.items() if prompt.rstrip().endswith(opening)), None)
