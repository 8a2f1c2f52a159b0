"""Plausible false facts, for calibration and as decoys."""

from collections.abc import Collection
from random import Random

import numpy as np

from vestige.data.facts import Fact
from vestige.data.graph import Graph, Step

_WINDOW = 25
_ONSETS = ("b", "br", "d", "dr", "f", "g", "k", "l", "m", "n", "p", "r", "s", "t", "th", "v", "z")
_RHYMES = ("a", "al", "an", "e", "el", "en", "i", "is", "o", "or", "u", "um")


def wrong_objects(graph: Graph, fact: Fact, count: int, random: Random, true: Collection[Fact] = ()) -> list[str]:
    """Up to `count` objects of the same relation and of like frequency, which the graph gives no reason to believe.

    Objects within two forward steps of the subject are passed over: in an incomplete graph they are often true.
    """
    step = Step(fact.relation)
    ranked = graph.ends(step)
    own = graph.index.get(fact.object, -1)
    places = np.flatnonzero(ranked == own)
    middle = int(places[0]) if len(places) else len(ranked)
    near = ranked[max(0, middle - _WINDOW - count) : middle + _WINDOW + count]
    doubtful = {own}
    if (subject := graph.index.get(fact.subject)) is not None:
        doubtful |= {subject, *graph.links(subject)[1].tolist()}
        for entity in [*_onward(graph, subject), *([own] if own >= 0 else [])]:
            doubtful.update(_onward(graph, entity))
    weights = np.diff(graph.matrix(step.reverse).indptr)
    # Drawn by frequency, as true objects are, so that a probe gains nothing from knowing which names are common.
    drawn = sorted((int(e) for e in near if e not in doubtful), key=lambda e: random.expovariate(max(weights[e], 1)))
    names = (graph.entities[entity] for entity in drawn)
    return [name for name in names if fact._replace(object=name) not in true][:count]


def invented_name(like: str, random: Random) -> str:
    """A name that no model knows, with as many words as a real one, up to three."""
    words = min(max(len(like.replace("_", " ").split()), 1), 3)
    syllables = 3 if words == 1 else 2
    return " ".join(
        "".join(random.choice(_ONSETS) + random.choice(_RHYMES) for _ in range(syllables)).capitalize()
        for _ in range(words)
    )


def _onward(graph: Graph, entity: int) -> list[int]:
    steps, ends = graph.links(entity)
    return list(ends[steps % 2 == 0].tolist())
