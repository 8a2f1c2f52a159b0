"""Finds out whether a served model thinks before it answers, and whether a request can switch that."""

from dataclasses import replace
from typing import Any

from vestige.models.base import Chat
from vestige.models.served import faults
from vestige.models.served.asking import Ask, ThinkingSwitch, check_any_text, check_nothing
from vestige.models.served.calls import Calls
from vestige.models.served.faults import Fault, ThinkingCut
from vestige.models.served.probes import PROBE_TOKENS, Survey
from vestige.models.served.replies import Completion

# Hard enough for a model that thinks only when it must.
_QUESTION = Chat("What is 17 * 23? Answer in one word.")
_ROOM = 512

_SWITCHES = (
    # vLLM and llama.cpp hand these to the chat template. Qwen reads the first, DeepSeek and Granite the second.
    ThinkingSwitch(*({"chat_template_kwargs": {"enable_thinking": on, "thinking": on}} for on in (False, True))),
    ThinkingSwitch({"reasoning_effort": "none"}, {"reasoning_effort": "medium"}),  # Ollama, hosted APIs
)
# Some hosted models take a temperature only while they do not think.
_AT_ITS_TEMPERATURE = {"reasoning_effort": "medium", "temperature": 1}


def find_thinking(calls: Calls, room: int) -> tuple[bool, ThinkingSwitch | None]:
    """Whether the model always thinks, and the switch if it has one. Its default mode needs no option."""
    if (chat := calls.chat) is None:
        return False, None
    if chat.dialect.room or any(reply.thought for reply in chat.replies) or _thinks_at_length(calls, {}, room):
        off = next((one.off for one in _SWITCHES if _switches(calls, chat, one.off, room, to=False)), None)
        return (True, None) if off is None else (False, ThinkingSwitch(off, {}))
    options = (*(one.on for one in _SWITCHES), _AT_ITS_TEMPERATURE)
    on = next((one for one in options if _switches(calls, chat, one, room, to=True)), None)
    return False, None if on is None else ThinkingSwitch({}, on)


def _switches(calls: Calls, chat: Survey, options: dict[str, Any], room: int, *, to: bool) -> bool:
    """Most servers take options that they do not know, so only the replies tell."""
    prompt, usual = max(zip(chat.prompts, chat.replies, strict=True), key=lambda asked: asked[1].thought)
    try:
        reply = calls.ask_unwatched(Ask(prompt, PROBE_TOKENS, extra=options), check_nothing)
        if reply.thought:
            return to
        unchanged = (reply.text, reply.counts.prompt) == (usual.text, usual.counts.prompt) and not usual.thought
        return not unchanged and _thinks_at_length(calls, options, room) == to
    except ThinkingCut:
        return to
    except Fault as fault:
        if fault.cause in faults.OF_THE_SERVER - {faults.SERVER_ERROR}:  # a template that objects gives a server error
            raise
        return False


def _thinks_at_length(calls: Calls, options: dict[str, Any], room: int) -> bool:
    """Where the template opens the thinking tag, the start of a reply looks like an answer. Only its end tells."""

    def check(ask: Ask, reply: Completion) -> None:
        check_any_text(replace(ask, max_tokens=ask.max_tokens + ask.room, room=0), reply)

    try:
        reply = calls.ask_if_allowed(Ask(_QUESTION, 8, room=min(room, _ROOM), extra=options), check)
    except ThinkingCut:
        return True
    return reply is not None and reply.thought
