"""Conversations with a local model, which keep their KV cache from turn to turn."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from vestige.data.hashing import digest
from vestige.models.base import TOO_LONG
from vestige.models.conversations import Call, ChatConfig, Conversations, Turn
from vestige.models.local.decoding import write
from vestige.models.local.draft import Draft
from vestige.models.local.rows import Rows
from vestige.models.local.transcript import Transcript

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel


class LocalConversations(Conversations):
    """A batch of conversations with a local model."""

    def __init__(self, model: "LocalModel", config: ChatConfig, seeds: Sequence[int]) -> None:
        self._model, self._config, self._seeds = model, config, seeds
        self._rows = Rows(model.engine, len(seeds))
        self._calls: dict[int, Sequence[Call]] = {}
        self.transcripts = [Transcript(model.turns, config) for _ in seeds]

    def hear(self, row: int, text: str) -> None:
        self.transcripts[row].hear(text)

    def give(self, row: int, results: Sequence[str]) -> None:
        self.transcripts[row].give(self._calls[row], results)

    def speak(self, rows: Sequence[int]) -> list[Turn]:
        model, config = self._model, self._config
        drafts = {
            row: model.draft(list(tokens), config.sampling.max_tokens, model.turns.stops, config.is_whole)
            for row in rows
            if model.fits(len(tokens := self.transcripts[row].tokens) + config.sampling.max_tokens)
        }
        keys = {
            row: digest(model.fingerprint, "turn tokens", repr(config.sampling), self._seeds[row], draft.prompt)
            for row, draft in drafts.items()
        }
        known = model.cache.get(list(keys.values()))
        for row, key in keys.items():
            for token in known.get(key, ()):
                drafts[row].add(token)
        todo = {row: drafts[row] for row, key in keys.items() if key not in known}
        with model.running():
            for ended in (model.writer or partial(write, self._rows))(todo, self._seeds, config.sampling.temperature):
                model.usage["completion_tokens"] += sum(len(drafts[row].tokens[1:]) for row in ended)
                model.cache.put((keys[row], drafts[row].tokens) for row in ended if not drafts[row].missing)
        model.failures.update(draft.missing for draft in drafts.values() if draft.missing)
        return [self._read(row, drafts[row]) if row in drafts else Turn(missing=TOO_LONG) for row in rows]

    def _read(self, row: int, draft: Draft) -> Turn:
        reply = draft.reply()
        self.transcripts[row].write(draft.tokens)
        is_read = self._config.tools and not reply.missing and draft.before_answer is not None
        said, self._calls[row] = (
            self._model.turns.reading(self._config, draft.prompt, draft.tokens) if is_read else ("", ())
        )
        said = said if self._calls[row] else reply.text
        return Turn(said.strip(), reply.thinking, tuple(self._calls[row]), reply.cut, reply.missing)
