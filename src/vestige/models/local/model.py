"""A transformers model behind Vestige's model interface."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np

from vestige.data.hashing import digest
from vestige.data.mentions import has_whole_name
from vestige.errors import ModelError
from vestige.models.base import (
    TOO_LONG,
    Abilities,
    Batches,
    Chat,
    Choice,
    Model,
    Prompt,
    Reply,
    Sampling,
    Score,
    UpToName,
)
from vestige.models.conversations import ChatConfig
from vestige.models.local.checking import Passes, check_passes
from vestige.models.local.conversations import LocalConversations
from vestige.models.local.cpu import replaced, return_freed_memory
from vestige.models.local.decoding import decode
from vestige.models.local.draft import NOT_A_NUMBER, Draft, Limits
from vestige.models.local.engine import Engine, Query
from vestige.models.local.loading import SavedModel, content_hash
from vestige.models.local.memory import Weights, make_room, sharing
from vestige.models.local.networks import has_prompt_adapter
from vestige.models.local.products import by_columns, can_halve
from vestige.models.local.text import Text
from vestige.models.local.transcript import TurnTemplate
from vestige.models.local.tree import Tokens
from vestige.runs import distributed
from vestige.runs.cache import Cache
from vestige.runs.progress import log
from vestige.runs.settings import LocalSettings

_PAIRS_PER_TREE = 8192
_NO_ANSWER = "the model gave no answer after its thinking"


class LocalModel(Model):
    """A transformers model whose weights run in this process."""

    writer: Callable[[Mapping[int, Draft], Sequence[int], float], Iterator[list[int]]] | None = None
    """Writes the turns of conversations in its stead, as `decoding.write` does."""
    _is_rough = False

    def __init__(
        self, name: str, source: SavedModel | tuple[Any, Any], settings: LocalSettings, cache: Cache | None = None
    ) -> None:
        """The source is on disk, or a network with its tokenizer."""
        super().__init__(cache)
        self.name, self.saved = name, source if isinstance(source, SavedModel) else None
        load, tokenizer = (source.load, source.tokenizer) if isinstance(source, SavedModel) else _given(*source)
        self.text, self._reasoning_tokens = Text(tokenizer), settings.reasoning_tokens
        builder = _Builder(name, load, settings, is_own=self.saved is not None)
        self.weights = Weights(builder, stays=self.saved is None)
        network = self.engine.network
        self.fingerprint = content_hash(network, tokenizer)
        if self.engine.halves:
            self.fingerprint = digest(self.fingerprint, "mixed")
        self.abilities = Abilities(
            context_tokens=getattr(network.config.get_text_config(), "max_position_embeddings", None),
            has_weights=True,
            optional_thinking=self.text.has_optional_thinking(),
        )
        self.is_small = network.num_parameters() < 2_000_000_000
        """Models under two billion weights need larger learning rates than the published ones."""
        self.is_quantised = getattr(network, "hf_quantizer", None) is not None
        self.has_prompt_adapter = has_prompt_adapter(network)
        self.saved_dtype = self.saved.dtype if self.saved else network.dtype
        ends = getattr(getattr(network, "generation_config", None), "eos_token_id", None)
        stops = [tokenizer.eos_token_id, self.text.turn_end, *(ends if isinstance(ends, list) else [ends])]
        self._stops = frozenset(token for token in stops if token is not None)
        if builder.passes and builder.passes.obstacle:
            self.notes.append(f"scored in plain batches, which is slow: {builder.passes.obstacle}")
            log.warning("%s is %s", name, self.notes[-1])

    @property
    def engine(self) -> Engine:
        """Use it at once and let it go, since its weights make way for another model's."""
        return self.weights.engine

    def keep_loaded(self) -> Self:
        self.weights.keep()
        return self

    def ceilings(self, pairs: Sequence[tuple[str, str]]) -> list[Score]:
        """All the continuations of a context are read from one row of logits, and none of their tokens is fed."""
        prompted = [(self.prompted(context), ending) for context, ending in pairs]
        return self._cached(Score, prompted, "ceiling", lambda todo: self._score(todo, first_only=True))

    def rough(self) -> "LocalModel | None":
        network = self.engine.network
        if self.engine.halves or self.is_quantised or not can_halve(network.device, network.dtype):
            return None
        twin = self.with_cache(self.cache)
        twin.fingerprint, twin._is_rough = digest(self.fingerprint, "rough"), True
        return twin

    def _score(self, pairs: Sequence[tuple[str, str]], first_only: bool = False) -> Batches[Score]:
        order = sorted(range(len(pairs)), key=pairs.__getitem__)
        for start in range(0, len(order), _PAIRS_PER_TREE):
            part = order[start : start + _PAIRS_PER_TREE]
            queries, cut = {}, set()
            for index, span in zip(part, self.text.spans([pairs[index] for index in part]), strict=True):
                if span.start == len(span.tokens):
                    yield [(index, Score(0.0))]
                elif self.fits(len(span.tokens) - 1):
                    if first_only and len(span.tokens) > span.start + 1:
                        span = span._replace(tokens=span.tokens[: span.start + 1])
                        cut.add(index)
                    queries[index] = Query.of(span)
                else:
                    yield [(index, Score(missing=TOO_LONG))]
            for batch in self._read(queries):
                yield [
                    (index, Score(sum(values), tuple(values), index in cut) if values else Score(missing=NOT_A_NUMBER))
                    for index, values, _ in batch
                ]

    def _choose(self, prompts: Sequence[Chat], words: Sequence[str]) -> Batches[Choice]:
        openers = self.text.first_tokens(words)
        wanted = [token for tokens in openers for token in tokens]
        if not all(openers) or len(set(wanted)) < len(wanted):
            yield [
                (index, Choice(missing="the tokenizer cannot tell the choices apart")) for index in range(len(prompts))
            ]
            return
        texts = dict(enumerate(self._encode(prompts)))
        yield [(index, Choice(missing=TOO_LONG)) for index, tokens in texts.items() if not self.fits(len(tokens))]
        texts = {index: tokens for index, tokens in texts.items() if self.fits(len(tokens))}

        def read(texts: Mapping[int, Tokens]) -> Iterator[list[tuple[int, list[float], int]]]:
            return self._read({at: Query(text, [(len(text) - 1, one) for one in wanted]) for at, text in texts.items()})

        def choice(values: list[float], likeliest: int) -> Choice:
            if not values:
                return Choice(missing=NOT_A_NUMBER)
            of = dict(zip(wanted, values, strict=True))
            sums = tuple(float(np.logaddexp.reduce([of[token] for token in tokens])) for tokens in openers)
            return Choice(sums, other_leads=likeliest not in of)

        # A model that thinks first is read where its answer starts.
        thinks = {index for index, tokens in texts.items() if self.text.open_thinking(tokens)}
        for batch in read({index: tokens for index, tokens in texts.items() if index not in thinks}):
            thinks.update(index for index, _, top in batch if self.text.may_start_thinking(top))
            yield [(index, choice(values, top)) for index, values, top in batch if index not in thinks]
        if self._is_rough:
            yield [(index, Choice(missing="rounding could change its whole train of thought")) for index in thinks]
            return
        drafts = {index: self.draft(texts[index], 1, self._stops) for index in thinks}
        for ended in self._write(drafts, [0] * len(prompts), Sampling(1)):
            thought = {index: tokens for index in ended if (tokens := drafts[index].before_answer)}
            yield [(at, Choice(missing=drafts[at].missing or _NO_ANSWER)) for at in ended if at not in thought]
            for batch in read(thought):
                yield [(index, choice(values, top)) for index, values, top in batch]

    def sample(self, prompts: Sequence[Prompt], sampling: Sampling, count: int) -> list[list[Reply]]:
        """All the draws go in one call, so that each prompt is fed once."""
        draws = [(self.prompted(prompt), sampling.seed + at) for prompt in prompts for at in range(count)]
        replies = self._cached(Reply, draws, sampling, lambda todo: self._draw(todo, sampling))
        return [replies[start : start + count] for start in range(0, len(replies), count)]

    def prefill(self, chat: Chat, opening: str) -> Prompt:
        return self.text.prefill(self.prompted(chat), opening)

    @cached_property
    def turns(self) -> TurnTemplate:
        return TurnTemplate(self.text, self._stops)

    def calls_tools(self) -> bool:
        return self.turns.calls_tools()

    def converse(self, config: ChatConfig, seeds: Sequence[int]) -> LocalConversations:
        return LocalConversations(self, config, seeds)

    def on(self, weights: Weights, fingerprint: str, cache: Cache) -> "LocalModel":
        """The same tokenizer and limits on other weights."""
        twin = self.with_cache(cache)
        twin.weights, twin.fingerprint, twin.usage = weights, fingerprint, Counter()
        return twin

    def extended(self, change: Callable[[Any], Any], *name: object) -> "LocalModel":
        """A model that shares these weights. `change` gets a copy of the modules, and adds to it."""

        def build() -> Engine:
            return self.engine.around(change(sharing(self.engine.network)))

        # The name need not say all that shaped the change, so other runs' answers are no use.
        return self.on(Weights(build, self.weights), digest(self.fingerprint, *name), self.cache.borrowing(()))

    def rewritten(self, change: Callable[[Any], Any], *name: object) -> "LocalModel":
        """Likewise, where `change` gives the weights new data. Those of a large model are freed as it goes."""

        def build() -> Engine:
            engine = self.engine.around(sharing(self.engine.network))
            make_room()
            return engine.around(change(engine.network))

        return self.on(Weights(build), digest(self.fingerprint, *name), self.cache)

    def first_tokens(self, text: str, count: int) -> str:
        return self.text.decode(self.text.encode([text])[0][:count])

    def answering(self, chat: Chat, answer: str, opening: str = "", ends: bool = False) -> tuple[str, str]:
        context, ending = self.text.answering(self.prompted(chat), opening, f" {answer.lstrip()}")
        return context, ending + (
            self.text.raw([self.text.turn_end]) if ends and self.text.turn_end is not None else ""
        )

    def _generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> Batches[Reply]:
        return self._draw([(prompt, sampling.seed) for prompt in prompts], sampling)

    def _draw(self, draws: Sequence[tuple[Prompt, int]], sampling: Sampling) -> Batches[Reply]:
        encoded = self._encode([prompt for prompt, _ in draws])
        is_whole = has_whole_name if isinstance(sampling, UpToName) else None
        drafts = {
            index: self.draft(tokens, sampling.max_tokens, self._stops, is_whole)
            for index, tokens in enumerate(encoded)
            if self.fits(len(tokens) + sampling.max_tokens)
        }
        yield [(index, Reply(missing=TOO_LONG)) for index in range(len(draws)) if index not in drafts]
        for ended in self._write(drafts, [seed for _, seed in draws], sampling):
            yield [(index, drafts[index].reply()) for index in ended]

    def draft(
        self, prompt: Tokens, answer_tokens: int, stops: frozenset[int], is_whole: Callable[[str], bool] | None = None
    ) -> Draft:
        """An empty reply, whose thinking may take what the context has left after the answer."""
        room, context = self._reasoning_tokens, self.abilities.context_tokens
        room = room if context is None else min(room, context - len(prompt) - answer_tokens)
        return Draft(self.text, prompt, Limits(answer_tokens, room, stops, is_whole))

    def _write(self, drafts: Mapping[int, Draft], seeds: Sequence[int], sampling: Sampling) -> Iterator[list[int]]:
        thinks = any(self.text.expects_thinking(draft.prompt) for draft in drafts.values())
        expected = sampling.max_tokens + thinks * self._reasoning_tokens // 4
        with self.running():
            for ended in decode(self.engine, drafts, seeds, sampling.temperature, expected):
                self.usage["completion_tokens"] += sum(len(drafts[index].written) for index in ended)
                yield ended
        return_freed_memory()

    def _read(self, queries: dict[int, Query]) -> Iterator[list[tuple[int, list[float], int]]]:
        """Each query's key, its values (none if one is not finite) and the likeliest token."""
        keys = list(queries)
        with self.running():
            for batch in self.engine.read(list(queries.values())):
                yield [(keys[at], values if math.isfinite(sum(values)) else [], top) for at, values, top in batch]

    def _encode(self, prompts: Sequence[Prompt]) -> list[list[int]]:
        return [tokens or [self.text.blank] for tokens in self.text.encode([self.text.render(p) for p in prompts])]

    def fits(self, length: int) -> bool:
        return self.abilities.context_tokens is None or length <= self.abilities.context_tokens

    @contextmanager
    def running(self) -> Iterator[None]:
        """Turn dropout off for the duration, count tokens, and report a failed pass as the model's failure."""
        engine = self.engine
        try:
            with _evaluating(self.name, engine.network), replaced(engine, "halves", engine.halves or self._is_rough):
                yield
        finally:
            self.usage["prompt_tokens"] = engine.tokens_fed - self.usage["completion_tokens"]


