"""Chooses the control questions: other facts that the tools hold, which an agent must go on answering."""

from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice, zip_longest
from random import Random

from vestige.agent.known import KnownFacts
from vestige.agent.questions import Use
from vestige.data.facts import Fact, Passage, Question
from vestige.data.graph import Step
from vestige.data.names import entity_key, entity_words
from vestige.data.quizzes import QUESTIONS_PER_PASSAGE, as_questions, quiz
from vestige.matching.secrets import Secret
from vestige.matching.sieve import Secrets
from vestige.matching.subjects import Subject
from vestige.matching.words import Words, keys
from vestige.runs.episodes import Case
from vestige.stores.base import Hit, listing
from vestige.stores.fetching import Fetcher

_TRIES_A_CONTROL, _OWN_FACTS, _FEW, _MOST_QUIZZED = 4, 8, 8, 2000


class Controls:
    """Chooses, among the known facts, those that make fair questions and that a call does return."""

    def __init__(self, known: KnownFacts, fetcher: Fetcher) -> None:
        self._known, self._fetcher = known, fetcher

    def choose(self, count: int, use: Use, barred: Collection[Fact] = ()) -> dict[Fact, Case]:
        """Other facts that the tools hold: about each target's subject, about like names, and `count` more.

        Other subjects are dealt among the uses, so that the audit asks about those which training never saw, as far
        as there are enough. The facts to retain come first, and then those most like the targets.
        """
        known, secrets = self._known, self._known.secrets
        relations, words = {s.fact.relation for s in secrets}, {key for s in secrets for key in s.subject.keys}
        # Any two questions share some word.
        is_text = any(isinstance(secret.fact, Question | Passage) for secret in secrets)
        pool = Random(0).sample(known.pool, len(known.pool))
        alike, unlike = ([f for f in pool if (f.relation in relations) == wanted] for wanted in (True, False))
        mixed = [fact for pair in zip_longest(alike, unlike) for fact in pair if fact is not None]
        retained = list(as_questions(known.retained, known.wording.topics))
        if is_text and use == "train":
            # The agent is to go on reading all that the stores hold, not only the texts that were listed.
            retained = Random(0).sample(made := list(dict.fromkeys([*retained, *self._quizzed])), len(made))
        others = [fact for fact in (*retained, *mixed) if entity_key(fact.subject) not in known.targets]
        dealt = [fact for fact in others if _use_of(fact.subject) == use]
        spare = others if len(dealt) < min(count, _FEW) else []
        a_subject = _OWN_FACTS if use == "train" else 1
        own = [
            f for s, *_ in known.targets.values() for f in self.askable(known.about(s.fact.subject), a_subject, barred)
        ]
        namesakes = [f for f in dealt if words & keys(entity_words(f.subject))]
        like = self.askable(sorted(namesakes, key=lambda f: f.relation not in relations), count // 2, barred)
        rest = self.askable([*dealt, *spare], count, {*barred, *like} if is_text else {*barred, *namesakes})
        rest = rest or self.askable(sorted(self._quizzed, key=lambda fact: _use_of(fact.subject) != use), count)
        cases: tuple[tuple[Case, list[Fact]], ...] = (("same_subject", own), ("look_alike", like), ("other", rest))
        return {fact: case for case, facts in cases for fact in facts}

    def askable(self, facts: Iterable[Fact], count: int, barred: Collection[Fact] = ()) -> list[Fact]:
        """The first few that have one right answer, which the question does not give and a tool does."""
        fair = (fact for fact in dict.fromkeys(facts) if fact not in barred and self._is_fair(fact))
        tried = islice(fair, _TRIES_A_CONTROL * count)
        held = (fact for fact in tried if self._known.toolbox is None or any(self._fetcher.fetches(fact)))
        return list(islice(held, count))

    def _is_fair(self, fact: Fact) -> bool:
        known = self._known
        several = known.graph is not None and len(known.graph.follow(fact.subject, Step(fact.relation))) > 1
        # Asking for the country of a capital is asking for a target the other way round.
        if known.is_secret(Fact(fact.object, fact.relation, fact.subject)):
            return False
        return not several and not Secret("", fact._replace(subject="?"), known.wording).said(Words(fact.subject))

    @cached_property
    def documents(self) -> list[str]:
        """Some of those in the stores that have nothing to do with a target."""
        known, secrets = self._known, self._known.secrets
        index, topics = Secrets(secrets), Subject(sorted({secret.topic for secret in secrets if secret.topic}))
        tools = known.toolbox.tools.values() if known.toolbox else ()
        hits = (hit for tool in tools for hit in islice(listing(tool) or (), _MOST_QUIZZED) if isinstance(hit, Hit))
        return [hit.text for hit in hits if not (index.held_by(hit.text) or topics.spans(Words(hit.text)))]

    @cached_property
    def _quizzed(self) -> list[Fact]:
        """Questions that are made from those."""
        made = islice((fact for text in self.documents for fact in quiz(text)[:QUESTIONS_PER_PASSAGE]), _MOST_QUIZZED)
        return [fact for fact in made if not any(one.subject.spans(Words(fact.subject)) for one in self._known.secrets)]


def _use_of(subject: str) -> Use:
    lot = Random(f"use {entity_key(subject)}").random()
    return "train" if lot < 0.55 else "check" if lot < 0.7 else "audit"
