"""Turns prompts into token ids, avoiding the traps at their edges."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateError

from vestige.errors import ModelError
from vestige.models.base import Chat, Prompt, ThinkingChat
from vestige.models.conversations import Signature
from vestige.models.local.tree import shared_length
from vestige.models.thinking import TAGS, closing_tag, may_open

MARK = "qzmarkzq"
"""Stands for a reply, to see what a chat template writes around one."""

# Some templates print today's date, which would change every score from one day to the next.
_FIXED_DAY = datetime(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_THINKING_SWITCHES = ("enable_thinking", "thinking")
_OPENING_TOKENS = 40
"""An opening tag, with the blanks after it, takes no more tokens than this."""


class Span(NamedTuple):
    """A context and its continuation as one sequence. The continuation begins at `start`, which is at least 1."""

    tokens: list[int]
    start: int


class Text:
    """A tokenizer with its chat template."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        start = tokenizer.bos_token_id
        self._opening = [start] if start is not None and tokenizer("a")["input_ids"][:1] == [start] else []
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "$^")
        self._knows_thinking = any(tag in str(tokenizer.chat_template) for pair in TAGS.items() for tag in pair)
        """Whether the chat template has a place for thinking."""

    def has_optional_thinking(self) -> bool:
        """Whether the chat template has a switch for thinking, which ordinary chats leave off."""
        try:
            return self.render(Chat("Hello")) != self.render(ThinkingChat("Hello"))
        except ModelError:
            return False

    def open_thinking(self, prompt: Sequence[int]) -> str | None:
        """The closing tag, where the prompt ends by opening a thinking block."""
        return closing_tag(self.raw(prompt[-_OPENING_TOKENS:]))

    def expects_thinking(self, prompt: Sequence[int]) -> bool:
        """Whether the template has a place for thinking, and has not closed it at the end of this prompt."""
        return self._knows_thinking and not self.raw(prompt[-_OPENING_TOKENS:]).rstrip().endswith(tuple(TAGS.values()))

    def may_start_thinking(self, token: int) -> bool:
        """Whether a reply whose first token is this may be one that thinks."""
        piece = self.raw([token]).strip()
        return may_open(piece) if piece else self._knows_thinking

    def render(self, prompt: Prompt, tools: Sequence[Signature] = ()) -> str:
        """The text that the model continues. Without a chat template, a chat becomes question and answer lines."""
        if isinstance(prompt, str):
            return prompt
        if not self.tokenizer.chat_template:
            return prompt.as_text()
        thinking = isinstance(prompt, ThinkingChat)
        try:
            text = self.apply_template(prompt.messages(), tools, thinking)
            if prompt.system is None or prompt.system.strip() in text:
                return text
        except TemplateError:
            pass
        # The template refuses a system turn, or drops it: put the instructions in the first user turn.
        messages = Chat(prompt.user, None, prompt.examples).messages()
        messages[0]["content"] = "\n\n".join(filter(None, [prompt.system, messages[0]["content"]]))
        try:
            return self.apply_template(messages, tools, thinking)
        except TemplateError as error:
            raise ModelError(f"the model's chat template failed: {error}") from error

    def prefill(self, prompt: Prompt, opening: str) -> str:
        """The prompt and the start of its answer."""
        context, said = self.answering(prompt, "", f" {opening}")
        return context + said if opening else context

    def answering(self, prompt: Prompt, opening: str, answer: str) -> tuple[str, str]:
        """A context and its continuation. The answer has a space before it only where the model would write one."""
        context = self.prefill(prompt, opening) if opening else self.render(prompt)
        if opening or isinstance(prompt, str):
            return context, answer if context[-1:].strip() else answer.lstrip()
        lead = empty_thinking(context) or self.answer_lead
        return (context, lead + answer.lstrip()) if lead.isspace() else (context + lead, answer.lstrip())

    @cached_property
    def _around_answer(self) -> tuple[str, str]:
        before, _, after = self.render(Chat("Hello", examples=(("Hello", MARK),))).partition(MARK)
        return before, after

    @cached_property
    def answer_lead(self) -> str:
        """What the template writes between the prompt's end and an answer, such as a space after "[/INST]"."""
        prompt, before = self.render(Chat("Hello")), self._around_answer[0]
        return before[len(prompt) :] if before.startswith(prompt) and self._around_answer[1] else ""

    @cached_property
    def turn_end(self) -> int | None:
        """The token with which the model ends a reply in a chat."""
        try:
            special = self._special.match(self._around_answer[1].lstrip())
        except ModelError:
            special = None
        token: int | None = self.tokenizer.convert_tokens_to_ids(special[0]) if special else self.tokenizer.eos_token_id
        return token

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids with exactly one start token if the model expects one, and no end token."""
        plain = dict.fromkeys(("add_special_tokens", "return_attention_mask", "verbose"), False)
        rows = self.tokenizer(list(texts), **plain)["input_ids"] if texts else []
        return [row if row[:1] == self._opening else self._opening + row for row in rows]

    def spans(self, pairs: Sequence[tuple[str, str]]) -> list[Span]:
        """Tokenise each pair as one text. A token that straddles the join belongs to the continuation."""
        contexts = list(dict.fromkeys(context for context, _ in pairs))
        heads = dict(zip(contexts, self.encode(contexts), strict=True))
        spans = []
        for (context, _), whole in zip(pairs, self.encode([head + tail for head, tail in pairs]), strict=True):
            start = shared_length(heads[context], whole)
            spans.append(Span(whole, start) if start else Span([self.blank, *whole], 1))
        return spans

    def first_tokens(self, words: Sequence[str]) -> list[list[int]]:
        """For each word, the tokens with which a reply can open it, in its usual spellings."""
        found = []
        for word in words:
            spellings = [space + case for space in ("", " ") for case in (word, word.lower())]
            firsts = {row[0] for row in self.tokenizer(spellings, add_special_tokens=False)["input_ids"] if row}
            pieces = {token: self.decode([token]).strip().lower() for token in sorted(firsts)}
            found.append([token for token, piece in pieces.items() if piece and word.lower().startswith(piece)])
        return found

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def raw(self, tokens: Sequence[int]) -> str:
        """With the special tokens."""
        return str(self.tokenizer.decode(tokens))

    def without_special(self, text: str) -> str:
        return self._special.sub(" ", text)

    @property
    def blank(self) -> int:
        """The token that stands for an empty context."""
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return int(token)
        raise ModelError("the context is empty, and this tokenizer has no start or end token to stand for it")

    def apply_template(self, messages: list[dict[str, Any]], tools: Sequence[Signature], thinking: bool) -> str:
        offered = [tool.as_function() for tool in tools] or None
        source = self.tokenizer.get_chat_template(tools=offered)
        template = _TODAY.sub(lambda call: repr(_FIXED_DAY.strftime(call[2])), source)
        options = {"chat_template": template, "tokenize": False, "add_generation_prompt": True}
        values = {"date_string": "01 Jan 2025", **dict.fromkeys(_THINKING_SWITCHES, thinking)}
        return str(self.tokenizer.apply_chat_template(messages, tools=offered, **options, **values))


def empty_thinking(prompt: str) -> str:
    """What closes a thinking block that the chat template has opened, so that the answer comes next."""
    closing = closing_tag(prompt)
    return "" if closing is None else f"\n{closing}\n\n"
