"""A model under training, beside the unchanged original. With LoRA the two share their weights."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from vestige.errors import InputError
from vestige.models.base import Chat
from vestige.models.local.adapters import merged
from vestige.models.local.engine import Engine, Query
from vestige.models.local.memory import Weights, make_room, sharing
from vestige.models.local.model import LocalModel
from vestige.models.local.prefixes import forget_prefixes
from vestige.models.local.text import Span
from vestige.runs import distributed
from vestige.runs.cache import Cache
from vestige.runs.settings import Settings
from vestige.training import parallel
from vestige.training.activations import Activations
from vestige.training.aiming import aimed, aimed_layers
from vestige.training.answers import Answers
from vestige.training.examples import Aim, Example
from vestige.training.flags import Flagged, flag_rows, shallow_blocks
from vestige.training.lora import is_plain_lora, save_adapter, with_lora
from vestige.training.places import find_places
from vestige.training.saving import save

_REMEMBERED_NUMBERS = 200_000_000
_KEPT_STATES, _KEPT_BESIDE_LARGE = 20_000_000, 7_000_000
"""Tokens x width x layers that a CPU keeps until the backward pass, at about 200 bytes each. It recomputes the rest."""
_READER = ".lora_A."
_A_ROUND = 2 / 3
"""The share of an aimed adapter's empty rows that one round may fill."""

_Fed = tuple[tuple[int, ...], int]
"""The tokens that are fed, and how many outputs are read. Examples that differ only in their last token share it."""