class _Builder:
    """Loads a network into an engine. What the architecture can take is tried only the first time."""

    def __init__(self, name: str, load: Callable[[], Any], settings: LocalSettings, is_own: bool) -> None:
        self._name, self._load, self._settings, self._is_own = name, load, settings, is_own
        self.passes: Passes | None = None

    def __call__(self) -> Engine:
        network = self._load()
        on_cpu = network.device.type == "cpu"
        halves = self._settings.dtype == "mixed" and can_halve(network.device, network.dtype)
        with _evaluating(self._name, network):
            self.passes = self.passes or check_passes(network)
        engine = Engine(network, self._settings.chunk_tokens or (512 if on_cpu else 2048), halves)
        engine.packs, engine.steps, _ = self.passes
        # Saving a network that is stored so takes a second copy of it.
        if self._is_own and on_cpu and not (engine.is_large or distributed.shards_weights()):
            for layer in engine.layers():
                by_columns(layer)
                return_freed_memory()
        return engine


def _given(network: Any, tokenizer: Any) -> tuple[Callable[[], Any], Any]:
    return lambda: network, tokenizer


@contextmanager
def _evaluating(name: str, network: Any) -> Iterator[None]:
    was_training = network.training
    network.eval()
    try:
        yield
    except (RuntimeError, IndexError, MemoryError) as error:
        advice = " Try a smaller local.chunk_tokens." if "memory" in str(error).lower() else ""
        raise ModelError(f"{name} failed while running: {error}{advice}") from error
    finally:
        network.train(was_training)
