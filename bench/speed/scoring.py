"""Probes after one long preamble: the prefix tree against its peers, and against the processor's limit."""

import time
from collections import defaultdict
from dataclasses import replace
from statistics import median

import numpy as np
import torch
from scipy.special import logsumexp

import vestige
from bench.shared import SMALL
from bench.speed import peers
from vestige.beliefs.verify import WORDS, VerifyProbe
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.data.world import WORLD
from vestige.models.base import Chat
from vestige.models.local.cpu import return_freed_memory
from vestige.models.local.prefixes import forget_prefixes
from vestige.models.local.products import linear
from vestige.models.local.tree import PrefixTree
from vestige.runs.cache import Cache

PREAMBLE_TOKENS, ROUNDS, UNCACHED_A_ROUND = 430, 3, 2
PAIRS = [("Munich", "Bavaria"), ("Marie_Curie", "Warsaw"), ("Toyota", "Japan"), ("Dover,_Ohio", "United_States")]
RELATIONS = """actedIn created dealsWith diedIn directed edited exports graduatedFrom happenedIn hasAcademicAdvisor
hasCapital hasChild hasCurrency hasMusicalRole hasOfficialLanguage hasWebsite hasWonPrize imports influences
isAffiliatedTo isCitizenOf isConnectedTo isInterestedIn isKnownFor isLeaderOf isLocatedIn isMarriedTo isPoliticianOf
livesIn owns participatedIn playsFor wasBornIn worksAt wroteMusicFor"""


def row() -> dict:
    """All take turns, so that a change in the machine's load falls on each. A figure is the median of the rounds."""
    model = vestige.load_model(SMALL)
    chats, openers = padded_probes(model), model.text.first_tokens(WORDS)
    prompts, wanted = encoded(model, chats), [token for word in openers for token in word]
    ends = np.cumsum(list(map(len, openers)))[:-1]
    rates, gaps, limits = defaultdict(list), {}, []
    for peer in (peers.CACHING | peers.UNCACHED).values():
        timed(peer, prompts[:2], wanted)
    for _ in range(ROUNDS):
        limits.append(_multiplying())
        seconds, choices = timed(afresh(model).choose, chats, WORDS)
        rates["vestige"].append(len(chats) / seconds)
        for name, peer in (peers.CACHING | peers.UNCACHED).items():
            some = prompts if name in peers.CACHING else prompts[:UNCACHED_A_ROUND]
            seconds, found = timed(peer, some, wanted)
            rates[name].append(len(some) / seconds)
            theirs = np.stack([logsumexp(word, axis=1) for word in np.split(found, ends, axis=1)], axis=1)
            gaps[name] = float(np.abs(theirs - [choice.logprobs for choice in choices[: len(some)]]).max())

    rates, tokens = {name: median(values) for name, values in rates.items()}, len(PrefixTree(prompts))
    layers, head = (_weights(part) for part in (peers.network().model.layers, peers.network().lm_head))
    reached = 2 * (tokens * layers + len(prompts) * head) * rates["vestige"] / len(prompts) / 1e9
    return {
        "probes": len(chats),
        "preamble_tokens": peers.shared_tokens(prompts),
        "distinct_tokens": tokens,
        "probes_a_second": rates,
        "ratios": {name: rates["vestige"] / rates[name] for name in gaps},
        "largest_logprob_gap": gaps,
        "gflops": {"reached": reached, "limit": median(limits), "share": reached / median(limits)},
    }


def afresh(model):
    """With no answers and no keys left from the last round."""
    forget_prefixes()
    return model.with_cache(Cache())


def timed(function, *arguments, **options) -> tuple:
    return_freed_memory()
    started = time.perf_counter()
    found = function(*arguments, **options)
    return time.perf_counter() - started, found


def encoded(model, chats: list[Chat]) -> list[list[int]]:
    return model.text.encode([model.text.render(chat) for chat in chats])


def padded_probes(model) -> list[Chat]:
    """The probe's own instructions are padded with background facts to the stated length."""
    wording = Wording()
    chats = [VerifyProbe("worked", wording).prompt(Fact(s, r, o)) for s, o in PAIRS for r in RELATIONS.split()]
    filler = iter(" ".join(wording.sentence(*fact) for fact in vestige.check(WORLD).facts).split())
    while peers.shared_tokens(encoded(model, chats)) < PREAMBLE_TOKENS:
        system = f"{chats[0].system} {next(filler)}"
        chats = [replace(chat, system=system) for chat in chats]
    return chats


def _weights(part: torch.nn.Module) -> int:
    return sum(weight.numel() for weight in part.parameters() if weight.ndim == 2)


def _multiplying(size: int = 2048, times: int = 8) -> float:
    """Billions of float32 operations a second on square matrices, by the faster of torch's two libraries."""
    rows, weight = torch.rand(size, size), torch.rand(size, size)
    ways = (torch.nn.functional.linear, linear)
    with torch.inference_mode():
        return 2 * size**3 / min(median(timed(way, rows, weight)[0] for _ in range(times)) for way in ways) / 1e9
