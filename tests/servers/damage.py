"""Faults that spoil an otherwise sound reply, in place. The usage field goes on claiming the full count."""

import math
from collections.abc import Callable


def _rewrite(reply: dict, change: Callable[[str], str | None], finish: str) -> None:
    choice = reply["choices"][0]
    if "message" in choice:
        choice["message"] = {"role": "assistant", "content": change(choice["message"]["content"] or "")}
    else:
        choice["text"] = change(choice["text"])
    choice.update(finish_reason=finish, logprobs=None)
    reply["usage"].pop("completion_tokens_details", None)


def _spoil_numbers(reply: dict) -> None:
    logprobs = reply["choices"][0]["logprobs"] or {}
    for entry in logprobs.get("content", []):
        entry["top_logprobs"][0]["logprob"] = math.nan
    if "token_logprobs" in logprobs:
        logprobs["token_logprobs"] = [math.nan for _ in logprobs["tokens"]]


DAMAGE: dict[str, Callable[[dict], object]] = {
    "empty": lambda reply: _rewrite(reply, lambda _: "", "stop"),
    "cut": lambda reply: _rewrite(reply, lambda text: text[:2], "length"),
    "null content": lambda reply: _rewrite(reply, lambda _: None, "stop"),
    "filtered": lambda reply: _rewrite(reply, lambda text: text[:2], "content_filter"),
    "aborted": lambda reply: _rewrite(reply, lambda text: text[:2], "abort"),
    "no choices": lambda reply: reply.update(choices=[]),
    "no logprobs": lambda reply: reply["choices"][0].update(logprobs=None),
    "nan": _spoil_numbers,
}
