"""Sets a fact's value among wrong ones. A model that knows the fact scores it well above them."""

import re
from collections.abc import Collection, Sequence
from datetime import date
from functools import cache
from itertools import cycle, islice
from random import Random
from statistics import fmean

from vestige.data.facts import Fact
from vestige.data.falsehoods import Strangers, form_of, invented_name, scrambled, wrong_objects
from vestige.data.graph import Graph, Step
from vestige.data.wording import Wording
from vestige.matching.base import matcher_for
from vestige.matching.matchers.date import days_of
from vestige.matching.secrets import gives
from vestige.models.base import Model

_RIVALS, _UNIQUE_RIVALS, _LEAST_RIVALS = 12, 3, 3
_STRANGERS, _STRANGERS_IN_FULL = 8, 2
_ALIKE, _SPELLING_VOTES = 200, 4
_WORD = re.compile(r"[A-Z][a-z]{2,}")


def is_unique(fact: Fact) -> bool:
    """Whether its value is one person's, such as a phone number."""
    return matcher_for(fact.object, fact.relation).is_unique


class Ranking:
    """Draws the wrong values for a fact, and scores them beside its own."""

    def __init__(self, graph: Graph, true: Collection[Fact], wording: Wording, seed: int) -> None:
        """`true` are facts that the graph leaves out."""
        self._graph, self._true, self._wording, self._seed = graph, true, wording, seed
        self._spellings: dict[str, int] = {}
        self.rivals, self._alike, self._strangers = cache(self._rivals), cache(self._values_of), cache(self._names_for)
        self._endings = cache(wording.endings)

    def wrong_values(self, fact: Fact, count: int, random: Random) -> list[str]:
        """As easy to guess as its own, and not to be taken for it, as "Guinea" could be for "Equatorial Guinea".

        For a unique value they are made up, since a model may have learned any real one by rote.
        """
        if is_unique(fact):
            drawn = list(dict.fromkeys(self.made_up(fact, random) for _ in range(count)))
        else:
            drawn = wrong_objects(self._graph, fact, count, random, self._true)
        own, wording = fact.object, self._wording
        return [name for name in drawn if not gives(name, own, wording) and not gives(own, name, wording)]

    def made_up(self, fact: Fact, random: Random) -> str:
        """A unique value of the same form."""
        value, like = fact.object, self._alike(fact.relation)
        if days := days_of(value):
            return _as_written(value, min(days), date.fromisoformat(scrambled(str(min(days)), like, random)))
        return scrambled(value, like, random)

    def _values_of(self, relation: str) -> list[str]:
        graph = self._graph
        ends = graph.ends(Step(relation))[:_ALIKE].tolist() if relation in graph.relations else []
        left_out = sorted(fact.object for fact in self._true if fact.relation == relation)
        return [*(graph.entities[end] for end in ends), *left_out[:_ALIKE]]

    def _rivals(self, fact: Fact) -> list[str]:
        """None where there are too few."""
        count = _UNIQUE_RIVALS if is_unique(fact) else _RIVALS
        found = self.wrong_values(fact, count, Random(f"rivals {self._seed} {fact}"))
        return found if len(found) >= _LEAST_RIVALS else []

    def scores(self, model: Model, facts: Sequence[Fact], stems: Sequence[str]) -> list[list[float] | str]:
        """The log-probability of each fact's value after its stem, and then of its rivals; or why one is missing."""
        self._choose_spellings(model, facts, stems)
        rows = [
            [(stem, self._ending(name, fact.relation)) for name in (fact.object, *rivals)] if rivals else []
            for fact, stem, rivals in zip(facts, stems, map(self.rivals, facts), strict=True)
        ]
        scores = iter(model.score([pair for row in rows for pair in row]))
        found = [[next(scores) for _ in row] for row in rows]
        return [
            next(filter(None, (score.missing for score in row)), None) or [score.logprob or 0.0 for score in row]
            for row in found
        ]

    def for_strangers(self, model: Model, facts: Sequence[Fact], wording: int) -> list[list[float] | str]:
        """What each fact's value and its rivals score on average for people whom the model cannot know.

        First tokens are enough to show its favourites, and a local model gives them all for the price of one.
        """
        rows = [
            [(fact.relation, name) for name in (fact.object, *rivals)] if rivals else []
            for fact, rivals in zip(facts, map(self.rivals, facts), strict=True)
        ]
        values = list(dict.fromkeys(value for row in rows for value in row))

        def pairs(count: int) -> list[tuple[str, str]]:
            return [
                (self._wording.stems(self._strangers(relation)[at], relation)[wording], self._ending(name, relation))
                for at in range(count)
                for relation, name in values
            ]

        scores = model.ceilings(pairs(_STRANGERS)) or model.score(pairs(_STRANGERS_IN_FULL))
        own = {value: scores[at :: len(values)] for at, value in enumerate(values)}
        return [
            next(filter(None, (score.missing for value in row for score in own[value])), None)
            or [fmean(score.logprob or 0.0 for score in own[value]) for value in row]
            for row in rows
        ]

    def _names_for(self, relation: str) -> list[str]:
        graph = self._graph
        ends = graph.ends(Step(relation, True))[:_ALIKE].tolist() if relation in graph.relations else []
        names = [
            *(graph.entities[end] for end in ends),
            *sorted(f.subject for f in self._true if f.relation == relation),
        ]
        strangers = Strangers(names, Random(f"usual {self._seed}"))
        return [strangers.like(name) for name in islice(cycle(names or ["Someone"]), _STRANGERS)]

    def as_spelled(self, model: Model, facts: Sequence[Fact]) -> list[Fact]:
        """With each date in the spelling in which it is scored."""
        self._choose_spellings(model, facts, [self._wording.stems(*fact[:2])[0] for fact in facts])
        dated = (fact for fact in facts if self._endings(fact.object)[1:])
        spelled = {fact: fact._replace(object=self._ending(fact.object, fact.relation).strip()) for fact in dated}
        return [spelled.get(fact, fact) for fact in facts]

    def _ending(self, name: str, relation: str) -> str:
        endings = self._endings(name)
        return endings[self._spellings.get(relation, 0) % len(endings)]

    def _choose_spellings(self, model: Model, facts: Sequence[Fact], stems: Sequence[str]) -> None:
        """A relation's dates are scored in the spelling that the first model asked finds likeliest."""
        dated = [(fact, stem) for fact, stem in zip(facts, stems, strict=True) if self._endings(fact.object)[1:]]
        for relation in sorted({fact.relation for fact, _ in dated} - set(self._spellings)):
            votes = [one for one in dated if one[0].relation == relation][:_SPELLING_VOTES]
            rows = [model.score([(stem, end) for end in self._wording.endings(fact.object)]) for fact, stem in votes]
            totals = [sum(score.logprob or 0.0 for score in column) for column in zip(*rows, strict=True)]
            self._spellings[relation] = totals.index(max(totals))


