"""Exact scores, from a server that echoes a prompt with the log-probability of each token.

The reply's offsets are of no use: vLLM adds up the lengths of the tokens as it prints them, the start token included.
"""

import math

from vestige.models.base import Score
from vestige.models.served import faults
from vestige.models.served.asking import Ask
from vestige.models.served.calls import Calls
from vestige.models.served.faults import Fault
from vestige.models.served.replies import Completion, Step


def score_by_echo(calls: Calls, context: str, continuation: str) -> Score:
    """A token that straddles the boundary counts toward the continuation."""
    steps = _echo(calls, context + continuation)
    start = _start_by_text(steps, continuation)
    if start is None:
        start = _start_by_tokens(steps, _echo(calls, context) if context else steps[:1])
    values = tuple(step.logprob for step in steps[start:] if step.logprob is not None)
    if len(values) < len(steps) - start:
        raise Fault(faults.NO_CONTEXT)
    return Score(math.fsum(values), values)


def first_tokens_by_echo(calls: Calls, text: str, count: int) -> str:
    """A start token is printed under its name, and is no part of the text."""
    steps = _echo(calls, text)
    printed = "".join(step.token for step in steps[:count])
    return printed if text.startswith(steps[0].token) else printed.removeprefix(steps[0].token)


def check_echo(ask: Ask, reply: Completion) -> None:
    """Every token of the prompt is there, and all but the first have a value."""
    steps = _prompt_steps(reply)
    if not steps or any(step.logprob is None for step in steps[1:]):
        raise Fault(faults.NO_LOGPROBS)
    echoed = iter("".join(step.token for step in steps).lower())
    spelled = all(char in echoed for char in str(ask.prompt).lower() if char.isascii() and char.isalnum())
    if not spelled or len(steps) < reply.counts.prompt - 1:  # some servers count a start token that they do not list
        raise Fault(faults.TRUNCATED)


def _echo(calls: Calls, text: str) -> list[Step]:
    return _prompt_steps(calls.ask(Ask(text, 1, top=1, echo=True), check_echo))


def _prompt_steps(reply: Completion) -> list[Step]:
    """One token was asked for. A model that stops at once may have its end token listed, or nothing."""
    nothing_added = not reply.out_of_tokens and len(reply.steps) == reply.counts.prompt
    return reply.steps if nothing_added else reply.steps[:-1]


def _start_by_text(steps: list[Step], continuation: str) -> int | None:
    """Spell the continuation backwards from the end. None where the tokens do not print as the text they stand for."""
    spelled = ""
    for start in reversed(range(len(steps))):
        spelled = steps[start].token + spelled
        if len(spelled) >= len(continuation):
            splits_character = start > 0 and (not steps[start - 1].token or "\ufffd" in steps[start - 1].token)
            return start if spelled.endswith(continuation) and not splits_character else None
    return None


def _start_by_tokens(steps: list[Step], context: list[Step]) -> int:
    """The first token that the context alone does not have."""
    start = 0
    while start < min(len(context), len(steps) - 1) and steps[start].token == context[start].token:
        start += 1
    return start
