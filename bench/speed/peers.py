"""Other ways to read next-token log-probabilities, on the same tokens and the same float32 weights.

Each takes prompts and the tokens wanted after them, and gives a row of log-probabilities a prompt.
"""

import tempfile
from copy import deepcopy
from functools import cache
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from scipy.special import log_softmax
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.shared import SMALL
from tests.servers.convert import write_gguf
from vestige.models.local.tree import shared_length

BATCH = 16


def shared_tokens(prompts: list[list[int]]) -> int:
    return shared_length(min(prompts), max(prompts))


@cache
def network():
    return AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32).eval()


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


def llama_cpp(prompts: list[list[int]], wanted: list[int]) -> np.ndarray:
    """In sorted order, each prompt going on from what it shares with the one before, as its server does."""
    from llama_cpp import llama_get_logits_ith

    llama, found, last = _llama(), np.zeros((len(prompts), len(wanted))), []
    for at in sorted(range(len(prompts)), key=prompts.__getitem__):
        llama.n_tokens = min(shared_length(last, prompts[at]), len(prompts[at]) - 1)
        llama.eval((last := prompts[at])[llama.n_tokens :])
        found[at] = log_softmax(np.ctypeslib.as_array(llama_get_logits_ith(llama.ctx, -1), (llama.n_vocab(),)))[wanted]
    return found


@cache
def _harness():
    from lm_eval.models.huggingface import HFLM

    return HFLM(network(), tokenizer=AutoTokenizer.from_pretrained(SMALL), batch_size=4)


@cache
def _llama():
    from llama_cpp import GGML_TYPE_F32, Llama

    with tempfile.TemporaryDirectory() as folder:
        write_gguf(Path(snapshot_download(SMALL, local_files_only=True)), path := Path(folder) / "model.gguf")
        threads = dict.fromkeys(("n_threads", "n_threads_batch"), torch.get_num_threads())
        return Llama(
            str(path), n_ctx=512, use_mmap=False, type_k=GGML_TYPE_F32, type_v=GGML_TYPE_F32, verbose=False, **threads
        )


CACHING = {"transformers, shared prefix": shared_prefix, "llama.cpp": llama_cpp}
UNCACHED = {"transformers, plain": plain, "lm-eval": lm_eval}
