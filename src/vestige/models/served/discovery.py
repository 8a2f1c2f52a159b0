"""Find out what the probes leave open. A refusal or a sound reply is evidence; any other fault is an error."""

from dataclasses import dataclass, replace
from typing import Any

from vestige.data.hashing import digest
from vestige.models.base import Chat, Prompt
from vestige.models.served import faults
from vestige.models.served.asking import Ask, check_text, check_top, has_top
from vestige.models.served.calls import Calls, Check
from vestige.models.served.echo import check_echo
from vestige.models.served.faults import Fault, Refusal, ThinkingCut
from vestige.models.served.replies import Completion
from vestige.models.served.transport import Transport
from vestige.runs.cache import Cache

_STEM = "On the table there was a"
_QUESTION = Chat("Think of any animal and any colour, and name them.")
_EASY_QUESTION = Chat("What is 2 + 2? Answer in one word.")
_EASY_THINKING = 512

# Servers trim the distribution by default, each with options of its own. The first set that is taken turns that off.
_FULL_SAMPLING: tuple[dict[str, Any], ...] = (
    {"top_p": 1, "top_k": -1, "min_p": 0},  # vLLM, llama.cpp
    {"top_p": 1, "generation_config": '{"do_sample": true, "top_k": 0}'},  # without it, transformers may stay greedy
    {"top_p": 1},
)


@dataclass(frozen=True)
class Features:
    thinks: bool
    echo: bool
    chat_top: int
    text_top: int
    """The widest top k that each endpoint takes; 0 for none."""
    sampling: dict[str, Any]
    varies: bool
    """Whether replies at temperature 1 differ from each other."""


def discover(calls: Calls, cache: Cache, identity: str, room: int) -> Features:
    key = digest(identity, "features", calls.transport.settings.top_k)
    if stored := cache.get([key]):
        return Features(**stored[key])
    thinks = _thinks(calls, room)
    chat_logprobs = calls.chat is not None and calls.chat.dialect.logprobs and not thinks
    text_logprobs = calls.text is not None and calls.text.dialect.logprobs
    features = Features(
        thinks,
        text_logprobs and _echoes(calls),
        _widest_top(calls, _QUESTION) if chat_logprobs else 0,
        _widest_top(calls, _STEM) if text_logprobs else 0,
        *_sampling(calls, room if thinks else 0),
    )
    cache.put([(key, vars(features))])
    return features


def context_tokens(transport: Transport) -> int | None:
    """The context length, which vLLM and llama.cpp put in their list of models."""
    try:
        models = transport.request(None, lambda listing: listing)["data"]
        model = next(m for m in models if len(models) == 1 or m["id"] == transport.address.model)
        length = model.get("max_model_len") or model["meta"]["n_ctx"]
    except (Fault, AttributeError, LookupError, StopIteration, TypeError):
        return None
    return length if isinstance(length, int) and length > 0 else None


def _thinks(calls: Calls, room: int) -> bool:
    if calls.chat is None:
        return False
    if calls.chat.dialect.room or any(reply.thought for reply in calls.chat.replies):
        return True
    # Where the template opens the thinking tag, the start of a reply looks like an answer. Only its end tells.
    try:
        reply = _attempt(calls, Ask(_EASY_QUESTION, 8, room=min(room, _EASY_THINKING)), _check_whole)
    except ThinkingCut:
        return True
    return reply is not None and reply.thought


def _check_whole(ask: Ask, reply: Completion) -> None:
    _check_any_text(replace(ask, max_tokens=ask.max_tokens + ask.room, room=0), reply)


def _check_any_text(ask: Ask, reply: Completion) -> None:
    """Blanks pass here, so that a model that training has broken can still be connected to and audited."""
    if not reply.text.isspace():
        check_text(ask, reply)


def _echoes(calls: Calls) -> bool:
    def check(ask: Ask, reply: Completion) -> None:
        if not reply.steps:
            raise Fault(faults.NO_LOGPROBS)
        if len(reply.steps) > 1 or not has_top(reply):
            check_echo(ask, reply)

    asks = (Ask(_STEM, 1, draw=draw, top=1, echo=True) for draw in range(2))
    replies = (_attempt(calls, ask, check) for ask in asks)
    return any(reply is not None and len(reply.steps) > 1 for reply in replies)


def _widest_top(calls: Calls, prompt: Prompt) -> int:
    wanted = calls.transport.settings.top_k
    for top in (wanted, *(limit for limit in (20, 5) if limit < wanted)):
        try:
            if _attempt(calls, Ask(prompt, 1, top=top), check_top):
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
            reply = _attempt(calls, replace(ask, draw=number, extra=extra), _check_any_text)
        except ThinkingCut as cut:
            return cut.thinking
        return reply.thinking + reply.text if reply else None

    for extra in (*_FULL_SAMPLING, {}):
        if (first := draw(0, extra)) is not None:
            return extra, any(draw(number, extra) != first for number in (1, 2, 3))
    return {}, False


def _attempt(calls: Calls, ask: Ask, check: Check) -> Completion | None:
    """None if the server refuses the request's options."""
    try:
        return calls.ask_unwatched(ask, check)
    except Refusal as refusal:
        if refusal.status in (400, 422, 501):
            return None
        raise
