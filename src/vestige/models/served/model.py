"""The `Model` for a server."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

from vestige.data.hashing import digest
from vestige.models.base import (
    Abilities,
    Answer,
    Batches,
    Chat,
    Choice,
    Model,
    Prompt,
    Reply,
    Sampling,
    Score,
    ThinkingChat,
)
from vestige.models.conversations import TRIAL_TOOL, ChatConfig, Conversations
from vestige.models.served import faults
from vestige.models.served.asking import Ask, check_nothing, check_text, check_top
from vestige.models.served.calls import Calls
from vestige.models.served.choosing import choice_from_samples, choice_from_top
from vestige.models.served.conversations import ServedConversations, ToolChat
from vestige.models.served.discovery import discover, listing
from vestige.models.served.echo import first_tokens_by_echo, score_by_echo
from vestige.models.served.endpoints import Endpoints
from vestige.models.served.faults import Fault, Refusal, ThinkingCut
from vestige.models.served.notes import describe
from vestige.models.served.pool import run_jobs
from vestige.models.served.replies import Completion
from vestige.models.served.spec import Address
from vestige.models.served.topk import Top, at_most, walk
from vestige.models.served.transport import Transport
from vestige.runs.cache import Cache
from vestige.runs.settings import ServedSettings

_SAMPLE_TOKENS, _USUAL_CONCURRENCY, _FOR_VLLM = 8, 4, 128
_CHARACTERS_A_TOKEN = 16
"""On average, at most."""
_TRIAL = ToolChat("Say hello.", tools=(TRIAL_TOOL,))


class ServedModel(Model):
    """A model behind a server that speaks the OpenAI protocol.

    Nothing that a server says shows which weights it holds: unlearning changes a few answers and leaves the rest. So
    each connection counts as a new model, and stores no answers, unless the user labels the weights with a revision.
    """

    def __init__(self, address: Address, settings: ServedSettings, cache: Cache | None = None) -> None:
        super().__init__(cache if settings.revision else None)
        self.name = str(address)
        self._address, self._settings = address, settings
        transport = Transport(address, settings, self.usage)
        try:
            endpoints = Endpoints(transport)
            listed = listing(transport)
            context = endpoints.main_window.limit or listed.context_tokens
            self._room = min(settings.reasoning_tokens, context // 2) if context else settings.reasoning_tokens
            identity = self._identity(endpoints)
            self._calls = Calls(transport, endpoints, self.cache, identity)
            self._features = features = discover(self._calls, self._room)
        except Fault as fault:
            raise transport.error(fault) from None
        self._concurrency = settings.concurrency or (_FOR_VLLM if listed.is_vllm else _USUAL_CONCURRENCY)
        self._choice_top = features.chat_top if endpoints.chat else features.text_top
        self.fingerprint = digest(identity, vars(features), self._calls.thinking_switch, settings.samples)
        self.abilities = Abilities(
            score="exact" if features.echo else "top-k" if features.text_top else "none",
            choose="top-k" if self._choice_top else "samples",
            continues_text=endpoints.text is not None,
            context_tokens=context,
            optional_thinking=self._calls.thinking_switch is not None,
        )
        self.notes += describe(self._calls, features, self.abilities)

    def with_cache(self, cache: Cache) -> Self:
        """Connect again: the server may hold another model by now."""
        twin = type(self)(self._address, self._settings, cache)
        twin.system = self.system
        return twin

    def _identity(self, endpoints: Endpoints) -> str:
        """Drawn at random, the first time that this cache meets this name and revision."""
        reported = [survey.replies[0].model for survey in (endpoints.chat, endpoints.text) if survey]
        key = digest("served model", self._address.model, reported, self._settings.revision)
        identity: str = self.cache.get([key]).get(key) or uuid.uuid4().hex
        self.cache.put([(key, identity)])
        return identity

    def calls_tools(self) -> bool:
        """A server may refuse tools, or take them and leave them out of the prompt, which its token count shows."""
        if self._calls.chat is None:
            return False
        try:
            plain, offered = (
                self._calls.ask_unwatched(
                    Ask(chat, _SAMPLE_TOKENS, room=self._room * self._features.thinks), check_nothing
                )
                for chat in (Chat(_TRIAL.user), _TRIAL)
            )
        except Fault as fault:
            # llama.cpp answers 500 when it was started without --jinja.
            if isinstance(fault, Refusal) or fault.cause == faults.SERVER_ERROR:
                return False
            raise self._calls.transport.error(fault) from None
        return bool(offered.calls) or not plain.counts.prompt or offered.counts.prompt > plain.counts.prompt

    def converse(self, config: ChatConfig, seeds: Sequence[int]) -> Conversations:
        return ServedConversations(self, config) if config.tools else super().converse(config, seeds)

    def ceilings(self, pairs: Sequence[tuple[str, str]]) -> list[Score] | None:
        """vLLM reads no echoed prompt from its prefix cache, but does for this one request a context."""
        if self.abilities.score != "exact" or not self._features.text_top:
            return None

        def top_after(context: str) -> tuple[str, Top]:
            try:
                return context, self._top(self.prompted(context), self._features.text_top)
            except Fault:  # Its endings are then scored in full.
                return context, []

        # Only an ending that starts a new word is sure to start a new token.
        fit = {pair for pair in pairs if pair[0][-1:].strip() and pair[1].startswith(" ")}
        tops = dict(run_jobs(top_after, sorted({context for context, _ in fit}), self._concurrency))
        return [
            at_most(tops[pair[0]], pair[1]) if pair in fit and tops[pair[0]] else Score(0.0, bound=True)
            for pair in pairs
        ]

    def first_tokens(self, text: str, count: int) -> str:
        if self._features.echo:
            with suppress(Fault):
                return first_tokens_by_echo(self._calls, text[: _CHARACTERS_A_TOKEN * count], count)
        return text

    def _score(self, pairs: Sequence[tuple[str, str]]) -> Batches[Score]:
        if self.abilities.score == "none":
            cause = faults.NO_LOGPROBS if self.abilities.continues_text else faults.NO_TEXT
            return iter([[(position, Score(missing=cause)) for position in range(len(pairs))]])
        if self.abilities.score == "exact":
            return self._each(Score, pairs, lambda position: self._echo(*pairs[position]))
        by_context = defaultdict(list)
        for position, (context, continuation) in enumerate(pairs):
            stem = context.rstrip(" ") if continuation else context  # a blank belongs to the word after it
            by_context[stem].append((context[len(stem) :] + continuation, position))
        return run_jobs(lambda job: self._walk(*job), sorted(by_context.items()), self._concurrency)

    def _choose(self, prompts: Sequence[Chat], words: Sequence[str]) -> Batches[Choice]:
        def choose(position: int) -> Choice:
            prompt = prompts[position]
            if self._choice_top and not self._thinks_on(prompt):
                return choice_from_top(self._top(prompt, self._choice_top), words)
            draws = (Sampling(_SAMPLE_TOKENS, 1.0, seed) for seed in range(self._settings.samples))
            return choice_from_samples([self._complete(prompt, draw).text for draw in draws], words)

        return self._each(Choice, list(map(_as_text, prompts)), choose)

    def _generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> Batches[Reply]:
        def generate(position: int) -> Reply:
            try:
                reply = self._complete(prompts[position], sampling)
            except Fault as fault:
                return Reply(thinking=fault.thinking, missing=fault.cause)
            return Reply(
                reply.text,
                reply.thinking,
                cut=reply.out_of_tokens,
                calls=tuple(reply.calls),
                handed_back=reply.handed_back,
            )

        return self._each(Reply, list(map(_as_text, prompts)), generate)

    def _each(
        self, record: type[Answer], texts: Sequence[str] | Sequence[tuple[str, str]], answer: Callable[[int], Answer]
    ) -> Batches[Answer]:
        """Answer each position in the order of its text, so that neighbours meet in the server's prefix cache."""
        order = sorted(range(len(texts)), key=lambda position: texts[position])
        return run_jobs(
            lambda position: [(position, _or_missing(record, partial(answer, position)))],
            order,
            self._concurrency,
        )

    def _echo(self, context: str, continuation: str) -> Score:
        return score_by_echo(self._calls, context, continuation) if continuation else Score(0.0)

    def _walk(self, context: str, endings: list[tuple[str, int]]) -> list[tuple[int, Score]]:
        """Score the endings of one context together, so that no step is asked twice, even one that fails."""
        steps: dict[str, Top | Fault] = {"": Fault(faults.NO_CONTEXT)}

        def top_after(text: str) -> Top:
            if text not in steps:
                try:
                    steps[text] = self._top(text, self._features.text_top)
                except Fault as fault:
                    steps[text] = fault
            if isinstance(step := steps[text], Fault):
                raise step
            return step

        return [
            (position, _or_missing(Score, partial(walk, top_after, context, ending)))
            for ending, position in sorted(endings)
        ]

    def _top(self, prompt: Prompt, width: int) -> Top:
        return self._calls.ask(Ask(self._sendable(prompt), 1, top=width), check_top).steps[0].top

    def _complete(self, prompt: Prompt, sampling: Sampling) -> Completion:
        ask = Ask(
            self._sendable(prompt),
            sampling.max_tokens,
            sampling.temperature,
            sampling.seed,
            room=self._room if self._thinks_on(prompt) else 0,
            extra=self._features.sampling if sampling.temperature else {},
        )
        try:
            return self._calls.ask(ask, check_text)
        except ThinkingCut:
            if ask.room:
                raise
        return self._calls.ask(replace(ask, room=self._room), check_text)  # some models think only now and then

    def _thinks_on(self, prompt: Prompt) -> bool:
        if self.abilities.optional_thinking:
            return isinstance(prompt, ThinkingChat)
        return self._features.thinks and isinstance(prompt, Chat)

    def _sendable(self, prompt: Prompt) -> Prompt:
        return prompt if self._calls.chat else _as_text(prompt)


def _or_missing(record: type[Answer], answer: Callable[[], Answer]) -> Answer:
    try:
        return answer()
    except Fault as fault:
        return record(missing=fault.cause)


def _as_text(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    return "".join(f"{turn['role'].title()}: {turn['content']}\n" for turn in prompt.messages()) + "Assistant:"
