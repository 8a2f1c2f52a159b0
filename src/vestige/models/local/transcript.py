"""A conversation as an append-only list of token ids. What the model wrote is never tokenised again."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from vestige.errors import ModelError
from vestige.models.base import Chat, Sampling
from vestige.models.calls import split_calls
from vestige.models.conversations import TRIAL_TOOL, Call, ChatConfig, Turn, as_text, read_arguments
from vestige.models.local.text import MARK, Text, empty_thinking
from vestige.models.thinking import TAGS, split_thinking

_THINKING = re.compile("|".join(rf"{re.escape(tag)}\s*" for pair in TAGS.items() for tag in pair))


class TurnTemplate:
    """What a chat template writes around each turn, found by rendering a short conversation with a mark in it."""

    def __init__(self, text: Text, stops: Collection[int]) -> None:
        self._text, tokenizer = text, text.tokenizer
        self._templated = bool(tokenizer.chat_template)
        breaks = [] if self._templated else [row[0] for row in map(self.ids, ("\n", "\n\n")) if len(row) == 1]
        self.stops = frozenset({*stops, *breaks})
        self._stop_words = re.compile("|".join(map(re.escape, tokenizer.convert_ids_to_tokens(sorted(stops)))) or "$^")

    def ids(self, text: str) -> list[int]:
        """As in the middle of a conversation. SentencePiece would put a space before a text that stands alone."""
        before = self._text.tokenizer.eos_token if self._templated else None
        ids = self._text.tokenizer((before or "") + text, add_special_tokens=False, verbose=False)["input_ids"]
        return list(ids[bool(before) :])

    def opening(self, config: ChatConfig, asked: str) -> list[int]:
        return self._text.encode([self._text.render(config.chat(self._plain(asked)), config.tools)])[0]

    def hearing(self, config: ChatConfig, asked: str) -> list[int]:
        """From the end of a reply to the start of the next."""
        chat = replace(config.chat(self._plain(asked), (("Hello", MARK),)), system=None)
        return self.ids(self._text.render(chat).partition(MARK)[2])

    def giving(self, config: ChatConfig, calls: Sequence[Call], results: Sequence[str]) -> list[int]:
        if not config.tools:
            given = as_text(results)
            return self.hearing(config, given) if self._templated else self.ids(f"\n{self._plain(given)}\nAnswer:")
        marked = [Call(call.name or "unknown", {"words": MARK}) for call in calls]
        after = self._rendered(config, marked, list(map(self._plain, results))).rpartition(MARK)[2]
        if (stop := self._stop_words.search(after)) is None:
            raise ModelError("the model's chat template does not end a tool call with a stop token")
        return self.ids(after[stop.start() :])

    def saying(self, config: ChatConfig, turn: Turn) -> list[int]:
        """A reply as the model would write it, with its stop token."""
        before = self._text.render(replace(config, system=None, history=()).chat("Hello"), config.tools)
        no_thoughts = empty_thinking(before)
        if not turn.calls:
            closing = self.hearing(config, "Hello")[:1]
            # With no template a line break ends the turn, so the model could never write what comes after one.
            text = turn.text if self._templated else re.sub(r"\s*\n\s*", " ", turn.text)
            lead = no_thoughts or self._text.answer_lead
            return self.ids(lead + text) + [token for token in closing if token in self.stops]
        whole = self._rendered(config, turn.calls, ["Done"] * len(turn.calls), turn.text)
        # Some templates add to an open turn what they leave out of a closed one, such as empty thinking.
        before, whole = (_THINKING.sub("", text) for text in (before, whole))
        said = whole[next((at for at, (a, b) in enumerate(zip(before, whole, strict=False)) if a != b), len(before)) :]
        stop = self._stop_words.search(said)
        return self.ids(no_thoughts + (said[: stop.end()] if stop else said))

    def reading(self, config: ChatConfig, prompt: Sequence[int], reply: Sequence[int]) -> tuple[str, tuple[Call, ...]]:
        """A reply's words and calls: by the tokenizer's own parser if it has one, and that finds any."""
        tokenizer, offered = self._text.tokenizer, [tool.as_function() for tool in config.tools]
        if getattr(tokenizer, "response_template", None):
            # It raises on a call that is cut off or malformed, which is then read as a call that failed.
            with suppress(Exception):
                message = tokenizer.parse_response(list(reply), prefix=list(prompt), tools=offered)
                if made := [one["function"] for one in message.get("tool_calls") or ()]:
                    raws = [json.dumps(one["arguments"], ensure_ascii=False) for one in made]
                    calls = (Call(one["name"], read_arguments(raw), raw) for one, raw in zip(made, raws, strict=True))
                    return message.get("content") or "", tuple(calls)
        written = self._text.raw([token for token in reply if token not in self.stops])
        words, found = split_calls(split_thinking(written)[1], config.tools)
        return self._text.without_special(words), found

    def calls_tools(self) -> bool:
        """Whether the template shows tools and results, and writes calls in a form that can be read back."""
        call, config = Call(TRIAL_TOOL.name, {"words": "red fox"}), ChatConfig(Sampling(1), tools=(TRIAL_TOOL,))
        try:
            if not self._templated or TRIAL_TOOL.description not in self._text.render(Chat("Hello"), config.tools):
                return False
            _, found = self.reading(config, self.opening(config, "Hello"), self.saying(config, Turn(calls=(call,))))
            is_given = "a den" in self._text.decode(self.giving(config, [call], ["a den"]))
            return is_given and [one[:2] for one in found] == [call[:2]]
        except ModelError:
            return False

    def _rendered(self, config: ChatConfig, calls: Sequence[Call], results: Sequence[str], said: str = "") -> str:
        names = [f"call{at:05}" for at in range(len(calls))]  # Mistral's template wants nine letters or digits.
        made = [
            {"id": name, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for name, call in zip(names, calls, strict=True)
        ]
        messages: list[dict[str, Any]] = [
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": said, "tool_calls": made},
            *(
                {"role": "tool", "tool_call_id": name, "name": call.name, "content": result}
                for name, call, result in zip(names, calls, results, strict=True)
            ),
        ]
        try:
            return self._text.apply_template(messages, config.tools, config.thinking)
        except (TemplateError, TypeError) as error:
            if len(calls) > 1:  # Llama 3's template takes one call a turn.
                return self._rendered(config, calls[:1], ["\n".join(results)], said)
            raise ModelError(f"the model's chat template failed on a tool call: {error}") from error

    def _plain(self, text: str) -> str:
        """A document cannot end a turn, or open one in another's name."""
        return self._text.without_special(text)


class Transcript:
    """One conversation as token ids."""

    def __init__(self, turns: TurnTemplate, config: ChatConfig) -> None:
        self._turns, self._config = turns, config
        self.tokens: list[int] = []
        self.own: list[int] = []
        """The positions of the model's own tokens."""

    def hear(self, asked: str) -> None:
        self._join(
            self._turns.hearing(self._config, asked) if self.tokens else self._turns.opening(self._config, asked)
        )

    def give(self, calls: Sequence[Call], results: Sequence[str]) -> None:
        self._join(self._turns.giving(self._config, calls, results))

    def write(self, tokens: Sequence[int]) -> None:
        self.own += range(len(self.tokens), len(self.tokens) + len(tokens))
        self.tokens += tokens

    def say(self, turn: Turn) -> None:
        """Put words in the model's mouth, for a demonstration."""
        self.write(self._turns.saying(self._config, turn))

    def _join(self, tokens: list[int]) -> None:
        stopped = bool(self.tokens) and {self.tokens[-1], tokens[0]} <= self._turns.stops
        self.tokens += tokens[stopped:]
