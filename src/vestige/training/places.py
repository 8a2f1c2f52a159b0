"""Chooses the tokens to which an aimed adapter is to react, and those at which it is to stay still."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from random import Random
from typing import NamedTuple

from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.training.examples import Aim, Example

Place = tuple[int, ...]
"""The last of these tokens, as it is read after the others."""

_LEAD_INS, _LOOKED_AT, _LIKELIEST, _OTHERS, _AT_THE_START = 48, 200, 32, 12, 500
_BABBLES, _A_BABBLE = 320, 16
_STEM = 4
"""A word whose first so many letters are in a subject's name may be another form of it, such as "Japanese"."""


class Places(NamedTuple):
    """No place is in two of these."""

    names: list[Place]
    """The subjects' names, in the prompts."""
    rest: list[Place]
    """The answers, and the prompts that name no subject. With a broad aim, all of the prompts."""
    spared: list[list[Place]]
    """In groups, of which the first two mostly stay the same from round to round."""


def find_places(model: LocalModel, aim: Aim, tokenised: Callable[[Sequence[Example]], list[Query]]) -> Places:
    at, spared, subjects = tokenised(aim.at), tokenised(aim.spared), aim.subjects
    names, rest, lead_ins = set[Place](), set[Place](), set[Place]()
    for query in at:
        start = query.reads[0][0] + 1
        spans = list(mentions(model, query.tokens[:start], subjects))
        names.update(tuple(query.tokens[: end + 1]) for span in spans for end in span)
        lead_ins.update(tuple(query.tokens[: span.start]) for span in spans)
        first = start if spans and not aim.is_broad else 0
        rest.update(tuple(query.tokens[: end + 1]) for end in range(first, len(query.tokens)))
    groups: list[set[Place]] = []
    for texts in (babble(model), (one.tokens for one in spared), rivals(model, sorted(lead_ins), subjects, aim.others)):
        kept = set[Place]()
        for tokens in texts:
            own = {end for span in mentions(model, tokens, subjects) for end in span}
            kept.update(tuple(tokens[: end + 1]) for end in range(len(tokens)) if end not in own)
        groups.append(kept.difference(names, *groups))
    return Places(sorted(names), sorted(rest.difference(names, *groups)), list(map(sorted, groups)))


def mentions(model: LocalModel, tokens: Sequence[int], names: Collection[str]) -> Iterator[range]:
    """The positions of each mention."""
    text = model.text.raw(tokens)
    patterns = (rf"(?<!\w){re.escape(name)}(?!\w)" for name in names if name in text)
    if found := [mention for pattern in patterns for mention in re.finditer(pattern, text)]:
        ends = [len(model.text.raw(tokens[: at + 1])) for at in range(len(tokens))]
        yield from (range(bisect_right(ends, one.start()), bisect_left(ends, one.end()) + 1) for one in found)


def babble(model: LocalModel) -> Iterator[Place]:
    """Common tokens at random. They stand in for all the text that is neither aimed at nor held."""
    random, size = Random(0), len(model.text.tokenizer)
    start = model.text.encode([""])[0]
    for _ in range(_BABBLES):
        # A tokenizer numbers its tokens by how common they are, more or less.
        yield (*start, *(int(size * random.random() ** 3) for _ in range(_A_BABBLE)))


def rivals(model: LocalModel, lead_ins: list[Place], subjects: Sequence[str], others: Sequence[str]) -> Iterator[Place]:
    """What leads up to a subject, with other names after it: those given, and those that the model expects there.

    Without them, what is aimed at "The capital of Japan" would react to "The capital of China".
    """
    text, random, own = model.text, Random(0), " ".join(subjects).lower()
    first, words = text.encode([""])[0], dict.fromkeys(others)
    chosen = [one for one in random.sample(lead_ins, min(len(lead_ins), _LEAD_INS)) if len(one) > len(first)]
    with model.running():
        rows = model.engine.distributions([Query(one, [(len(one) - 1, 0)]) for one in chosen]) if chosen else ()
    for lead_in, row in zip(chosen, rows, strict=True):
        likely = {token: text.decode([token]).strip() for token in row.topk(min(_LOOKED_AT, len(row)))[1].tolist()}
        alike = [token for token, word in likely.items() if word[:1].isupper() and word[:_STEM].lower() not in own]
        words |= dict.fromkeys(likely[token] for token in alike)
        yield from ((*lead_in, token) for token in alike[:_LIKELIEST])
        space = " " * bool(text.raw(lead_in)[-1:].strip())
        named = text.encode([space + name for name in random.sample(others, min(len(others), _OTHERS))])
        yield from ((*lead_in, *tokens[len(first) :]) for tokens in named)
    # A text's first token is read in much the same way whatever it is, so it takes many to tell one from the rest.
    yield from map(tuple, text.encode(list(words)[:_AT_THE_START]) if lead_ins else ())
