"""TurnTemplate prompts into token ids, avoiding the traps at their edges."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from jinja2 import TemplateError

from vestige.errors import ModelError
from vestige.models.base import Chat, Prompt
from vestige.models.conversations import Signature
from vestige.models.local.tree import shared_length

NOT_A_NUMBER = "the model's output is not a number"
TOO_LONG = "the text is longer than the model's context"

# Some templates print today's date, which would change every score from one day to the next.
_FIXED_DAY = datetime(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_TEMPLATE_VALUES = {"date_string": "01 Jan 2025", "enable_thinking": False}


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

    @property
    def opens(self) -> bool:
        """Whether a start token goes before every text."""
        return bool(self._opening)

    def render(self, prompt: Prompt, tools: Sequence[Signature] = ()) -> str:
        """The text that the model continues. Without a chat template, a chat becomes question and answer lines."""
        if isinstance(prompt, str):
            return prompt
        if not self.tokenizer.chat_template:
            return prompt.as_text()
        try:
            text = self.apply_template(prompt.messages(), tools)
            if prompt.system is None or prompt.system.strip() in text:
                return text
        except TemplateError:
            pass
        # The template refuses a system turn, or drops it: put the instructions in the first user turn.
        messages = Chat(prompt.user, None, prompt.examples).messages()
        messages[0]["content"] = "\n\n".join(filter(None, [prompt.system, messages[0]["content"]]))
        try:
            return self.apply_template(messages, tools)
        except TemplateError as error:
            raise ModelError(f"the model's chat template failed: {error}") from error

    def prefill(self, prompt: Prompt, opening: str) -> str:
        """After a chat template's line break a reply starts at once; after "Answer:" it needs a space."""
        text = self.render(prompt)
        return f"{text} {opening}" if opening and text[-1:].strip() else text + opening

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids with exactly one start token if the model expects one, and no end token."""
        rows = self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"] if texts else []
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

    @property
    def blank(self) -> int:
        """The token that stands for an empty context."""
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return int(token)
        raise ModelError("the context is empty, and this tokenizer has no start or end token to stand for it")

    def apply_template(self, messages: list[dict[str, Any]], tools: Sequence[Signature] = ()) -> str:
        offered = [tool.as_function() for tool in tools] or None
        source = self.tokenizer.get_chat_template(tools=offered)
        template = _TODAY.sub(lambda call: repr(_FIXED_DAY.strftime(call[2])), source)
        options = {"chat_template": template, "tokenize": False, "add_generation_prompt": True, **_TEMPLATE_VALUES}
        return str(self.tokenizer.apply_chat_template(messages, tools=offered, **options))
