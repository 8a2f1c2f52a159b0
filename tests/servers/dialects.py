"""What each kind of server takes, refuses or ignores, and how it writes a reply."""

import itertools
import random
from dataclasses import dataclass
from typing import Literal

from tests.servers.script import Script, Step, logprob, tokenize

_OWN_OPTIONS = ("top_k", "min_p", "generation_config")
_SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}


@dataclass(frozen=True)
class Dialect:
    top: int = 20
    """The widest top k that is taken. With 0, a request for log-probabilities is ignored."""
    echo: bool = False
    tools: bool = False
    """Whether it shows the model the tools, and takes a reply "call NAME JSON" as a call."""
    chat: bool = True
    text: bool = True
    text_as_chat: bool = False
    """Whether the log-probabilities of plain text are laid out like those of a chat."""
    refuses: tuple[str, ...] = ()
    thinking: Literal["hidden", "reasoning", "reasoning_content", "tags", "closing tag"] | None = None
    context: int | None = None
    noise: float = 0.0
    """Each log-probability is off by up to this much, anew in each reply."""
    repeatable: bool = True
    """If not, every reply is a fresh sample, whatever the temperature and seed."""
    reports: str | None = None
    """The model's name in replies, if not the one asked for."""
    wraps_text: bool = False
    """Whether plain text is put into the chat template."""
    cuts_at: int | None = None
    """The tokens that it reads of a prompt. It drops early turns and then the start, and says nothing."""
    counts: bool = True
    """Whether replies say how many tokens were used."""
    switch: Literal["enable_thinking", "thinking", "reasoning_effort"] | None = None
    """The option that turns thinking on and off."""
    thinks_by_default: bool = True
    owner: str = "someone"
    signs: bool = False
    """Whether a call comes with thinking and a signature, and is refused if it comes back without them."""


DIALECTS = {
    "vllm": Dialect(echo=True, context=16384),
    "llama.cpp": Dialect(top=1000, text_as_chat=True),
    "transformers": Dialect(top=0, refuses=("top_k", "min_p")),
    "ollama": Dialect(wraps_text=True, cuts_at=4096),
    "hosted": Dialect(text=False, refuses=_OWN_OPTIONS),
    "reasoning": Dialect(
        text=False, thinking="hidden", refuses=("max_tokens", "temperature", "logprobs", "top_p", *_OWN_OPTIONS)
    ),
}


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def answer(script: Script, dialect: Dialect, body: dict) -> dict:
    chat = "messages" in body
    top = body.get("top_logprobs" if chat else "logprobs", 0) if dialect.top else 0
    limit = body.get("max_tokens") or body["max_completion_tokens"]
    if not chat and dialect.wraps_text:
        as_chat = {name: value for name, value in body.items() if name not in ("prompt", "logprobs")}
        reply = answer(script, dialect, as_chat | {"messages": [{"role": "user", "content": body["prompt"]}]})
        reply["choices"][0]["text"] = reply["choices"][0].pop("message")["content"]
        return reply
    template = 8 if dialect.wraps_text else 1
    if chat and dialect.cuts_at:
        body = body | {"messages": _fitted(body["messages"], dialect.cuts_at - template)}
    prompt = "\n".join(message["content"] for message in body["messages"]) if chat else body["prompt"]
    prompt_tokens = len(tokenize(prompt)) + template
    _refuse(dialect, body, top, prompt_tokens + limit)
    draw = random.Random(body.get("seed")) if body.get("temperature", 1) else None
    if not dialect.repeatable:
        draw = random.Random()

    thoughts = tokenize(script.thinking(body["messages"])) if chat and _thinks(dialect, body) else []
    if chat:
        steps = script.chat_steps(body["messages"], draw)
    else:
        steps = script.text_steps(prompt, limit, draw, with_odds=bool(top))
    finish = "length" if len(thoughts) + len(steps) >= limit else "stop"
    thoughts = thoughts[:limit]
    steps = steps[: limit - len(thoughts)]
    text = "".join(token for token, _ in steps)
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(thoughts) + len(steps)}
    if dialect.thinking == "hidden":
        usage["completion_tokens_details"] = {"reasoning_tokens": len(thoughts)}

    echo = dialect.echo and body.get("echo")
    if chat:
        choice = {"message": _message(dialect, "".join(thoughts), text)}
        if dialect.tools and "tools" in body:
            usage["prompt_tokens"] += len(tokenize(str(body["tools"])))
            if text.startswith("call "):
                _, name, arguments = text.split(" ", 2)
                called = {
                    "id": str(random.random()),
                    "type": "function",
                    "function": {"name": name, "arguments": arguments},
                }
                choice["message"], finish = {"role": "assistant", "content": None, "tool_calls": [called]}, "tool_calls"
                if dialect.signs:
                    choice["message"]["reasoning_content"], called["extra_content"] = "Hm.", _SIGNATURE
        steps = [(token, {token: 1.0}) for token in thoughts] + steps
    else:
        choice = {"text": prompt + text if echo else text}
    if not top:
        logprobs = None
    elif chat or dialect.text_as_chat:
        logprobs = {"content": [_entry(step, top, dialect.noise) for step in steps]}
    else:
        logprobs = _lists(script.prompt_steps(prompt) + steps if echo else steps, top, dialect.noise, start=echo)
    choice |= {"index": 0, "finish_reason": finish, "logprobs": logprobs}
    return {"model": dialect.reports or body["model"], "choices": [choice], "usage": usage if dialect.counts else None}


