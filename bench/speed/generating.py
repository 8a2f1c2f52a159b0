"""Greedy replies to many questions under one system prompt, as an audit asks them."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import fmean, median

import numpy as np
import torch

import vestige
from bench.shared import SMALL
from bench.speed import peers
from bench.speed.runtimes import TAKE_TREES, Runtime
from bench.speed.scoring import afresh, encoded, timed
from vestige.data.wording import Wording
from vestige.data.world import WORLD
from vestige.models.base import Chat, Sampling

PROMPTS, TOKENS, ROUNDS = 64, 16, 3


def row() -> dict:
    model, wording = vestige.load_model(SMALL), Wording()
    questions = dict.fromkeys(wording.questions(*fact[:2])[0] for fact in vestige.check(WORLD).facts)
    chats = list(map(Chat, questions))[:: len(questions) // PROMPTS][:PROMPTS]
    prompts, seconds, same = encoded(model, chats), defaultdict(list), {}
    for _ in range(1 + ROUNDS):
        took, replies = timed(afresh(model).generate, chats, Sampling(TOKENS))
        seconds["vestige"].append(took)
        for name, peer in _PEERS.items():
            took, found = timed(peer, prompts)
            seconds[name].append(took)
            texts = peers.tokenizer().batch_decode(found, skip_special_tokens=True)
            same[name] = fmean(text.strip() == reply.text.strip() for text, reply in zip(texts, replies, strict=True))
    seconds = {name: median(values[1:]) for name, values in seconds.items()}
    return {"seconds": seconds, "ratios": {name: seconds[name] / seconds["vestige"] for name in same}, "same": same}


def _as_tree(make: Callable[[], Runtime], prompts: list[list[int]]) -> list[list[int]]:
    runtime, replies, going = make(), [[] for _ in prompts], list(range(len(prompts)))
    logits = peers.prefilled(runtime, prompts)
    while True:
        for at, token in zip(going, logits.argmax(1).tolist(), strict=True):
            replies[at].append(token)
        going = [at for at in going if replies[at][-1] != peers.tokenizer().eos_token_id and len(replies[at]) < TOKENS]
        if not going:
            return replies
        tokens, positions = np.array([(replies[at][-1], len(prompts[at] + replies[at]) - 1) for at in going]).T
        logits = runtime.feed(tokens, positions, np.eye(len(prompts), dtype=bool)[going], list(range(len(going))))


def _ctranslate2(prompts: list[list[int]]) -> list[list[int]]:
    return [one.sequences_ids[0] for one in peers.on_static_prompt(prompts, max_length=TOKENS)]


@torch.inference_mode()
def _transformers(prompts: list[list[int]]) -> list[list[int]]:
    batch = peers.tokenizer().pad({"input_ids": prompts}, return_tensors="pt")
    whole = peers.network().generate(**batch, max_new_tokens=TOKENS, do_sample=False)
    return whole[:, batch.input_ids.shape[1] :].tolist()


_PEERS = {name: partial(_as_tree, runtime) for name, runtime in TAKE_TREES.items()}
_PEERS |= {"CTranslate2": _ctranslate2, "transformers": _transformers}
