"""Forward passes: packed as a prefix tree where the architecture allows it, else in lockstep or as padded batches."""

import inspect
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vestige.models.local.attention import with_blocks
from vestige.models.local.cpu import keep_freed_memory, tuned_for_cpu
from vestige.models.local.fused import fused
from vestige.models.local.gpu import tuned_for_gpu
from vestige.models.local.head import Head
from vestige.models.local.lockstep import Lockstep, Steps, batches
from vestige.models.local.networks import base_of, layers_of, repetition_penalty
from vestige.models.local.prefixes import prefixes_of
from vestige.models.local.text import Span
from vestige.models.local.tree import Nodes, PrefixTree, Tokens

# Past these lengths an architecture masks or rescales by itself, which a tree mask would override.
_WINDOW_SETTINGS = ("sliding_window", "attention_chunk_size", "original_max_position_embeddings")
_CACHE_ARGUMENTS = ("cache", "cache_params")
_LARGE_BYTES = 2 << 30
_KEYS_A_TOKEN = 4
"""How many cached tokens a pass may attend over for each that it has room to feed, besides its stem."""
_PLAIN_BLOCKS = ("llama", "mistral", "qwen2", "qwen3", "gpt2")


class Query(NamedTuple):
    """Feed `tokens`, and read the log-probability of each (position, next token)."""

    tokens: Tokens
    reads: Sequence[tuple[int, int]]

    @classmethod
    def of(cls, span: Span) -> "Query":
        return cls(span.tokens[:-1], [(at - 1, span.tokens[at]) for at in range(span.start, len(span.tokens))])


class Reading(NamedTuple):
    """The log-probabilities that one query asked for."""

    query: int
    logprobs: list[float]
    likeliest: int
    """The likeliest token at the last position read."""


