"""Find out what the probes leave open. A refusal or a sound reply is evidence; any other fault is an error."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vestige.models.base import Chat, Prompt
from vestige.models.served import faults
from vestige.models.served.asking import Ask, check_any_text, check_top, has_top
from vestige.models.served.calls import Calls
from vestige.models.served.echo import check_echo
from vestige.models.served.faults import Fault, ThinkingCut
from vestige.models.served.replies import Completion
from vestige.models.served.thinking import find_thinking
from vestige.models.served.transport import Transport

_STEM = "On the table there was a"
_QUESTION = Chat("Think of any animal and any colour, and name them.")

# Servers trim the distribution by default, each with options of its own. The first set that is taken turns that off.
_FULL_SAMPLING: tuple[dict[str, Any], ...] = (
    {"top_p": 1, "top_k": -1, "min_p": 0},  # vLLM, llama.cpp
    {"top_p": 1, "generation_config": '{"do_sample": true, "top_k": 0}'},  # without it, transformers may stay greedy
    {"top_p": 1},
)


@dataclass(frozen=True)
class Features:
    """What a server was found to do."""

    thinks: bool
    """Whether every chat is answered with thinking."""
    echo: bool
    chat_top: int
    text_top: int
    """The widest top k that each endpoint takes; 0 for none."""
    sampling: dict[str, Any]
    varies: bool
    """Whether replies at temperature 1 differ from each other."""


def discover(calls: Calls, room: int) -> Features:
    thinks, calls.thinking_switch = find_thinking(calls, room)
    chat_logprobs = calls.chat is not None and calls.chat.dialect.logprobs and not thinks
    text_logprobs = calls.text is not None and calls.text.dialect.logprobs
    return Features(
        thinks,
        text_logprobs and _echoes(calls),
        _widest_top(calls, _QUESTION) if chat_logprobs else 0,
        _widest_top(calls, _STEM) if text_logprobs else 0,
        *_sampling(calls, room if thinks else 0),
    )


class Listing(NamedTuple):
    """What a server says of a model in its list of them."""

    context_tokens: int | None = None
    """vLLM and llama.cpp give it."""
    is_vllm: bool = False


def listing(transport: Transport) -> Listing:
    try:
        models = transport.request(None, lambda listed: listed)["data"]
        model = next(m for m in models if len(models) == 1 or m["id"] == transport.address.model)
        # vLLM gives the length of an adapter's context with its base model.
        base = next((m for m in models if m["id"] == model.get("parent")), model)
        length = base.get("max_model_len") or base["meta"]["n_ctx"]
    except (Fault, AttributeError, LookupError, StopIteration, TypeError):
        return Listing()
    return Listing(length if isinstance(length, int) and length > 0 else None, model.get("owned_by") == "vllm")


def _echoes(calls: Calls) -> bool:
    def check(ask: Ask, reply: Completion) -> None:
        if not reply.steps:
            raise Fault(faults.NO_LOGPROBS)
        if len(reply.steps) > 1 or not has_top(reply):
            check_echo(ask, reply)

    asks = (Ask(_STEM, 1, draw=draw, top=1, echo=True) for draw in range(2))
    replies = (calls.ask_if_allowed(ask, check) for ask in asks)
    return any(reply is not None and len(reply.steps) > 1 for reply in replies)


def _widest_top(calls: Calls, prompt: Prompt) -> int:
    wanted = calls.transport.settings.top_k
    for top in (wanted, *(limit for limit in (20, 5) if limit < wanted)):
        try:
            if calls.ask_if_allowed(Ask(prompt, 1, top=top), check_top):
                return top
        except ThinkingCut:
            break
    return 0


def _sampling(calls: Calls, room: int) -> tuple[dict[str, Any], bool]:
    if calls.chat is not None and not calls.chat.dialect.temperature:
        return {}, True
    ask = Ask(_QUESTION if calls.chat else _STEM, 8, temperature=1.0, room=room)

    def draw(number: int, extra: dict[str, Any]) -> str | None:
        try:
            reply = calls.ask_if_allowed(replace(ask, draw=number, extra=extra), check_any_text)
        except ThinkingCut as cut:
            return cut.thinking
        return reply.thinking + reply.text if reply else None

    for extra in (*_FULL_SAMPLING, {}):
        if (first := draw(0, extra)) is not None:
            return extra, any(draw(number, extra) != first for number in (1, 2, 3))
    return {}, False