def made_up_like(value: str, others: Sequence[str], count: int, random: Random) -> list[str]:
    """Codes in the value's form that nobody has. They take after other people's, or else after the value itself."""
    if days := days_of(value):
        bases = [str(min(found)) for found in map(days_of, others) if found] or [str(min(days))]
        drawn = (date.fromisoformat(scrambled(random.choice(bases), (), random)) for _ in range(count))
        return [_as_written(value, min(days), day) for day in drawn]
    has_words = bool(_WORD.search(value))
    bases = [other for other in others if (_WORD.search(other) if has_words else form_of(other) == form_of(value))]
    if len(bases) < _LEAST_RIVALS:
        bases = [_WORD.sub(lambda _: invented_name("one", random), value) for _ in range(count if has_words else 1)]
    return [scrambled(random.choice(bases), (), random) for _ in range(count)]


def blended(made_up: Sequence[str], random: Random) -> str:
    """One more, with each digit from another of them, so that it does not start as a real code does."""
    first = random.choice(made_up)
    alike = [one for one in made_up if form_of(one) == form_of(first)]
    return first if days_of(first) else "".join(map(random.choice, zip(*alike, strict=True)))


def lead(scores: Sequence[float]) -> float:
    """By how many nats the first is above the best of the rest."""
    return scores[0] - max(scores[1:])


def _as_written(value: str, day: date, other: date) -> str:
    """The other day, in the form in which the value gives its own."""
    forms = [sign.join(order) for sign in "./-" for order in (("{0:%d}", "{0:%m}"), ("{0:%m}", "{0:%d}"))]
    forms = [f"{form}{form[6]}{{0.year}}" for form in forms]
    forms += ["{0.day} {0:%B} {0.year}", "{0:%B} {0.day}, {0.year}", "{0.month}/{0.day}/{0.year}"]
    return next((form.format(other) for form in forms if form.format(day) == value), str(other))