class Engine:
    """Runs forward passes of one network."""

    def __init__(self, network: Any, chunk_tokens: int, halves: bool = False) -> None:
        """With `halves`, a CPU rounds large products to bfloat16."""
        self.network, self.chunk_tokens, self.halves = network, chunk_tokens, halves
        self.size = sum(weight.nbytes for weight in network.parameters())
        self.is_large = self.size > _LARGE_BYTES
        """Whether memory is to be saved at the cost of some speed."""
        self.packs = True
        self.steps: Steps = "none"
        self.tokens_fed = 0
        self._accepted = inspect.signature(base_of(network).forward).parameters
        self._cache_argument = next((name for name in _CACHE_ARGUMENTS if name in self._accepted), "past_key_values")
        self._picks_logits = "logits_to_keep" in self._accepted
        config = network.config.get_text_config()
        self.window = min(filter(None, (getattr(config, name, None) for name in _WINDOW_SETTINGS)), default=None)
        self.least_first_pass = (getattr(config, _WINDOW_SETTINGS[-1], None) or 0) + 1
        """Phi rotates every position otherwise once a pass goes beyond the length that it was first trained on."""
        self.repetition_penalty = repetition_penalty(network)

    def tuned(self) -> AbstractContextManager[None]:
        if self.network.device.type != "cpu":
            return tuned_for_gpu()
        keep_freed_memory(not self.is_large)
        return tuned_for_cpu(self.halves)

    def can_pack(self, length: int) -> bool:
        return self.packs and (self.window is None or length <= self.window)

    @torch.inference_mode()
    def read(self, queries: Sequence[Query]) -> Iterator[list[Reading]]:
        """Answer the queries, a chunk at a time."""
        packed = [index for index, query in enumerate(queries) if self.can_pack(len(query.tokens))]
        plain = [index for index, query in enumerate(queries) if not self.can_pack(len(query.tokens))]
        unpacked = self.read_in_lockstep if self.steps == "any" and self.least_first_pass == 1 else self._read_plain
        for chosen, method in ((packed, self._read_packed), (plain, unpacked)):
            if chosen:
                for batch in method([queries[index] for index in chosen]):
                    yield [reading._replace(query=chosen[reading.query]) for reading in batch]

    def distributions(self, queries: Sequence[Query]) -> torch.Tensor:
        """Log-probabilities over the vocabulary, a row for each read, from one pass that can carry gradients."""
        return self.outputs(queries, None)[0]

    def outputs(self, queries: Sequence[Query], layer: int | None) -> tuple[torch.Tensor, torch.Tensor]:
        """`distributions`, and what one layer put out at the same places. With no layer, that has no columns."""
        caught: list[torch.Tensor] = []
        with ExitStack() as stack:
            if layer is not None:
                stack.enter_context(
                    self.layers()[layer].register_forward_hook(
                        lambda _, __, output: caught.append(output[0] if isinstance(output, tuple) else output)
                    )
                )
            if self.can_pack(max(len(query.tokens) for query in queries)):
                distributions = self._packed(queries)
            else:
                distributions = self.padded(queries).log_softmax(-1)
        states = caught[0][self.places(queries)] if caught else distributions.new_zeros(len(distributions), 0)
        return distributions, states.to(distributions)

    def places(self, queries: Sequence[Query]) -> tuple[list[int], list[int]]:
        """The row and position of each read, in the pass that `outputs` makes."""
        if not self.can_pack(max(len(query.tokens) for query in queries)):
            return _places(queries)
        nodes = _nodes(PrefixTree([query.tokens for query in queries]), queries)
        return [0] * len(nodes), nodes

    def layers(self) -> Sequence[torch.nn.Module]:
        return self._layers

    @cached_property
    def _layers(self) -> Sequence[torch.nn.Module]:
        return layers_of(self.network)

    def around(self, network: Any) -> "Engine":
        """An engine for a changed copy of the network."""
        twin = Engine(network, self.chunk_tokens, self.halves)
        twin.packs, twin.steps = self.packs, self.steps
        return twin

    def _packed(self, queries: Sequence[Query]) -> torch.Tensor:
        tree = PrefixTree([query.tokens for query in queries])
        nodes = np.arange(len(tree))
        rows, order = np.unique(_nodes(tree, queries), return_inverse=True)
        logits = self.step(tree.tokens, tree.depths, tree.sees(nodes, nodes), rows, None)
        return logits.log_softmax(-1)[torch.as_tensor(order, device=logits.device)]

    def step(self, tokens: Nodes, positions: Nodes, sees: NDArray[np.bool_], rows: Nodes, cache: Any) -> torch.Tensor:
        """One packed forward pass. Returns float32 logits for `rows` alone."""
        device, dtype = self.network.device, self.network.dtype
        hidden = torch.as_tensor(~sees, device=device)
        mask = torch.zeros(sees.shape, dtype=dtype, device=device).masked_fill_(hidden, torch.finfo(dtype).min)
        mask = with_blocks(mask[None, None], sees) if device.type == "cpu" else mask[None, None]
        keep = torch.as_tensor(rows, device=device)
        with self.tuned(), self._ending_at(keep, len(tokens)), self._fusing(mask, cache):
            logits: torch.Tensor = self.network(
                input_ids=torch.as_tensor(tokens, device=device)[None],
                position_ids=torch.as_tensor(positions, device=device)[None],
                attention_mask=mask,
                use_cache=cache is not None,
                **({} if cache is None else {self._cache_argument: cache}),
                **({"logits_to_keep": keep} if self._picks_logits else {}),
            ).logits[0]
        self.tokens_fed += len(tokens)
        return (logits if self._picks_logits else logits[keep]).float()

    def extend(
        self, rows: Sequence[Tokens], start: int, columns: Sequence[int], cache: Any
    ) -> tuple[torch.Tensor, Any]:
        """One pass of equally long rows on the architecture's own cache. Gives logits for `columns`, and the cache."""
        tokens = torch.tensor(rows, device=self.network.device)
        keep = torch.tensor(columns or [0], device=tokens.device)
        positions = start + torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
        given = {"position_ids": positions, "logits_to_keep": keep}
        with self.tuned():
            output = self.network(
                input_ids=tokens,
                use_cache=True,
                **{self._cache_argument: cache},
                **{name: value for name, value in given.items() if name in self._accepted},
            )
        self.tokens_fed += tokens.numel()
        return (output.logits if self._picks_logits else output.logits[:, keep]).float(), output[self._cache_argument]

    def _fusing(self, mask: torch.Tensor, cache: Any) -> AbstractContextManager[None]:
        blocks = getattr(mask, "blocks", None)
        if blocks is None or mask.dtype != torch.float32 or not torch.is_inference_mode_enabled():
            return nullcontext()
        return fused(self.layers(), blocks, cache)

    @contextmanager
    def _ending_at(self, rows: torch.Tensor, length: int) -> Iterator[None]:
        """The last feed-forward block's output is used only where logits are read, so it is worked out only there."""
        block = self._last_block
        if block is None or not torch.is_inference_mode_enabled() or len(rows) > length // 2:
            yield
            return
        rows = rows if len(rows) else rows.new_zeros(1)

        def widened(_: Any, __: Any, found: torch.Tensor) -> torch.Tensor:
            return found.new_zeros(1, length, found.shape[-1]).index_copy_(1, rows, found)

        with (
            block.register_forward_pre_hook(lambda _, given: given[0][:, rows]),
            block.register_forward_hook(widened),
        ):
            yield

    @cached_property
    def _last_block(self) -> Any:
        """None unless it is a plain one, which maps each position by itself."""
        if self.network.device.type != "cpu" or self.network.config.model_type not in _PLAIN_BLOCKS:
            return None
        return self.layers()[-1].mlp

    def _passes(self, tree: PrefixTree, reads: Collection[int]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Feeds the nodes for which the prefix cache lacks something, in runs of about equal size.

        Yields the nodes that each pass read, and their logits.
        """
        names, cache, head = tree.names(self.halves), prefixes_of(self), Head(self.network)
        cache.touch(names)
        unread = np.isin(np.arange(len(tree)), list(reads))
        read_before = [node for node in reads if cache.has_output(names[node])]
        unread[read_before] = False
        for start in range(0, len(read_before), self.chunk_tokens):
            nodes = read_before[start : start + self.chunk_tokens]
            yield nodes, self._through(head, cache.outputs([names[node] for node in nodes]))
        if not unread.any():
            return
        due = sum(is_read or not cache.has(name) for name, is_read in zip(names, unread, strict=True))
        size, start = math.ceil(due / math.ceil(due / self.chunk_tokens)), 0
        while start < len(tree):
            stem = np.flatnonzero(tree.ends[:start] > start)
            keys = np.concatenate([stem, np.arange(start, min(len(tree), start + _KEYS_A_TOKEN * size))])
            fed = keys[unread[keys] | [not cache.has(names[key]) for key in keys]]
            # What is left of a stem that made way is fed whole, since its start cannot wait.
            fed, later = np.split(fed, [size + np.count_nonzero(fed < start)])
            keys = keys[keys < later[0]] if len(later) else keys
            if len(fed):
                rows = np.flatnonzero(unread[fed])
                step = partial(self.step, tree.tokens[fed], tree.depths[fed], tree.sees(fed, keys), rows, cache)
                with cache.writing(*([names[node] for node in nodes] for nodes in (fed, keys))):
                    logits, states = head.watch(step)
                if states is not None:
                    cache.keep_outputs([names[node] for node in fed[rows]], states)
                unread[fed] = False
                yield fed[rows].tolist(), logits
                del logits
            start = keys[-1] + 1

    def _through(self, head: Head, states: torch.Tensor) -> torch.Tensor:
        with self.tuned():
            return head.logits(states)

    def _read_packed(self, queries: Sequence[Query]) -> Iterator[list[Reading]]:
        tree = PrefixTree([query.tokens for query in queries])
        wanted: dict[int, set[int]] = defaultdict(set)
        readers: dict[int, list[int]] = defaultdict(list)
        for index, (path, query) in enumerate(zip(tree.paths, queries, strict=True)):
            for at, token in query.reads:
                wanted[path[at]].add(token)
                readers[path[at]].append(index)

        values: dict[tuple[int, int], float] = {}
        tops: dict[int, int] = {}
        lacking = Counter({index: len(query.reads) for index, query in enumerate(queries)})

        def reading(index: int) -> Reading:
            cells = [(tree.paths[index][at], token) for at, token in queries[index].reads]
            return Reading(index, [values[cell] for cell in cells], tops[cells[-1][0]])

        for read, logits in self._passes(tree, wanted):
            cells = [(row, token) for row, node in enumerate(read) for token in wanted[node]]
            at_rows, at_tokens = torch.tensor(cells, dtype=torch.long, device=logits.device).reshape(-1, 2).T
            # In place, as a second tensor of logits would be the largest that a small model needs.
            best, likeliest = logits.max(-1, keepdim=True)
            found = (logits.sub_(best)[at_rows, at_tokens] - logits.exp_().sum(-1).log()[at_rows]).tolist()
            del logits
            values.update(((read[row], token), value) for (row, token), value in zip(cells, found, strict=True))
            tops.update(zip(read, likeliest[:, 0].tolist(), strict=True))
            lacking.subtract(served := Counter(index for node in read for index in readers[node]))
            yield [reading(index) for index in served if not lacking[index]]

    @torch.inference_mode()
    def read_in_lockstep(self, queries: Sequence[Query]) -> Iterator[list[Reading]]:
        for batch in batches({index: query.tokens for index, query in enumerate(queries)}):
            lockstep, likeliest = Lockstep(self), {}
            values: dict[tuple[int, int, int], float] = {}
            while going := [index for index in batch if len(queries[index].tokens) > lockstep.depth]:
                texts = [queries[index].tokens for index in going]
                due = range(lockstep.depth, lockstep.stride(texts, max(map(len, texts))))
                wanted = sorted({at for index in going for at, _ in queries[index].reads if at in due})
                logits, rows = lockstep.advance(texts, due.stop, wanted)
                found = logits.log_softmax(-1).cpu()
                for index, row in zip(going, rows, strict=True):
                    for at, token in (read for read in queries[index].reads if read[0] in due):
                        own = found[row, wanted.index(at)]
                        values[index, at, token] = float(own[token])
                        if at == queries[index].reads[-1][0]:
                            likeliest[index] = int(own.argmax())
            yield [
                Reading(index, [values[index, at, token] for at, token in queries[index].reads], likeliest[index])
                for index in batch
            ]

    def _read_plain(self, queries: Sequence[Query]) -> Iterator[list[Reading]]:
        waiting = sorted(range(len(queries)), key=lambda index: -len(queries[index].tokens))
        while waiting:
            size = max(1, self.chunk_tokens // len(queries[waiting[0]].tokens))
            batch, waiting = waiting[:size], waiting[size:]
            found = self.padded([queries[index] for index in batch]).log_softmax(-1)
            blocks = found.split([len(queries[index].reads) for index in batch])
            yield [
                Reading(
                    index,
                    [float(row[token]) for row, (_, token) in zip(block, queries[index].reads, strict=True)],
                    int(block[-1].argmax()),
                )
                for index, block in zip(batch, blocks, strict=True)
            ]

    def padded(self, queries: Sequence[Query]) -> torch.Tensor:
        """Logits, a row for each read, from one plain batch."""
        # The mask comes from lengths: the padding token may also be a real one.
        device = self.network.device
        lengths = [len(query.tokens) for query in queries]
        tokens = [[*query.tokens, *[0] * (max(lengths) - len(query.tokens))] for query in queries]
        mask = torch.arange(max(lengths), device=device) < torch.tensor(lengths, device=device)[:, None]
        with self.tuned():
            logits: torch.Tensor = self.network(
                input_ids=torch.tensor(tokens, device=device), attention_mask=mask.long(), use_cache=False
            ).logits
        self.tokens_fed += sum(lengths)
        return logits[_places(queries)].float()


def _nodes(tree: PrefixTree, queries: Sequence[Query]) -> list[int]:
    return [path[at] for path, query in zip(tree.paths, queries, strict=True) for at, _ in query.reads]


def _places(queries: Sequence[Query]) -> tuple[list[int], list[int]]:
    """The row and position of each read, in a padded batch. From the end, as an adapter may put tokens first."""
    width = max(len(query.tokens) for query in queries)
    reads = [(row, at - width) for row, query in enumerate(queries) for at, _ in query.reads]
    return [row for row, _ in reads], [at for _, at in reads]
