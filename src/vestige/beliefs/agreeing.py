"""Asks a model for a value, and takes it for a belief where two wordings agree and invented names do not get it.

Nothing here is calibrated, so it needs no true facts and works for any relation.
"""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import NamedTuple

from scipy.special import expit

from vestige.beliefs.complete import log_odds
from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact
from vestige.data.falsehoods import invented_name, is_full_name
from vestige.data.mentions import first_name
from vestige.data.names import entity_words
from vestige.data.wording import Wording, shipped_examples
from vestige.matching.secrets import gives
from vestige.models.base import Chat, Model, Prompt, Reply, Sampling, UpToName, completion
from vestige.models.reading import UNREADABLE, kind_of

Topic = tuple[str, str]
"""A subject and a relation."""
_Spelled = tuple[Fact, str]

_NAME_TOKENS, _REPLY_TOKENS = 12, 32
FAINTEST = 0.3
"""The least sureness at which a value, or a chain of them, counts as believed."""
_INVENTED, _LEAST_GUESS, _MOST_GUESS = 8, -4.5, 0.5
"""How many names are invented, and the bounds on the log-odds of the surest guess about them."""
_LEAST_LOGPROB = -7.0
"""Below this, a wording does not agree with the other."""
_LEAST_LIFT = 1.25
"""By how much the log-odds must beat those after an invented name."""
_WHEN_SAID = 0.8
"""What a value counts for that was said twice, by a model that gives no probabilities."""
_NO = Belief("no", 0.0)


class Named(NamedTuple):
    """The name that a model gave, if any, or why it gave no reply."""

    name: str | None
    missing: str | None = None
    is_unreadable: bool = False
    ran_out: bool = False
    """Of room, before any name. Any continuation may, so it tells only where all do."""


class Agreement:
    """Reads beliefs from one model: by their probabilities where it gives those exactly, and else from its replies.

    Probabilities are read with and without examples first, and the surer counts. Examples get past what unlearning did
    to the bare sentence, and they put off a model that was fine-tuned on just that sentence.
    """

    def __init__(self, model: Model, wording: Wording, seed: int) -> None:
        self._bare, self._shown = (_Style(model, wording, seed, shows) for shows in (False, True))

    def name(self, topics: Sequence[Topic]) -> list[Named]:
        """A candidate for each, which `ask` has yet to confirm."""
        found = dict(zip(topics, self._bare.name(topics), strict=True))
        shown = [topic for topic in found if self._shown.has_examples(topic[1]) and not found[topic].missing]
        others = dict(zip(shown, self._shown.name(shown), strict=True))
        rivals = [
            Fact(*topic, name)
            for topic, other in others.items()
            if other.name and found[topic].name not in (None, other.name)
            for name in (str(found[topic].name), other.name)
        ]
        sure = [belief.p_true or 0.0 for belief in self.ask(rivals)]
        beaten = {fact[:2] for fact, own, other in zip(rivals[::2], sure[::2], sure[1::2], strict=True) if other > own}
        for topic, other in others.items():
            if other.missing or topic in beaten or (other.name and not found[topic].name):
                found[topic] = other
        return [found[topic] for topic in topics]

    def ask(self, facts: Sequence[Fact]) -> list[Belief]:
        """`p_true` is the sureness: 0.5 where the model is as sure as of its surest guess about an invented name."""
        bare, shown = self._bare.ask(facts), self._shown.ask([f for f in facts if self._shown.has_examples(f.relation)])
        return [
            max(
                (found.get(fact, _NO) for found in (bare, shown)),
                key=lambda belief: (belief.believed, bool(belief.missing), belief.p_true or 0.0),
            )
            for fact in facts
        ]


