"""A copy of a model under training, beside the unchanged original."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, get_peft_model

from vestige.errors import InputError
from vestige.models.local.engine import Engine, Query
from vestige.models.local.model import LocalModel
from vestige.models.local.text import Span
from vestige.training.examples import Example

_REMEMBERED_NUMBERS = 200_000_000


class Answers(NamedTuple):
    """What a model makes of a batch, with a row for each answer token and none for prompts or padding."""

    distributions: torch.Tensor
    """Log-probabilities over the vocabulary."""
    tokens: torch.Tensor
    lengths: list[int]
    """The rows of each example."""

    @property
    def token_logprobs(self) -> torch.Tensor:
        return self.distributions.gather(1, self.tokens[:, None])[:, 0]

    @property
    def logprobs(self) -> torch.Tensor:
        """log p(answer), one an example."""
        return torch.stack([part.sum() for part in self.token_logprobs.split(self.lengths)])


class Trainee:
    def __init__(self, original: LocalModel, lora_rank: int, seed: int) -> None:
        self._original = original
        network = deepcopy(original.engine.network)
        if hasattr(network, "merge_and_unload"):
            network = network.float().merge_and_unload()
        if lora_rank:
            adapter = LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear")
            adapter.fan_in_fan_out = any(type(module).__name__ == "Conv1D" for module in network.modules())
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                network = get_peft_model(network, adapter)
        else:
            network = network.float().requires_grad_(True)
        # Dropout stays off, so that a step depends on its batch alone and a resumed run repeats exactly.
        self._engine = Engine(network.eval(), original.engine.chunk_tokens)
        self._engine.packs = original.engine.packs
        self._remembered: dict[Example, torch.Tensor] = {}
        self.parameters = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}

    def answers(self, examples: Sequence[Example]) -> Answers:
        queries = self._queries(examples)
        return _answers(self._engine.distributions(queries), queries)

    def reference(self, examples: Sequence[Example]) -> Answers:
        """The original model's answers. They are computed once, as far as memory allows."""
        if sum(rows.numel() for rows in self._remembered.values()) > _REMEMBERED_NUMBERS:
            self._remembered.clear()
        if new := [example for example in dict.fromkeys(examples) if example not in self._remembered]:
            queries = self._queries(new)
            with torch.no_grad(), self._original.running():
                rows = self._original.engine.distributions(queries)
            self._remembered.update(zip(new, rows.split([len(query.reads) for query in queries]), strict=True))
        return _answers(torch.cat([self._remembered[example] for example in examples]), self._queries(examples))

    def save(self, folder: Path) -> None:
        """Write a plain transformers folder, in float32: half precision would round a small update away."""
        network: Any = self._engine.network.cpu().float()
        if hasattr(network, "merge_and_unload"):
            network = network.merge_and_unload()
        network.save_pretrained(folder)
        self._original.text.tokenizer.save_pretrained(folder)

    def _queries(self, examples: Sequence[Example]) -> list[Query]:
        text, limit = self._original.text, self._original.abilities.context_tokens
        pairs = []
        for example in examples:
            context = text.render(example.prompt)
            # After a chat template's line break a reply starts at once; after "Answer:" it needs a space.
            context += " " + example.opening if example.opening and not context[-1].isspace() else example.opening
            pairs.append((context, example.answer.lstrip() if context[-1].isspace() else example.answer))
        queries = []
        for example, span in zip(examples, text.spans(pairs), strict=True):
            end = text.tokenizer.eos_token_id
            tokens = [*span.tokens, end] if example.ends and end is not None else span.tokens
            if limit is not None and len(tokens) > limit:
                raise InputError(f"a fact ending in '{example.answer[:60]}' is longer than the model's {limit} tokens")
            queries.append(Query.of(Span(tokens, span.start)))
        return queries


def _answers(distributions: torch.Tensor, queries: Sequence[Query]) -> Answers:
    tokens = torch.tensor([token for query in queries for _, token in query.reads], device=distributions.device)
    return Answers(distributions, tokens, [len(query.reads) for query in queries])