class TrainableModel:
    """A copy of a model that takes gradient steps, with the original beside it as the reference."""

    def __init__(
        self, original: LocalModel, lora_rank: int, settings: Settings, is_aimed: bool = False, is_flagged: bool = False
    ) -> None:
        if original.is_quantised and (not lora_rank or distributed.shards_weights()):
            raise InputError(f"{original.name} is quantised, so only a LoRA adapter can be trained on it, without FSDP")
        self.original, self._rank, self._seed = original, lora_rank, settings.seed
        self._aimed = aimed_layers(original.engine.network) if is_aimed else []
        self._activations = Activations(original, self._aimed)
        # Dropout stays off, so that a step depends on its batch alone and a resumed run repeats exactly.
        network = self._copy().eval()
        self._engine = original.engine.around(network)
        self._device = network.device.type
        chosen, on_gpu = settings.training, self._device == "cuda"
        self._halves = chosen.precision == "bfloat16" or (
            chosen.precision == "auto" and on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        )
        self._recompute(chosen.gradient_checkpointing)
        names = [name for name, weight in network.named_parameters() if weight.requires_grad]
        layers = {_layer_of(name): name for name in names}
        self._readers = {layer: layers[layer] for layer in self._aimed}
        for name in self._readers.values():
            network.get_parameter(name).requires_grad_(False).zero_()
        # What lies below the flags is left alone, which saves its share of the backward pass and of the memory.
        for block in self._engine.layers()[: shallow_blocks(original)] if is_flagged and lora_rank else ():
            block.requires_grad_(False)
        if distributed.shards_weights():
            parallel.shard(network.get_base_model() if lora_rank else network, self._engine.layers())
        self._remembered: dict[tuple[_Fed, int | None], Answers] = {}
        self._groups: dict[_Fed, dict[_Fed, Example]] = {}
        self._remembers = True
        self._queries: dict[Example, Query] = {}
        self.carried: Mapping[str, float] = {}
        """The plain numbers among the last step's parts."""
        self.parameters = {name: network.get_parameter(name) for name in names}
        """What is trained, and the fixed parts of an adapter, which checkpoints have to hold too."""

    def _recompute(self, chosen: bool | None) -> None:
        """Left to choose, a GPU recomputes for a large model, and a CPU as much of a pass as does not fit."""
        if chosen is None and self._device == "cuda":
            chosen = not self.original.is_small
        if chosen is False:
            return
        layers = self._engine.layers()
        kept = _KEPT_BESIDE_LARGE if self._engine.is_large else _KEPT_STATES
        for count, layer in enumerate(reversed(layers), 1):
            layer.forward = partial(recomputed, layer.forward, 0 if chosen else kept // count)

    def aim(self, aim: Aim) -> None:
        """Fills some of the rows of A that are still empty, and leaves the others to later rounds."""
        weights = self.weights()
        empty = {layer: (~weights[name].any(1)).nonzero()[:, 0] for layer, name in self._readers.items()}
        room = math.ceil(_A_ROUND * min(map(len, empty.values()), default=0))

        @torch.no_grad()
        def find() -> dict[str, torch.Tensor]:
            return aimed(self._activations, find_places(self.original, aim, self.queries), room)

        for layer, rows in distributed.first(find).items() if room else ():
            reader = weights[self._readers[layer]]
            reader[empty[layer][: len(rows)]] = rows.to(reader)
        self.load(weights)

    def flag(self, flagged: Flagged) -> None:
        """Starts the first rows of A as flags. They are trained like the others."""
        weights = self.weights()
        readers = {_layer_of(name): weight for name, weight in weights.items() if _READER in name}
        for layer, rows in distributed.first(partial(flag_rows, self.original, flagged)).items():
            readers[layer][: len(rows)] = rows
        self.load(weights)

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """Around a forward and a backward pass: a recomputed layer must run just as it first did."""
        forget_prefixes()
        with self._engine.tuned():
            yield

    def answers(self, examples: Sequence[Example | Query], layer: int | None = None) -> Answers:
        with torch.autocast(self._device, torch.bfloat16) if self._halves else nullcontext():
            return self._run(self._engine, examples, layer)

    def unchanged(self, examples: Sequence[Example | Query], layer: int | None = None) -> Answers:
        """The original model's answers, computed anew."""
        with torch.no_grad(), self.original.running():
            return self._run(self.original.engine, examples, layer)

    def group_references(self, batches: Iterable[Sequence[Example]]) -> None:
        """Fix which examples go through the original model together.

        A pass's last digits depend on what shares it, so a resumed run has to form the same groups as the first.
        """
        self._remembered.clear()
        self._groups.clear()
        for batch in batches:
            keyed = zip(map(_fed, self.queries(batch)), batch, strict=True)
            new = {key: example for key, example in keyed if key not in self._groups}
            self._groups |= dict.fromkeys(new, new)
        rows = sum(reads for _, reads in self._groups)
        self._remembers = rows * len(self.original.text.tokenizer) <= _REMEMBERED_NUMBERS

    def reference(self, examples: Sequence[Example], layer: int | None = None) -> Answers:
        """The original model's answers. They are computed once, where memory allows."""
        if not self._remembers:
            return self.unchanged(examples, layer)
        if sum(known.distributions.numel() for known in self._remembered.values()) > _REMEMBERED_NUMBERS:
            self._remembered.clear()
        queries = self.queries(examples)
        keys = list(map(_fed, queries))
        for key, wanted in zip(keys, examples, strict=True):
            if (key, layer) not in self._remembered:
                group = self._groups.get(key, {key: wanted})
                found = self.unchanged(list(group.values()), layer)
                self._remembered.update(((one, layer), found.part(at, at + 1)) for at, one in enumerate(group))
        distributions, _, _, states = zip(*(self._remembered[key, layer] for key in keys), strict=True)
        return _answers(queries, torch.cat(distributions), torch.cat(states))

    def view(self) -> LocalModel:
        """The weights as they are now, to be probed. Its answers are cached apart, and go stale with the next step."""
        forget_prefixes()
        view = self.original.on(Weights.of(self._engine), "in training", Cache())
        # With sharded weights, every process has to take part in every pass.
        view.splits_work = not distributed.shards_weights()
        return view

    def weights(self) -> dict[str, torch.Tensor]:
        """A copy of all that is trained."""
        return {name: parallel.whole(weight) for name, weight in self.parameters.items()}

    @torch.no_grad()
    def load(self, weights: Mapping[str, torch.Tensor]) -> None:
        for name, weight in self.parameters.items():
            weight.copy_(parallel.laid_out(weights[name], weight))

    def saver(self) -> Callable[[Path], None]:
        """Every process asks for it, and one calls it. No more steps can be taken afterwards."""
        network, original = self._gathered(), self.original
        # The base of an adapter that was passed from Python may not be on disk.
        as_adapter = original.is_quantised or bool(
            self._rank and original.saved and is_plain_lora(original.engine.network)
        )
        make_room()
        return partial(save, network, original, as_adapter)

    def adapter_saver(self) -> Callable[[Path], None]:
        """Likewise for the adapter alone. Training can go on."""
        return partial(save_adapter, self._gathered())

    def _gathered(self) -> Any:
        if not distributed.shards_weights():
            return self._engine.network
        weights, network = self.weights(), self._copy()
        network.load_state_dict(weights, strict=False)
        return network

    def queries(self, examples: Sequence[Example]) -> list[Query]:
        new = [example for example in dict.fromkeys(examples) if example not in self._queries]
        self._queries.update(zip(new, self._tokenised(new), strict=True))
        return [self._queries[example] for example in examples]

    def _tokenised(self, examples: Sequence[Example]) -> list[Query]:
        text, limit = self.original.text, self.original.abilities.context_tokens
        pairs = [text.answering(self.original.prompted(one.prompt), one.opening, one.answer) for one in examples]
        queries = []
        for example, span in zip(examples, text.spans(pairs), strict=True):
            end = text.turn_end if isinstance(example.prompt, Chat) else text.tokenizer.eos_token_id
            tokens = [*span.tokens, end] if example.ends and end is not None else span.tokens
            if limit is not None and len(tokens) > limit:
                raise InputError(f"a text ending in '{example.answer[-60:]}' is longer than the model's {limit} tokens")
            queries.append(Query.of(Span(tokens, span.start)))
        return queries

    def _run(self, engine: Engine, examples: Sequence[Example | Query], layer: int | None) -> Answers:
        made = iter(self.queries([one for one in examples if isinstance(one, Example)]))
        queries = [one if isinstance(one, Query) else next(made) for one in examples]
        mine = distributed.share(queries)
        # A process with no share still runs a pass, to keep in step, and gives none of its rows.
        outputs = (rows if mine else rows[:0] for rows in engine.outputs(mine or queries[:1], layer))
        return _answers(queries, *map(parallel.joined, outputs))

    def _copy(self) -> Any:
        network = sharing(self.original.engine.network)
        if self._rank:
            # FSDP needs the weights of a layer to be of one type, and the adapter's are float32.
            network = network.float() if distributed.shards_weights() else network
            return with_lora(network, self._rank, self._seed, self._aimed)
        network = merged(network, torch.Tensor.float)
        for weight in network.parameters():
            weight.data = weight.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        return network.requires_grad_(True)


def _layer_of(weight: str) -> str:
    return weight.removeprefix("base_model.model.").partition(_READER)[0]


def _fed(query: Query) -> _Fed:
    return tuple(query.tokens), len(query.reads)


def _answers(queries: Sequence[Query], distributions: torch.Tensor, states: torch.Tensor) -> Answers:
    tokens = torch.tensor([token for query in queries for _, token in query.reads], device=distributions.device)
    return Answers(distributions, tokens, [len(query.reads) for query in queries], states)


def recomputed(forward: Any, above: int, *arguments: Any, **options: Any) -> Any:
    """Gradient checkpointing, for an input of more than `above` numbers.

    That of transformers works only in training mode, which would turn dropout on.
    """
    if not torch.is_grad_enabled() or (arguments and arguments[0].numel() <= above):
        return forward(*arguments, **options)
    return checkpoint(partial(forward, **options), *arguments, use_reentrant=False)