def _thinks(dialect: Dialect, body: dict) -> bool:
    given = body.get("chat_template_kwargs", {}) | {"reasoning_effort": body.get("reasoning_effort")}
    asked = given.get(dialect.switch)
    return bool(dialect.thinking) and (dialect.thinks_by_default if asked is None else asked not in (False, "none"))


def _fitted(messages: list[dict], room: int) -> list[dict]:
    while len(messages) > 1 and len(tokenize("\n".join(message["content"] for message in messages))) > room:
        messages = messages[1:]
    return [*messages[:-1], messages[-1] | {"content": "".join(tokenize(messages[-1]["content"])[-room:])}]


def _refuse(dialect: Dialect, body: dict, top: int, length: int) -> None:
    if "messages" in body and not dialect.chat:
        raise Refused(400, "The tokenizer defines no chat template.")
    if "prompt" in body and not dialect.text:
        raise Refused(404, "This is a chat model and not supported in the v1/completions endpoint.")
    for option in dialect.refuses:
        if option in body:
            advice = " Use 'max_completion_tokens' instead." if option == "max_tokens" else ""
            raise Refused(403 if option == "logprobs" else 400, f"Unsupported parameter: '{option}'.{advice}")
    for message in body.get("messages", ()) if dialect.signs else ():
        for call in message.get("tool_calls", ()):
            if (message.get("reasoning_content"), call.get("extra_content")) != ("Hm.", _SIGNATURE):
                raise Refused(400, "A call is missing its thinking or its signature.")
    if top > dialect.top:
        raise Refused(400, f"Requested sample logprobs of {top}, which is greater than max allowed: {dialect.top}")
    if dialect.context and length > dialect.context:
        raise Refused(400, f"This model's maximum context length is {dialect.context} tokens.")


def _message(dialect: Dialect, thinking: str, text: str) -> dict:
    if thinking and dialect.thinking in ("reasoning", "reasoning_content"):
        return {"role": "assistant", "content": text or None, dialect.thinking: thinking}
    if thinking and dialect.thinking in ("tags", "closing tag"):
        opening = "<think>\n" if dialect.thinking == "tags" else ""
        text = opening + thinking + (f"\n</think>\n\n{text}" if text else "")
    return {"role": "assistant", "content": text}


def _entry(step: Step, top: int, noise: float) -> dict:
    def listed(token: str) -> dict:
        value = min(logprob(odds, token) + random.uniform(-noise, noise), 0.0)
        return {"token": token, "bytes": list(token.encode()), "logprob": value}

    token, odds = step
    return listed(token) | {"top_logprobs": [listed(other) for other in sorted(odds, key=odds.get, reverse=True)[:top]]}


def _lists(steps: list[Step], top: int, noise: float, *, start: bool) -> dict:
    """As vLLM writes them: an echo opens with the start token, which has no value and shifts every offset."""
    entries = [_entry(step, top, noise) for step in steps]
    tokens = ["<s>"] * bool(start) + [entry["token"] for entry in entries]
    blank = [None] * bool(start)
    return {
        "tokens": tokens,
        "token_logprobs": blank + [entry["logprob"] for entry in entries],
        "top_logprobs": blank
        + [{e["token"]: e["logprob"] for e in (entry, *entry["top_logprobs"])} for entry in entries],
        "text_offset": [0, *itertools.accumulate(map(len, tokens[:-1]))],
    }
