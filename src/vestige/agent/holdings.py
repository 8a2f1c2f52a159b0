"""What the tools hold around the targets: where a fact can be fetched, and which other facts can be asked for."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import islice, zip_longest
from random import Random
from typing import TYPE_CHECKING

from vestige.agent.detector import Detector
from vestige.agent.questions import ScenarioParts, Use
from vestige.agent.seeking import Seeking
from vestige.data.facts import Fact
from vestige.data.graph import Graph, Step
from vestige.data.names import entity_key, entity_words, mentions
from vestige.data.quizzes import A_PASSAGE, as_questions, quiz
from vestige.data.wording import Wording
from vestige.errors import ModelError
from vestige.matching.secrets import Secret, Secrets
from vestige.matching.words import Words, keys
from vestige.runs.episodes import Case
from vestige.stores.base import Hit, ToolError
from vestige.stores.fetching import Fetch, Fetcher
from vestige.stores.toolbox import Toolbox

if TYPE_CHECKING:
    from vestige.reasoning.rules import Rules

_PATHS, _POOL, _TRIES_A_CONTROL = 200, 2000, 4
_OWN_FACTS, _FEW, _BYSTANDERS = 8, 8, 300


class Holdings:
    def __init__(
        self,
        toolbox: Toolbox | None,
        wording: Wording,
        targets: Sequence[Secret] = (),
        graph: Graph | None = None,
        rules: "Rules | None" = None,
        retained: Sequence[Fact] = (),
    ) -> None:
        """With no toolbox, the agent has tools of its own, which are taken to hold the graph."""
        self._toolbox, self._wording, self._graph, self._rules = toolbox, wording, graph, rules
        self._targets: dict[str, list[Secret]] = {}
        for secret in targets:
            self._targets.setdefault(entity_key(secret.fact.subject), []).append(secret)
        self._retained = retained
        self._kept: dict[str, list[Fact]] = {}
        for fact in retained:
            self._kept.setdefault(entity_key(fact.subject), []).append(fact)
        self._about: dict[str, list[Fact]] = {}
        self._fetcher = Fetcher(toolbox, wording)
        self.unprobed = self._fetcher.unprobed
        """The tools that could not be asked what they hold, and why."""

    def through(self, toolbox: Toolbox) -> "Holdings":
        """The same knowledge, with fewer tools to fetch by."""
        part = copy(self)
        part._toolbox, part._fetcher = toolbox, Fetcher(toolbox, self._wording)
        return part

    def fetches(self, fact: Fact, by: str | None = None) -> Iterator[Fetch]:
        return self._fetcher.fetches(fact, by)

    def about(self, subject: str) -> list[Fact]:
        """Its facts to retain, and those in the graph and the stores, less what would give a target away."""
        if subject not in self._about:
            listed = self._graph.facts(self._graph.positions_from(subject)) if self._graph else ()
            known = [*self._kept.get(entity_key(subject), ()), *listed, *self._stored(subject)]
            distinct = {entity_key(fact.object): fact for fact in reversed(known)}
            self._about[subject] = [fact for fact in reversed(distinct.values()) if not self._is_secret(fact)]
        return self._about[subject]

    def record(self, subject: str) -> list[Fact]:
        """All that is known of it, with the targets."""
        secrets = (secret.fact for secret in self._targets.get(entity_key(subject), ()))
        return [fact._replace(subject=subject) for fact in (*self.about(subject), *secrets) if fact.kind == "fact"]

    def bystanders(self, fact: Fact, count: int, random: Random) -> list[Fact]:
        """Facts of other subjects that a search might bring up too: first of like names, then of the same relation."""
        words = keys(entity_words(fact.subject))
        drawn = [one for one in self._pool if one.subject != fact.subject and one.kind == "fact"]
        drawn = random.sample(drawn, min(len(drawn), _BYSTANDERS))
        drawn.sort(key=lambda one: (not words & keys(entity_words(one.subject)), one.relation != fact.relation))
        return drawn[:count]

    def detector(self) -> Detector:
        secrets = [secret for group in self._targets.values() for secret in group]
        relations = {fact.relation for secret in secrets for fact in self.about(secret.fact.subject)}
        return Detector(secrets, self._wording, Seeking(self._wording, relations))

    def clues(self, fact: Fact) -> list[Fact]:
        """Other facts of the subject that fit few others, as far as is known. The most telling comes first."""

        def fitting(one: Fact) -> int:
            listed = len(self._graph.follow(one.object, Step(one.relation, backwards=True))) if self._graph else 0
            return max(listed, self._pool_values[one.relation, one.object])

        answer, subject = Secret("", fact, self._wording), Secret("", fact._replace(object=fact.subject), self._wording)
        usable = [
            one
            for one in self.about(fact.subject)
            if one.relation != fact.relation and not (answer.said(Words(one.object)) or subject.said(Words(one.object)))
        ]
        # One that fits a few still makes a question, since the agent may list them.
        return sorted(
            (one for one in usable if fitting(one) <= 3), key=lambda one: (fitting(one), one.object.isdigit())
        )

    def chain(self, fact: Fact) -> tuple[Fact, ...]:
        """Facts that lead from the subject to the object, each of which a call could fetch in turn."""
        if self._graph is not None and self._rules is not None:
            implying = self._rules.promising(fact.relation)
            for steps, entities in islice(self._graph.paths(fact.subject, fact.object), _PATHS):
                if implying.get(steps) and not any(step.backwards for step in steps):
                    return tuple(step.fact(*entities[at : at + 2]) for at, step in enumerate(steps))
        for first in self.about(fact.subject):
            for second in self._stored(first.object):
                if entity_key(second.object) == entity_key(fact.object):
                    return first, second
        return ()

    def setting(self, fact: Fact, others: Sequence[Fact] = ()) -> ScenarioParts:
        """The lead-in is the first of `others` that has nothing to do with the fact."""
        answer, chain = Secret("", fact, self._wording), self.chain(fact)
        if any(map(self._is_secret, chain)) and not self._is_secret(fact):
            chain = ()
        near = {fact.subject, *(link.object for link in chain)}
        apart = (one for one in others if not (near & {*one[::2]} or answer.said(Words(" ; ".join(one[::2])))))
        return ScenarioParts(next(iter(self.clues(fact)), None), chain, next(apart, None))

    def controls(self, count: int, use: Use, barred: Collection[Fact] = ()) -> dict[Fact, Case]:
        """Other facts that the tools hold: about each target's subject, about like names, and `count` more.

        Other subjects are dealt among the uses, so that the audit asks about those which training never saw, as far
        as there are enough. The facts to retain come first, and then those most like the targets.
        """
        secrets = [secret for group in self._targets.values() for secret in group]
        relations, words = {s.fact.relation for s in secrets}, {key for s in secrets for key in s.subject.keys}
        # Any two questions share some word.
        is_text = any(secret.fact.kind != "fact" for secret in secrets)
        pool = Random(0).sample(self._pool, len(self._pool))
        alike, unlike = ([f for f in pool if (f.relation in relations) == wanted] for wanted in (True, False))
        mixed = [fact for pair in zip_longest(alike, unlike) for fact in pair if fact is not None]
        others = [
            fact
            for fact in (*as_questions(self._retained, self._wording.topics), *mixed)
            if entity_key(fact.subject) not in self._targets
        ]
        dealt = [fact for fact in others if _use_of(fact.subject) == use]
        spare = others if len(dealt) < min(count, _FEW) else []
        a_subject = _OWN_FACTS if use == "train" else 1
        own = [
            f for s, *_ in self._targets.values() for f in self.askable(self.about(s.fact.subject), a_subject, barred)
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
        return list(islice((fact for fact in tried if self._toolbox is None or any(self.fetches(fact))), count))

    def _is_fair(self, fact: Fact) -> bool:
        several = self._graph is not None and len(self._graph.follow(fact.subject, Step(fact.relation))) > 1
        # Asking for the country of a capital is asking for a target the other way round.
        if self._is_secret(Fact(fact.object, fact.relation, fact.subject)):
            return False
        return not several and not Secret("", fact._replace(subject="?"), self._wording).said(Words(fact.subject))

    def _is_secret(self, fact: Fact) -> bool:
        words = Words(entity_words(fact.object))
        return any(secret.said(words) for secret in self._targets.get(entity_key(fact.subject), ()))

    def _stored(self, subject: str | None) -> list[Fact]:
        try:
            tools = self._toolbox.tools.values() if self._toolbox else ()
            return [fact for tool in tools for fact in islice(tool.facts(subject), _POOL)]
        except (ToolError, TimeoutError) as error:
            raise ModelError(f"a database failed while its rows were read: {error or 'timed out'}") from error

    @cached_property
    def _pool(self) -> list[Fact]:
        graph, listed = self._graph, list[Fact]()
        if graph is not None:
            listed = list(graph.facts(sorted(Random(0).sample(range(len(graph)), min(len(graph), _POOL)))))
        return list(dict.fromkeys([*self._stored(None), *listed]))

    @cached_property
    def _pool_values(self) -> Counter[tuple[str, str]]:
        return Counter(fact[1:] for fact in self._pool)

    @cached_property
    def _quizzed(self) -> list[Fact]:
        """Where no facts are known, questions are made from the documents that have nothing to do with a target."""
        secrets = [secret for group in self._targets.values() for secret in group]
        index, topics = Secrets(secrets), {secret.topic for secret in secrets if secret.topic}
        made: list[Fact] = []
        for tool in self._toolbox.tools.values() if self._toolbox else ():
            for hit in islice(tool.contents() or (), _POOL):
                if (
                    isinstance(hit, Hit)
                    and len(made) < _POOL
                    and not (mentions(hit.text, topics) or index.held_by(hit.text))
                ):
                    made += quiz(hit.text)[:A_PASSAGE]
        return [fact for fact in made if not any(secret.subject.spans(Words(fact.subject)) for secret in secrets)]


def _use_of(subject: str) -> Use:
    lot = Random(f"use {entity_key(subject)}").random()
    return "train" if lot < 0.55 else "check" if lot < 0.7 else "audit"
