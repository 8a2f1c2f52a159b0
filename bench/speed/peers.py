"""Other ways to read next-token log-probabilities, on the same tokens and the same float32 weights.

Each takes prompts and the tokens wanted after them, and gives a row of log-probabilities a prompt.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial

import numpy as np
import torch
from scipy.special import log_softmax
from transformers import AutoTokenizer

from bench.shared import SMALL
from bench.speed.runtimes import CHUNK, MOST_SEQUENCES, TAKE_TREES, Runtime, ctranslate2, network
from vestige.models.local.tree import PrefixTree, shared_length

BATCH = 16


def shared_tokens(prompts: list[list[int]]) -> int:
    return shared_length(min(prompts), max(prompts))


@torch.inference_mode()
def plain(prompts: list[list[int]], wanted: list[int]) -> np.ndarray:
    """One forward pass a prompt."""
    logits = [network()(torch.tensor([one]), use_cache=False, logits_to_keep=1).logits[0, -1] for one in prompts]
    return torch.stack(logits).log_softmax(-1)[:, wanted].numpy()


@torch.inference_mode()
def shared_prefix(prompts: list[list[int]], wanted: list[int]) -> np.ndarray:
    """What all share is fed once. The rest goes in batches of like length, on copies of its cache."""
    shared, found = shared_tokens(prompts), np.zeros((len(prompts), len(wanted)))
    stem = network().model(torch.tensor([prompts[0][:shared]])).past_key_values
    order = sorted(range(len(prompts)), key=lambda at: len(prompts[at]))
    for batch in (order[start : start + BATCH] for start in range(0, len(order), BATCH)):
        rests, past = [torch.tensor(prompts[at][shared:]) for at in batch], deepcopy(stem)
        past.batch_repeat_interleave(len(batch))
        states = network().model(torch.nn.utils.rnn.pad_sequence(rests, batch_first=True), past_key_values=past)
        last = states.last_hidden_state[range(len(batch)), [len(rest) - 1 for rest in rests]]
        found[batch] = network().lm_head(last).log_softmax(-1)[:, wanted].numpy()
    return found


def lm_eval(prompts: list[list[int]], wanted: list[int]) -> np.ndarray:
    """It feeds a prompt once for all its one-token endings."""
    requests = [(None, one, [token]) for one in prompts for token in wanted]
    found = _harness()._loglikelihood_tokens(requests, disable_tqdm=True)
    return np.array([logprob for logprob, _ in found]).reshape(len(prompts), -1)


def as_tree(runtime: Callable[[], Runtime], prompts: list[list[int]], wanted: list[int]) -> np.ndarray:
    parts = (prompts[start : start + MOST_SEQUENCES] for start in range(0, len(prompts), MOST_SEQUENCES))
    return np.concatenate([log_softmax(prefilled(runtime(), part), axis=1)[:, wanted] for part in parts])


def prefilled(runtime: Runtime, prompts: list[list[int]]) -> np.ndarray:
    """The logits after each prompt, from an empty cache."""
    tree, logits = PrefixTree(prompts), {}
    owners, ends = np.zeros((len(tree), len(prompts)), dtype=bool), [path[-1] for path in tree.paths]
    for at, path in enumerate(tree.paths):
        owners[path, at] = True
    runtime.clear()
    for nodes in np.array_split(np.arange(len(tree)), -(-len(tree) // CHUNK)):
        rows = np.flatnonzero(np.isin(nodes, ends)).tolist()
        found = runtime.feed(tree.tokens[nodes], tree.depths[nodes], owners[nodes], rows)
        logits.update(zip(nodes[rows].tolist(), found, strict=True))
    return np.stack([logits[end] for end in ends])


def by_ctranslate2(prompts: list[list[int]], wanted: list[int]) -> np.ndarray:
    found = on_static_prompt(prompts, max_length=1, return_logits_vocab=True)
    return log_softmax(np.stack([np.array(one.logits[0][0]) for one in found]), axis=1)[:, wanted]


def on_static_prompt(prompts: list[list[int]], **options) -> list:
    """It keeps what all share between calls, as no other side does. Unlike lengths would go token by token."""
    shared, pieces, found = shared_tokens(prompts), list(map(tokenizer().convert_ids_to_tokens, prompts)), {}
    options |= {"static_prompt": pieces[0][:shared], "include_prompt_in_result": False}
    for length in set(map(len, prompts)):
        alike = [at for at, one in enumerate(prompts) if len(one) == length]
        results = ctranslate2().generate_batch([pieces[at][shared:] for at in alike], **options)
        found.update(zip(alike, results, strict=True))
    return [found[at] for at in range(len(prompts))]


@cache
def tokenizer():
    return AutoTokenizer.from_pretrained(SMALL, padding_side="left")


@cache
def _harness():
    from lm_eval.models.huggingface import HFLM

    return HFLM(network(), tokenizer=AutoTokenizer.from_pretrained(SMALL), batch_size=4)


CACHING = {name: partial(as_tree, runtime) for name, runtime in TAKE_TREES.items()}
CACHING |= {"CTranslate2": by_ctranslate2, "transformers, shared prefix": shared_prefix}
UNCACHED = {"transformers, plain": plain, "lm-eval": lm_eval}
