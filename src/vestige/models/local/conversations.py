"""Conversations with a local model, which keep their KV cache from turn to turn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vestige.data.hashing import digest
from vestige.models.calls import split_calls
from vestige.models.conversations import Call, ChatConfig, Conversations, Turn
from vestige.models.local.decoding import write
from vestige.models.local.rows import Rows
from vestige.models.local.text import NOT_A_NUMBER, TOO_LONG
from vestige.models.local.transcript import Transcript
from vestige.models.local.tree import Tokens
from vestige.models.thinking import split_thinking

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
        model, sampling = self._model, self._config.sampling
        texts = {row: self.transcripts[row].tokens for row in rows}
        turns = {row: Turn(missing=TOO_LONG) for row in rows if not model.fits(len(texts[row]) + sampling.max_tokens)}
        keys = {
            row: digest(model.fingerprint, "turn", repr(sampling), self._seeds[row], text)
            for row, text in texts.items()
            if row not in turns
        }
        known = model.cache.get(list(keys.values()))
        todo = {row: texts[row] for row, key in keys.items() if key not in known}
        with model.running():
            for batch in write(self._rows, todo, self._seeds, sampling, self._ended):
                new = {keys[row]: (tokens, cut) for row, tokens, cut in batch if tokens is not None}
                model.usage["completion_tokens"] += sum(len(tokens) - 1 for tokens, _ in new.values())
                model.cache.put(new.items())
                known |= new
        for row, key in keys.items():
            if key in known:
                turns[row] = self._read(row, *known[key])
            else:
                turns[row] = Turn(missing=NOT_A_NUMBER)
                model.failures[NOT_A_NUMBER] += 1
        return [turns[row] for row in rows]

    def _read(self, row: int, tokens: list[int], cut: bool) -> Turn:
        self.transcripts[row].write(tokens)
        thinking, said = split_thinking(self._model.text.decode(tokens[:-1] if self._stops(tokens) else tokens))
        said, self._calls[row] = split_calls(said) if self._config.tools else (said, ())
        return Turn(said.strip(), thinking, tuple(self._calls[row]), cut)

    def _stops(self, tokens: Tokens) -> bool:
        return tokens[-1] in self._model.turns.stops

    def _ended(self, tokens: Tokens) -> bool:
        is_whole = self._config.is_whole
        return self._stops(tokens) or (is_whole is not None and is_whole(self._model.text.decode(tokens)))
