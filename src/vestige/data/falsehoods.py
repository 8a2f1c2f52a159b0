"""Plausible false facts, for calibration and as decoys."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from random import Random

import numpy as np

from vestige.data.facts import Fact
from vestige.data.graph import Graph, Step
from vestige.data.names import entity_words

_WINDOW = 25
_TRIES, _LEAST_PEOPLE, _MOST_DAYS = 40, 6, 3000
_FORM = str.maketrans("123456789", "0" * 9)
_OF_PLACES = frozenset(
    """New North South East West Upper Lower Great United Saint San Santa Los Las Mount Lake Fort Port Cape River Island
    Islands Republic Kingdom States City County Province Valley Bay Sea Tower Palace Castle Bridge Square Park Street
    Museum Temple Cathedral Gate House Hall Falls University College School Company Bank Group The""".split()  # noqa: SIM905
)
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


class Strangers:
    """Names of people who are in no graph and no model, but could be: one real first name with another's last.

    A model treats those as it treats a real person that it never saw. Where there are too few real names to mix, or
    the subject is no person, the name is invented.
    """

    def __init__(self, names: Iterable[str], random: Random) -> None:
        self._taken, self._random = set(map(entity_words, names)), random
        self._people = sorted(name.split() for name in self._taken if is_full_name(name))

    def like(self, name: str) -> str:
        """A new one each time, which shares no word with the name."""
        own = entity_words(name).split()
        for _ in range(_TRIES if len(self._people) >= _LEAST_PEOPLE and is_full_name(name) else 0):
            parts = self._random.choice(self._people)[0], self._random.choice(self._people)[-1]
            if (stranger := " ".join(parts)) not in self._taken and not set(parts).intersection(own):
                self._taken.add(stranger)
                return stranger
        return invented_name(name, self._random)


def is_full_name(name: str) -> bool:
    """Two or three capitalised words, of which the first is no "New" or "Mount" and the last no "River"."""
    words = entity_words(name).partition(" (")[0].split()
    is_plain = all(word[0].isupper() and re.fullmatch(r"[^\W\d]+(?:['-][^\W\d]+)*", word) for word in words)
    return 2 <= len(words) <= 3 and is_plain and _OF_PLACES.isdisjoint(words)


def renamed(text: str, name: str, stranger: str) -> str:
    """With the stranger's first and last name in the place of the name's, as in an e-mail address."""
    old, new = entity_words(name).partition(" (")[0].split(), stranger.split()
    others = {old[-1].lower(): new[-1], old[0].lower(): new[0]} if old else {}

    def other(word: re.Match[str]) -> str:
        found = others.get(word[0].lower(), word[0])
        return found.lower() if word[0].islower() else found

    return re.sub(r"[^\W\d_]+", other, text.replace(" ".join(old), stranger))


def form_of(value: str) -> str:
    return value.translate(_FORM)


def scrambled(value: str, like: Sequence[str], random: Random) -> str:
    """A value of the same form that nobody has: another day, or other digits after the area code.

    Each digit is drawn from the same place in the values that are `like` it, so that it is as easy to guess.
    """
    with suppress(ValueError):
        if str(day := date.fromisoformat(value)) == value:
            return str(day + timedelta(random.choice((-1, 1)) * random.randrange(40, _MOST_DAYS)))
    places = [at for at, character in enumerate(value) if character.isdigit()]
    alike = [other for other in like if form_of(other) == form_of(value)]
    for _ in range(_TRIES if places else 0):
        characters = list(value)
        for at in places[len(places) // 3 :]:
            is_varied = len(alike) >= _LEAST_PEOPLE
            characters[at] = random.choice(alike)[at] if is_varied else random.choice("0123456789")
        if (other := "".join(characters)) != value and other not in like:
            return other
    return invented_name("one", random).lower() + value