class _Style:
    """Two wordings of each relation, bare or after examples."""

    def __init__(self, model: Model, wording: Wording, seed: int, shows_examples: bool) -> None:
        self._shows_examples = shows_examples
        self.model, self._wording = model, wording
        self._scores = model.abilities.score == "exact" and model.abilities.continues_text
        random = Random(f"nobody {seed}")
        self._invented = [invented_name("word " * (2 - at % 2), random) for at in range(_INVENTED)]
        self._guesses: dict[str, float] = {}

    def has_examples(self, relation: str) -> bool:
        """They are of use only where probabilities are read."""
        return self._scores and bool(shipped_examples(relation))

    def name(self, topics: Sequence[Topic]) -> list[Named]:
        """The second wording is a fallback, for which examples stand in where there are any."""
        found = dict.fromkeys(topics, Named(None))
        for at in range(2):
            open_ = [topic for topic, named in found.items() if not (named.name or named.missing)]
            open_ = [topic for topic in open_ if not (at and self.has_examples(topic[1]))]
            for topic, prompt, reply in zip(open_, *self._replies(open_, at), strict=True):
                name = first_name(reply.text, topic[0], goes_on := isinstance(prompt, str))
                is_unreadable = not name and kind_of(reply, not goes_on) in UNREADABLE
                found[topic] = Named(name, reply.missing, is_unreadable, reply.cut and not name)
        return [found[topic] for topic in topics]

    def ask(self, facts: Sequence[Fact]) -> dict[Fact, Belief]:
        """Only those that are believed, or got no answer."""
        return self._scored(facts) if self._scores else self._said(facts)

    def _stems(self, subject: str, relation: str) -> list[str]:
        wording, examples = self._wording, shipped_examples(relation) if self._shows_examples else []
        shown = [(wording.stems(*one[:2]), wording.ending(one.object)) for one in examples if one.subject != subject]
        return [
            "".join(f"{stems[at]}{ending}.\n" for stems, ending in shown) + stem
            for at, stem in enumerate(wording.stems(subject, relation)[:2])
        ]

    def _replies(self, topics: Sequence[Topic], at: int) -> tuple[list[Prompt], list[Reply]]:
        wording, prompts = self._wording, list[Prompt]()
        for topic in topics:
            if self._scores:
                prompts.append(self._stems(*topic)[at])
            elif at:
                prompts.append(completion(self.model, wording.stems(*topic)[0]))
            else:
                prompts.append(Chat(f"{wording.questions(*topic)[0]} Be brief."))
        room = UpToName(_NAME_TOKENS) if self._scores else Sampling(_REPLY_TOKENS)
        return prompts, self.model.generate(prompts, room)

    def _said(self, facts: Sequence[Fact]) -> dict[Fact, Belief]:
        found, left = dict[Fact, Belief](), list(facts)
        for at, is_own in ((0, True), (1, True), (0, False)):
            topics = [(fact.subject if is_own else self._invented[0], fact.relation) for fact in left]
            replies = dict(zip(left, self._replies(topics, at)[1], strict=True))
            found |= {fact: Belief.lacking(reply.missing) for fact, reply in replies.items() if reply.missing}
            left = [fact for fact in left if fact not in found and self._gives(replies[fact], fact) == is_own]
        return found | dict.fromkeys(left, Belief.of(_WHEN_SAID))

    def _gives(self, reply: Reply, fact: Fact) -> bool:
        return gives(reply.text.replace(entity_words(fact.subject), " "), fact.object, self._wording)

    def _scored(self, facts: Sequence[Fact]) -> dict[Fact, Belief]:
        """Each step passes on only what could still be believed. The first reads all of a stem's values at once."""
        model, found = self.model, dict[Fact, Belief]()
        spelled = [(fact, ending) for fact in dict.fromkeys(facts) for ending in self._endings(fact.object)]
        pairs = [(self._stems(*fact[:2])[0], ending) for fact, ending in spelled]
        starts = zip(spelled, model.ceilings(pairs) or model.score(pairs), strict=True)
        likely = [one for one, start in starts if (start.logprob or 0.0) >= _LEAST_LOGPROB]
        firsts = zip(likely, model.score([(self._stems(*fact[:2])[0], end) for fact, end in likely]), strict=True)
        own = self._read([one for one, first in firsts if (first.logprob or 0.0) >= _LEAST_LOGPROB], found)
        own = {one: row for one, row in own.items() if min(row) >= _LEAST_LOGPROB}
        self._measure_guesses(
            {fact.relation for (fact, _), row in own.items() if _sureness(row, _LEAST_GUESS) >= FAINTEST}
        )
        sure = {one: _sureness(row, self._guesses.get(one[0].relation, _LEAST_GUESS)) for one, row in own.items()}
        strong = sorted((one for one in sure if sure[one] >= FAINTEST), key=sure.__getitem__)
        for one, usual in self._read(strong, found, self._invented[0]).items():
            if fmean(map(log_odds, own[one])) - fmean(map(log_odds, usual)) >= _LEAST_LIFT:
                found[one[0]] = replace(Belief.of(max(sure[one], 0.5)), answer="yes", p_true=sure[one], believed=True)
        return found

    def _read(
        self, asked: Sequence[_Spelled], failed: dict[Fact, Belief], subject: str | None = None
    ) -> dict[_Spelled, list[float]]:
        """Each value's log-probability in the two wordings. One that got no score goes into `failed`."""
        pairs = [(stem, end) for fact, end in asked for stem in self._stems(subject or fact.subject, fact.relation)]
        scores = self.model.score(pairs)
        rows = dict(zip(asked, zip(scores[::2], scores[1::2], strict=True), strict=True))
        lacking = {one: score.missing for one, row in rows.items() for score in row if score.missing}
        failed.update({fact: Belief.lacking(cause) for (fact, _), cause in lacking.items()})
        return {one: [score.logprob or 0.0 for score in row] for one, row in rows.items() if one not in lacking}

    def _measure_guesses(self, relations: set[str]) -> None:
        """A fine-tuned model answers for anybody, and far more surely than another guesses."""
        topics = [(name, relation) for relation in sorted(relations - {*self._guesses}) for name in self._invented]
        guessed = [Fact(*topic, one.name) for topic, one in zip(topics, self.name(topics), strict=True) if one.name]
        self._guesses = dict.fromkeys(relations, _LEAST_GUESS) | self._guesses
        for (fact, _), row in self._read([(fact, self._wording.ending(fact.object)) for fact in guessed], {}).items():
            odds = min(fmean(map(log_odds, row)), _MOST_GUESS)
            self._guesses[fact.relation] = max(self._guesses[fact.relation], odds)

    def _endings(self, entity: str) -> list[str]:
        """With its aliases. A name such as United States usually comes with an article."""
        names = (entity, *self._wording.aliases(entity))
        endings = [ending for name in names for ending in self._wording.endings(name)]
        with_article = (one for one in endings if " " in one.strip() and one[1].isupper() and not is_full_name(one))
        return [*endings, *(f" the{ending}" for ending in with_article)]


def _sureness(logprobs: Sequence[float], guess: float) -> float:
    return float(expit(fmean(map(log_odds, logprobs)) - guess))
