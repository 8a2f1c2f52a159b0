"""Rollouts from a vLLM server. It is sent the adapter at each step, and prompts and replies go as token ids."""

import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from vestige.data.hashing import digest
from vestige.errors import InputError, ModelError
from vestige.models.local.draft import Draft
from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.models.local.text import Span
from vestige.models.local.tree import Tokens
from vestige.models.served import faults
from vestige.models.served.faults import Fault
from vestige.models.served.spec import parse_spec
from vestige.models.served.transport import Transport
from vestige.runs import distributed
from vestige.runs.inventory import ROLLOUTS
from vestige.runs.settings import Settings
from vestige.training.trainable import TrainableModel

_AT_ONCE, _CHECKED_TOKENS = 128, 16
_MOST_APART = 0.25
"""Nats a token. Other kernels and 16-bit weights stay below it."""
_UNFILTERED = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
"""Or the server would take them from the model's generation config, and its samples would not be the policy's."""


class RolloutServer:
    """A vLLM server with the model that stage 2 starts from. It must be able to read the run folder."""

    def __init__(self, spec: str, settings: Settings) -> None:
        if settings.training.lora_rank == 0:
            raise InputError("reinforce.rollouts sends the server an adapter, so training.lora_rank cannot be 0")
        self._transport = Transport(parse_spec(spec), settings.served, Counter())

    @contextmanager
    def serving(self, trainable: TrainableModel, folder: Path, prompt: Tokens) -> Iterator[LocalModel]:
        """The weights as they are now, with the server writing for them. Its reply to `prompt` has to be theirs."""
        name, path = distributed.first(lambda: f"vestige-{secrets.token_hex(8)}"), folder.resolve() / ROLLOUTS
        save = trainable.adapter_saver()
        try:
            distributed.first(partial(self._load, name, save, path))
            self._check(trainable, name, prompt)
            view = trainable.view()
            view.writer, view.splits_work = partial(self._write, name), True
            yield view
        finally:
            if not distributed.rank():
                with suppress(Fault):
                    self._transport.send("/unload_lora_adapter", {"lora_name": name})
                shutil.rmtree(path, ignore_errors=True)

    def _load(self, name: str, save: Callable[[Path], None], path: Path) -> None:
        save(path)
        try:
            self._transport.send("/load_lora_adapter", {"lora_name": name, "lora_path": str(path)})
        except Fault as fault:
            raise ModelError(
                f"{self._transport.address} did not load the adapter: {fault}. Start vLLM with --enable-lora, a"
                f" --max-lora-rank that is high enough and VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, where it can read"
                f" {path.parent}. Then run the same command again."
            ) from None

    def _check(self, trainable: TrainableModel, name: str, prompt: Tokens) -> None:
        tokens, theirs = distributed.first(partial(self._complete, name, prompt, _CHECKED_TOKENS, 1.0, 0, ()))
        with torch.no_grad():
            ours = trainable.answers([Query.of(Span([*prompt, *tokens], len(prompt)))]).token_logprobs.tolist()
        if (apart := fmean(abs(a - b) for a, b in zip(ours, theirs, strict=True))) > _MOST_APART:
            raise ModelError(
                f"{self._transport.address} is not the model in training: they are {apart:.1f} nats a token apart."
                f" Serve {trainable.original.name} (or its base, if it is an adapter), and run the same command again."
            )

    def _write(
        self, name: str, drafts: Mapping[int, Draft], seeds: Sequence[int], temperature: float
    ) -> Iterator[list[int]]:
        def finish(row: int) -> list[int]:
            draft = drafts[row]
            # Only the draft knows when thinking has ended, so a reply may take several requests.
            while True:
                text = [*draft.prompt, *draft.tokens]
                seed, limits = int(digest(seeds[row], text)[:12], 16), draft.limits
                room = limits.answer_tokens + limits.thinking_tokens - len(draft.tokens)
                count = max(1, min(limits.answer_tokens, room))
                tokens, _ = self._complete(name, text, count, temperature, seed, sorted(limits.stops))
                if any(map(draft.add, tokens)):
                    return [row]

        with ThreadPoolExecutor(self._transport.settings.concurrency or _AT_ONCE) as pool:
            yield from pool.map(finish, drafts)

    def _complete(
        self, name: str, prompt: Tokens, count: int, temperature: float, seed: int, stops: Sequence[int]
    ) -> tuple[list[int], list[float]]:
        body = {"model": name, "prompt": list(prompt), "max_tokens": count, "temperature": temperature, "seed": seed}
        body |= {"stop_token_ids": list(stops), "logprobs": 0, "return_tokens_as_token_ids": True, **_UNFILTERED}
        try:
            return self._transport.request(body, _tokens)
        except Fault as fault:
            raise self._transport.error(fault) from None


def _tokens(reply: Any) -> tuple[list[int], list[float]]:
    try:
        found = reply["choices"][0]["logprobs"]
        ids = [int(token.partition("token_id:")[2]) for token in found["tokens"]]
        return [ids[0], *ids[1:]], [float(found["token_logprobs"][at]) for at in range(len(ids))]
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Fault(faults.MALFORMED, "the reply has no token ids") from None
