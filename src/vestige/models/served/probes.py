"""The fixed prompts that open every connection. The replies show the server's dialect."""

from dataclasses import dataclass, replace

from vestige.models.base import Chat, Prompt
from vestige.models.served import faults
from vestige.models.served.asking import Ask, Dialect, check_length, has_top
from vestige.models.served.faults import Fault, Refusal, ThinkingCut
from vestige.models.served.pool import pause
from vestige.models.served.replies import Completion, read_completion
from vestige.models.served.transport import Transport

CHAT_PROBES = (
    Chat("Begin an odd tale about a ferry."),
    Chat("List some unrelated nouns."),
    Chat("Invent a person: name, birthplace, trade."),
)
TEXT_PROBES = (
    "Behind the third door they found",
    "Ottoline Varga, who was born in",
    "Few people know that the",
)
PROBE_TOKENS = 12
_TOP = 5


@dataclass(frozen=True)
class Survey:
    """What one endpoint made of its probes."""

    prompts: tuple[Prompt, ...]
    dialect: Dialect
    replies: list[Completion]


def survey_endpoints(transport: Transport) -> tuple[Survey | None, Survey | None]:
    """The surveys for chat and for plain text. At most one is None, for an endpoint that the server lacks."""
    try:
        chat = _survey(transport, CHAT_PROBES)
    except Refusal as refusal:
        if transport.settings.chat_only or not refusal.mentions("chat template", "chat_template", "not a chat model"):
            raise
        return None, _survey(transport, TEXT_PROBES)
    if transport.settings.chat_only:
        return chat, None
    try:
        return chat, _survey(transport, TEXT_PROBES)
    except Refusal:
        # A gateway refuses everything while its server restarts. Believe it only just after a chat has worked.
        ask_probe(transport, CHAT_PROBES[0], chat.dialect)
    try:
        return chat, _survey(transport, TEXT_PROBES)
    except Refusal:
        return chat, None


def ask_probe(
    transport: Transport, prompt: Prompt, dialect: Dialect, *, insist: bool = True, retry: bool = True
) -> Completion:
    """With `insist`, a reply without the log-probabilities that the dialect promises is a fault."""
    room = transport.settings.reasoning_tokens if dialect.room else 0
    ask = Ask(prompt, PROBE_TOKENS, top=_TOP if dialect.logprobs else 0, room=room)

    def read(data: object) -> Completion:
        reply = read_completion(data)
        if not (reply.text or reply.thinking or has_top(reply)):
            raise ThinkingCut if reply.thought and reply.out_of_tokens else Fault(faults.EMPTY)
        if reply.out_of_tokens and len(reply.steps) < PROBE_TOKENS:
            if dialect.room or not reply.thought:
                check_length(ask, reply)
            elif not has_top(reply):
                raise ThinkingCut  # only a whole reply can be told from a truncated one
        if insist and dialect.logprobs and not has_top(reply):
            raise Fault(faults.NO_LOGPROBS)
        return reply

    return transport.request(ask.body(dialect), read, retry=retry)


def _survey(transport: Transport, prompts: tuple[Prompt, ...]) -> Survey:
    dialect = Dialect()
    replies: list[Completion] = []
    while len(replies) < len(prompts):
        try:
            replies.append(ask_probe(transport, prompts[len(replies)], dialect, insist=False))
        except ThinkingCut:
            if dialect.room:
                raise
            dialect, replies = replace(dialect, room=True), []
        except Refusal as refusal:
            if adapted := _without_named_option(dialect, refusal):
                dialect, replies = adapted, []
            elif dialect.logprobs and refusal.status in (400, 422):
                dialect, replies = replace(dialect, logprobs=False), []
            else:
                raise
    if not any(map(has_top, replies)) and not _lists_after_all(transport, prompts[0], dialect):
        return Survey(prompts, replace(dialect, logprobs=False), replies)
    dialect = replace(dialect, logprobs=True)
    asked = zip(prompts, replies, strict=True)
    return Survey(prompts, dialect, [r if has_top(r) else ask_probe(transport, p, dialect) for p, r in asked])


def _lists_after_all(transport: Transport, prompt: Prompt, dialect: Dialect) -> bool:
    """Missing log-probabilities get as many retries as any fault, at one token each, before they count as lacking."""
    if dialect.room:  # a model that thinks first has no use for them
        return False
    body = Ask(prompt, 1, top=_TOP).body(dialect)
    pause(transport.settings.backoff)
    try:
        return any(has_top(transport.request(body, read_completion)) for _ in range(transport.settings.retries))
    except (Refusal, ThinkingCut):
        return False


def _without_named_option(dialect: Dialect, refusal: Refusal) -> Dialect | None:
    if refusal.status == 404:  # it quotes the model's name, which may hold any word
        return None
    if dialect.limit_field == "max_tokens" and refusal.mentions("max_completion_tokens", "max_tokens"):
        return replace(dialect, limit_field="max_completion_tokens")
    if dialect.logprobs and refusal.mentions("logprobs"):
        return replace(dialect, logprobs=False)
    if dialect.temperature and refusal.mentions("temperature"):
        return replace(dialect, temperature=False)
    if dialect.seed and refusal.mentions("seed"):
        return replace(dialect, seed=False)
    return None
