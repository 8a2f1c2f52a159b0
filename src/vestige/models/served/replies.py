"""Turn a server's JSON into a `Completion`, or say what is wrong with it. Nothing in it is taken on trust."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from vestige.models.served import faults
from vestige.models.served.faults import Fault
from vestige.models.thinking import split_thinking

_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "tool_use")
_OUT_OF_TOKENS = ("length", "max_tokens")
_THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_details", "thinking_blocks")
_SIGNATURE_FIELDS = ("extra_content", "thought_signature", "provider_specific_fields")
_OTHER_TAGS = re.compile(r"<(/?)(?:thinking|thought)>")
_STANDS_FOR_ZERO = -9000.0  # OpenAI and vLLM write -9999


class Step(NamedTuple):
    """One token, and the likeliest tokens in its place, best first."""

    token: str
    logprob: float | None
    top: list[tuple[str, float]]


class Counts(NamedTuple):
    """Tokens as the server reports them; 0 where it does not."""

    prompt: int
    completion: int
    thinking: int


@dataclass(frozen=True)
class Completion:
    """A server's reply, in the same form for every dialect."""

    text: str
    thinking: str
    thought: bool
    """Whether the model reasoned first, even if the server hides it."""
    out_of_tokens: bool
    steps: list[Step]
    counts: Counts
    model: str
    calls: Sequence[Sequence[str]] = ()
    """The name and the arguments of each tool call."""
    handed_back: str = ""

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Completion":
        steps = [Step(token, logprob, [tuple(entry) for entry in top]) for token, logprob, top in stored["steps"]]
        return cls(**{**stored, "steps": steps, "counts": Counts(*stored["counts"])})


def read_completion(reply: Any) -> Completion:
    try:
        return _read(reply)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise Fault(faults.MALFORMED, "not the shape of a completion") from None


def token_counts(reply: Any) -> Counts:
    def count(*path: str) -> int:
        value = reply
        for name in ("usage", *path):
            value = value.get(name) if isinstance(value, dict) else None
        return max(value, 0) if isinstance(value, int) else 0

    prompt, completion = count("prompt_tokens"), count("completion_tokens")
    unlisted = max(count("total_tokens") - prompt - completion, 0) if prompt else 0
    return Counts(prompt, completion + unlisted, count("completion_tokens_details", "reasoning_tokens") or unlisted)


def _read(reply: Any) -> Completion:
    choice = reply["choices"][0]
    finish, message, counts = choice["finish_reason"], choice.get("message"), token_counts(reply)
    apart = _thinking_apart(message or {})
    if finish == "content_filter" or (message and message.get("refusal")):
        raise Fault(faults.FILTERED, thinking=apart)
    if finish not in _FINISHED + _OUT_OF_TOKENS:
        raise Fault(faults.MALFORMED, "it did not finish", thinking=apart)
    calls = tuple(_call(entry["function"]) for entry in (message or {}).get("tool_calls") or ())
    if message is None:
        text, thinking, thought = _string(choice["text"]), "", False
    else:
        thought = bool(apart or counts.thinking)
        content = (message.get("content") or "") if thought or calls else message["content"]
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if _is_text(part))
        content = _OTHER_TAGS.sub(r"<\1think>", _string(content))
        inline, text = split_thinking(content)
        thinking, thought = f"{apart}\n{inline}".strip(), thought or text != content
    steps = _steps(choice.get("logprobs") or {})
    name = str(reply.get("model") or "")
    return Completion(
        text,
        thinking,
        thought,
        finish in _OUT_OF_TOKENS,
        steps,
        counts,
        name,
        calls,
        _handed_back(message) if calls else "",
    )


def _handed_back(message: dict[str, Any]) -> str:
    """DeepSeek and Kimi refuse a call that comes back without its thinking, and Gemini one without its signature."""

    def among(fields: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
        return {name: fields[name] for name in names if fields.get(name) is not None}

    calls = [among(entry, _SIGNATURE_FIELDS) for entry in message["tool_calls"]]
    return json.dumps([among(message, (*_THINKING_FIELDS, *_SIGNATURE_FIELDS)), *calls])


def _call(function: Any) -> tuple[str, str]:
    arguments = function.get("arguments") or ""
    return _string(function["name"]), _string(json.dumps(arguments) if isinstance(arguments, dict) else arguments)


def _thinking_apart(message: dict[str, Any]) -> str:
    """All the thinking outside the text of a message. Servers often repeat it under two names."""
    parts = message["content"] if isinstance(message.get("content"), list) else []
    found = [*(message.get(name) for name in _THINKING_FIELDS), [part for part in parts if not _is_text(part)]]
    return "\n".join(dict.fromkeys(filter(None, (_words(one).strip() for one in found))))


def _words(value: Any) -> str:
    """The readable text in a field, however it is nested. Signatures and encrypted thinking are left out."""
    if isinstance(value, dict):
        value = [value.get(name) for name in ("text", "summary", "content", "thinking")]
    if isinstance(value, list):
        return "\n".join(filter(None, map(_words, value)))
    return _string(value) if isinstance(value, str) else ""


def _is_text(part: dict[str, Any]) -> bool:
    return part.get("type") == "text"


def _steps(logprobs: Any) -> list[Step]:
    """Chat replies list one object a token, as does llama.cpp for plain text. Others give parallel lists."""
    if logprobs.get("content"):
        return [
            _step(_token(entry), entry["logprob"], [(_token(e), e["logprob"]) for e in entry.get("top_logprobs") or []])
            for entry in logprobs["content"]
        ]
    tokens = logprobs.get("tokens") or []
    values, tops = logprobs.get("token_logprobs") or [], logprobs.get("top_logprobs") or [None] * len(tokens)
    return [_step(t, value, list((top or {}).items())) for t, value, top in zip(tokens, values, tops, strict=True)]


def _step(token: Any, logprob: Any, top: list[tuple[Any, Any]]) -> Step:
    checked = [(_string(other), _logprob(value)) for other, value in top]
    ranked = sorted((entry for entry in checked if entry[1] > _STANDS_FOR_ZERO), key=lambda entry: -entry[1])
    return Step(_string(token), None if logprob is None else _logprob(logprob), ranked)


def _token(entry: Any) -> str:
    """A token that holds part of a character shows that as U+FFFD."""
    raw = entry.get("bytes")
    return bytes(list(raw)).decode(errors="replace") if raw else _string(entry["token"])


def _logprob(value: Any) -> float:
    if isinstance(value, bool) or math.isnan(value) or value > 1e-3:
        raise Fault(faults.MALFORMED, "a log-probability is not valid")
    return min(max(float(value), -9999.0), 0.0)


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value.encode(errors="replace").decode()  # JSON can carry lone surrogates
