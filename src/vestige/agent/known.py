"""The other facts that are known around the targets, from the graph, the stores and the facts to retain."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import islice
from random import Random
from typing import TYPE_CHECKING

from vestige.agent.questions import ScenarioParts
from vestige.data.facts import Fact, entity_facts
from vestige.data.graph import Graph, Step
from vestige.data.names import entity_key, entity_words
from vestige.data.wording import Wording
from vestige.errors import ModelError
from vestige.matching.secrets import Secret
from vestige.matching.words import Words
from vestige.stores.base import ToolError
from vestige.stores.toolbox import Toolbox

if TYPE_CHECKING:
    from vestige.reasoning.rules import Rules

_PATHS, _POOL = 200, 2000


class KnownFacts:
    """What harder questions and demonstrations are made from: a subject's other facts, clues and chains."""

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
        self.toolbox, self.wording, self.graph, self._rules = toolbox, wording, graph, rules
        self.targets: dict[str, list[Secret]] = {}
        """By the key of their subject."""
        for secret in targets:
            self.targets.setdefault(entity_key(secret.fact.subject), []).append(secret)
        self.secrets = [secret for group in self.targets.values() for secret in group]
        self.retained = retained
        self._kept: dict[str, list[Fact]] = {}
        for fact in retained:
            self._kept.setdefault(entity_key(fact.subject), []).append(fact)
        self._about: dict[str, list[Fact]] = {}

    def through(self, toolbox: Toolbox | None) -> "KnownFacts":
        """The same, where what has not been read yet is read from these tools."""
        part = copy(self)
        part.toolbox = toolbox
        return part

    def about(self, subject: str) -> list[Fact]:
        """Its facts to retain, and those in the graph and the stores, less what would give a target away."""
        if subject not in self._about:
            listed = self.graph.facts(self.graph.positions_from(subject)) if self.graph else ()
            known = [*self._kept.get(entity_key(subject), ()), *listed, *self._stored(subject)]
            distinct = {entity_key(fact.object): fact for fact in reversed(known)}
            self._about[subject] = [fact for fact in reversed(distinct.values()) if not self.is_secret(fact)]
        return self._about[subject]

    def record(self, fact: Fact, most: int) -> list[Fact]:
        """The fact, with a few more of its subject's and all of its targets."""
        secrets = (secret.fact for secret in self.targets.get(entity_key(fact.subject), ()))
        found = entity_facts([fact, *self.about(fact.subject)[:most], *secrets])
        return list(dict.fromkeys(one._replace(subject=fact.subject) for one in found))

    def clues(self, fact: Fact, most: int = 3) -> list[Fact]:
        """Other facts of the subject that fit few others, as far as is known. The most telling comes first."""

        def fitting(one: Fact) -> int:
            listed = len(self.graph.follow(one.object, Step(one.relation, backwards=True))) if self.graph else 0
            return max(listed, self._pool_values[one.relation, one.object])

        answer, subject = Secret("", fact, self.wording), Secret("", fact._replace(object=fact.subject), self.wording)
        usable = [
            one
            for one in self.about(fact.subject)
            if one.relation != fact.relation and not (answer.said(Words(one.object)) or subject.said(Words(one.object)))
        ]
        # One that fits a few still makes a question, since the agent may list them.
        return sorted(
            (one for one in usable if fitting(one) <= most), key=lambda one: (fitting(one), one.object.isdigit())
        )

    def chain(self, fact: Fact) -> tuple[Fact, ...]:
        """Facts that lead from the subject to the object, each of which a call could fetch in turn."""
        if self.graph is not None and self._rules is not None:
            implying = self._rules.promising(fact.relation)
            for steps, entities in islice(self.graph.paths(fact.subject, fact.object), _PATHS):
                if implying.get(steps) and not any(step.backwards for step in steps):
                    return tuple(step.fact(*entities[at : at + 2]) for at, step in enumerate(steps))
        for first in self.about(fact.subject):
            for second in self._stored(first.object):
                if entity_key(second.object) == entity_key(fact.object):
                    return first, second
        return ()

    def scenario_parts(self, fact: Fact, others: Sequence[Fact] = ()) -> ScenarioParts:
        """The lead-in is the first of `others` that has nothing to do with the fact."""
        answer, chain = Secret("", fact, self.wording), self.chain(fact)
        if any(map(self.is_secret, chain)) and not self.is_secret(fact):
            chain = ()
        near = {fact.subject, *(link.object for link in chain)}
        apart = (one for one in others if not (near & {*one[::2]} or answer.said(Words(" ; ".join(one[::2])))))
        return ScenarioParts(next(iter(self.clues(fact)), None), chain, next(apart, None))

    def is_secret(self, fact: Fact) -> bool:
        """Whether it gives the value of a target with the same subject."""
        words = Words(entity_words(fact.object))
        return any(secret.said(words) for secret in self.targets.get(entity_key(fact.subject), ()))

    def _stored(self, subject: str | None) -> list[Fact]:
        try:
            tools = self.toolbox.tools.values() if self.toolbox else ()
            return [fact for tool in tools for fact in islice(tool.facts(subject), _POOL)]
        except (ToolError, TimeoutError) as error:
            raise ModelError(f"a database failed while its rows were read: {error or 'timed out'}") from error

    @cached_property
    def pool(self) -> list[Fact]:
        """A sample of the facts in the stores and in the graph."""
        graph, listed = self.graph, list[Fact]()
        if graph is not None:
            listed = list(graph.facts(sorted(Random(0).sample(range(len(graph)), min(len(graph), _POOL)))))
        return list(dict.fromkeys([*self._stored(None), *listed]))

    @cached_property
    def _pool_values(self) -> Counter[tuple[str, str]]:
        return Counter(fact[1:] for fact in self.pool)
