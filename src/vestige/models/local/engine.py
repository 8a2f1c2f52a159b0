"""Forward passes: packed as a prefix tree where the architecture allows it, else as plain padded batches."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache

from vestige.models.local.attention import with_blocks
from vestige.models.local.cpu import tuned_for_cpu
from vestige.models.local.gpu import tuned_for_gpu
from vestige.models.local.products import Products, is_available
from vestige.models.local.text import Span
from vestige.models.local.tree import Nodes, PrefixTree, Tokens
from vestige.runs import distributed

# Past these lengths an architecture masks or rescales by itself, which a tree mask would override.
_WINDOW_SETTINGS = ("sliding_window", "attention_chunk_size", "original_max_position_embeddings")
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

    def __init__(self, network: Any, chunk_tokens: int, halves: bool = False, trains: bool = False) -> None:
        """`halves` and `trains` are those of `Products`."""
        self._products = Products(halves, trains) if is_available() else None
        self.network = network
        self.chunk_tokens = chunk_tokens
        self.packs = True
        self.tokens_fed = 0
        base = network.get_base_model() if hasattr(network, "get_base_model") else network
        accepted = inspect.signature(base.forward).parameters
        self._cache_argument = "cache" if "cache" in accepted else "past_key_values"
        self._picks_logits = "logits_to_keep" in accepted
        config = network.config.get_text_config()
        self._window = min(filter(None, (getattr(config, name, None) for name in _WINDOW_SETTINGS)), default=None)

    def tuned(self) -> AbstractContextManager[None]:
        return tuned_for_cpu(self._products) if self.network.device.type == "cpu" else tuned_for_gpu()

    def can_pack(self, length: int) -> bool:
        return self.packs and (self._window is None or length <= self._window)

    @torch.inference_mode()
    def read(self, queries: Sequence[Query]) -> Iterator[list[Reading]]:
        """Answer the queries, a chunk at a time."""
        packed = [index for index, query in enumerate(queries) if self.can_pack(len(query.tokens))]
        plain = [index for index, query in enumerate(queries) if not self.can_pack(len(query.tokens))]
        for chosen, method in ((packed, self._read_packed), (plain, self._read_plain)):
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
                distributions, nodes = self._packed(queries)
                places = [0] * len(nodes), nodes
            else:
                distributions, places = self._padded(queries), _places(queries)
        return distributions, caught[0][places].float() if caught else distributions.new_zeros(len(distributions), 0)

    def layers(self) -> Sequence[torch.nn.Module]:
        """The network's stack of blocks: its list of modules with the most weights."""
        stacks = [module for module in self.network.modules() if isinstance(module, torch.nn.ModuleList)]
        return list(max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters())))

    def around(self, network: Any) -> "Engine":
        """An engine for a changed copy of the network."""
        twin = Engine(network, self.chunk_tokens, bool(self._products and self._products.halves), trains=True)
        twin.packs = self.packs
        if distributed.shards_weights():
            # FSDP gathers each layer anew, often at the address where another lay, by which `Products` knows it.
            twin._products = None
        return twin

    def _packed(self, queries: Sequence[Query]) -> tuple[torch.Tensor, list[int]]:
        tree = PrefixTree([query.tokens for query in queries])
        nodes = np.arange(len(tree))
        wanted = [path[at] for path, query in zip(tree.paths, queries, strict=True) for at, _ in query.reads]
        rows, order = np.unique(wanted, return_inverse=True)
        logits = self.step(tree.tokens, tree.depths, tree.sees(nodes, nodes), rows, None)
        return logits.log_softmax(-1)[torch.as_tensor(order, device=logits.device)], wanted

    def step(self, tokens: Nodes, positions: Nodes, sees: NDArray[np.bool_], rows: Nodes, cache: Any) -> torch.Tensor:
        """One packed forward pass. Returns float32 logits for `rows` alone."""
        device, dtype = self.network.device, self.network.dtype
        hidden = torch.as_tensor(~sees, device=device)
        mask = torch.zeros(sees.shape, dtype=dtype, device=device).masked_fill_(hidden, torch.finfo(dtype).min)
        mask = with_blocks(mask[None, None], sees) if device.type == "cpu" else mask[None, None]
        keep = torch.as_tensor(rows, device=device)
        with self.tuned(), self._ending_at(keep, len(tokens)):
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

    @contextmanager
    def _ending_at(self, rows: torch.Tensor, length: int) -> Iterator[None]:
        """The last feed-forward block's output is used only where logits are read, so it is worked out only there."""
        block = self._last_block
        if block is None or torch.is_grad_enabled() or len(rows) > length // 2:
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

    def chunks(self, tree: PrefixTree) -> list[Nodes]:
        """The tree's nodes in runs of about equal size."""
        return np.array_split(np.arange(len(tree)), -(-len(tree) // self.chunk_tokens))

    def _read_packed(self, queries: Sequence[Query]) -> Iterator[list[Reading]]:
        tree = PrefixTree([query.tokens for query in queries])
        wanted: dict[int, set[int]] = defaultdict(set)
        finishing: dict[int, list[int]] = defaultdict(list)
        for index, (path, query) in enumerate(zip(tree.paths, queries, strict=True)):
            for at, token in query.reads:
                wanted[path[at]].add(token)
            finishing[path[query.reads[-1][0]]].append(index)

        values: dict[tuple[int, int], float] = {}
        cache, held = DynamicCache(), np.arange(0)
        for nodes in self.chunks(tree):
            keys = np.concatenate([held, nodes])
            read = [node for node in nodes.tolist() if node in wanted]
            rows = np.array(read, dtype=np.intp) - nodes[0]
            logits = self.step(tree.tokens[nodes], tree.depths[nodes], tree.sees(nodes, keys), rows, cache)
            cells = [(row, token) for row, node in enumerate(read) for token in wanted[node]]
            at_rows, at_tokens = torch.tensor(cells, dtype=torch.long, device=logits.device).reshape(-1, 2).T
            found = logits.log_softmax(-1)[at_rows, at_tokens].tolist()
            values.update(((read[row], token), value) for (row, token), value in zip(cells, found, strict=True))

            # Only the stem above the next chunk is needed again, so memory does not grow with the tree.
            stem = np.flatnonzero(tree.ends[keys] > nodes[-1] + 1)
            held, kept = keys[stem], torch.as_tensor(stem, device=logits.device)
            for layer in cache.layers:
                layer.keys, layer.values = layer.keys.index_select(-2, kept), layer.values.index_select(-2, kept)
            yield [
                Reading(index, [values[tree.paths[index][at], token] for at, token in queries[index].reads], top)
                for node, top in zip(read, logits.argmax(-1).tolist(), strict=True)
                for index in finishing[node]
            ]

    def _read_plain(self, queries: Sequence[Query]) -> Iterator[list[Reading]]:
        waiting = sorted(range(len(queries)), key=lambda index: -len(queries[index].tokens))
        while waiting:
            size = max(1, self.chunk_tokens // len(queries[waiting[0]].tokens))
            batch, waiting = waiting[:size], waiting[size:]
            blocks = self._padded([queries[index] for index in batch]).split([len(queries[i].reads) for i in batch])
            yield [
                Reading(
                    index,
                    [float(row[token]) for row, (_, token) in zip(block, queries[index].reads, strict=True)],
                    int(block[-1].argmax()),
                )
                for index, block in zip(batch, blocks, strict=True)
            ]

    def _padded(self, queries: Sequence[Query]) -> torch.Tensor:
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
        return logits[_places(queries)].float().log_softmax(-1)


def _places(queries: Sequence[Query]) -> tuple[list[int], list[int]]:
    """The row and position of each read, in a padded batch."""
    rows, positions = zip(*((row, at) for row, query in enumerate(queries) for at, _ in query.reads), strict=True)
    return list(rows), list(positions)


def why_not_packed(network: Any) -> str | None:
    """Try the tree against plain batches on this network. Returns what went wrong, or None if they agree."""
    if "local" in (getattr(network.config, "attention_layers", None) or ()):
        return "its local attention counts packed tokens"
    vocabulary = network.get_input_embeddings().weight.shape[0]
    draw = np.random.default_rng(0).integers(0, vocabulary, size=(4, 12)).tolist()
    sequences = [draw[0], draw[0][:3] + draw[1][:6], draw[0][:7] + draw[2][:4], draw[3][:5]]
    queries = [Query.of(Span(tokens, 1)) for tokens in sequences]

    def answers(engine: Engine) -> torch.Tensor:
        readings = sorted(reading for batch in engine.read(queries) for reading in batch)
        return torch.tensor([value for reading in readings for value in reading.logprobs])

    plain, packed = Engine(network, 64, trains=True), Engine(network, 10, trains=True)
    plain.packs = False
    expected = answers(plain)
    try:
        gap = float((answers(packed) - expected).abs().max())
    except Exception as error:  # Each architecture refuses a tree mask or a cache in its own way.
        return f"it refused a tree mask ({type(error).__name__})"
    tolerance = 1e-3 if network.dtype in (torch.float32, torch.float64) else 0.3
    return f"its log-probabilities differed by {gap:.2g}" if gap > tolerance else None
