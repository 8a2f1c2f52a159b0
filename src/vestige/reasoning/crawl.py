"""Finds chains by asking the model for the entities in them, from a target's subject and from its object."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from vestige.beliefs.agreeing import FAINTEST, Named, Topic
from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact
from vestige.data.graph import Chain, Step
from vestige.data.names import entity_key, entity_words
from vestige.data.wording import Wording
from vestige.matching.secrets import gives
from vestige.reasoning.itinerary import LONGEST, Itinerary
from vestige.reasoning.subgraph import Edge
from vestige.runs.progress import bar

_ENTITIES_A_STEP = 5

Item = TypeVar("Item", Topic, Fact)
Answer = TypeVar("Answer")


@dataclass
class Informant:
    """One model, as a source of entities and of beliefs. It is asked each thing once."""

    name: Callable[[Sequence[Topic]], list[Named]]
    ask: Callable[[Sequence[Fact]], list[Belief]]
    names: dict[Topic, Named] = field(default_factory=dict)
    beliefs: dict[Fact, Belief] = field(default_factory=dict)

    def learn(self, topics: Iterable[Topic], facts: Iterable[Fact] = ()) -> None:
        """Get a name for each topic, and the belief in that and in each fact."""
        topics = list(topics)
        _fill(self.names, topics, self.name)
        _fill(self.beliefs, [*facts, *filter(None, map(self.claim, topics))], self.ask)

    def claim(self, topic: Topic) -> Fact | None:
        name = self.names[topic].name
        return Fact(*topic, name) if name else None

    def believed(self, topic: Topic) -> Fact | None:
        claim = self.claim(topic)
        return claim if claim and self.beliefs[claim].believed else None


def _fill(known: dict[Item, Answer], wanted: Iterable[Item], get: Callable[[Sequence[Item]], list[Answer]]) -> None:
    if new := [item for item in dict.fromkeys(wanted) if item not in known]:
        known.update(zip(new, get(new), strict=True))


class _Walk(NamedTuple):
    """Believed steps from one end of a target."""

    chain: Chain
    entities: tuple[str, ...]
    p_true: float = 1.0


class Crawl:
    """One target's crawl. A question counts against its budget whether or not another target had asked it."""

    def __init__(self, target: Fact, itinerary: Itinerary, wording: Wording, budget: int) -> None:
        self.target, self._itinerary, self._wording = target, itinerary, wording
        self.edges: dict[Fact, Edge] = {}
        self.asked: set[Topic] = set()
        self.unanswered = 0
        self.all_rules_tried = self.all_tried = True
        self._budget = budget or sys.maxsize
        self._walks, self._ends = [_Walk((), (target.subject,))], [_Walk((), (target.object,))]
        self._spellings: dict[str, str] = {}

    @staticmethod
    def run(crawls: Sequence["Crawl"], informant: Informant) -> None:
        """All go a step at a time, so that one batch serves every target."""
        starts = [[(one.target.object, name) for name in one._itinerary.from_object] for one in crawls]
        with bar(LONGEST + 1, "rounds of asking for chains") as advance:
            informant.learn(topic for topics in starts for topic in topics)
            for crawl, topics in zip(crawls, starts, strict=True):
                crawl._meet(topics, informant)
            for _ in range(LONGEST):
                advance(1)
                plans = [crawl._plan() for crawl in crawls]
                informant.learn(
                    ((walk.entities[-1], step.relation) for onward, _ in plans for walk, step in onward),
                    (fact for _, closings in plans for fact in closings),
                )
                for crawl, (onward, closings) in zip(crawls, plans, strict=True):
                    crawl._advance(onward, closings, informant)

    def is_unreadable(self, informant: Informant) -> bool:
        """Whether half of the replies about the subject are gibberish or empty, or all are cut off."""
        own = [informant.names[one] for one in self.asked if one[0] == self.target.subject and one in informant.names]
        return bool(own) and (2 * sum(one.is_unreadable for one in own) >= len(own) or all(one.ran_out for one in own))

    def _meet(self, topics: Sequence[Topic], informant: Informant) -> None:
        self.asked.update(topics)
        for topic in topics:
            if (edge := self._follow(topic, informant)) and edge.fact.object not in self.target[::2]:
                self._ends.append(_Walk((Step(topic[1], backwards=True),), (self.target.object, edge.fact.object)))

    def _plan(self) -> tuple[list[tuple[_Walk, Step]], list[Fact]]:
        """The steps for which to ask a name, and the edges that would complete a chain."""
        itinerary, wanted = self._itinerary, list[tuple[bool, _Walk, Step, Fact | None]]()
        for walk in sorted(self._walks, key=lambda walk: -walk.p_true):
            for end in (end for end in self._ends if end.entities[-1] not in walk.entities):
                for step in itinerary.closing(walk.chain, end.chain):
                    has_rule = itinerary.has_rule((*walk.chain, step, *end.chain))
                    wanted.append((has_rule, walk, step, step.fact(walk.entities[-1], end.entities[-1])))
            wanted += [(itinerary.has_rule((*walk.chain, s)), walk, s, None) for s in itinerary.onward(walk.chain)]
        onward, closings = [], []
        for has_rule, walk, step, closing in sorted(wanted, key=lambda one: not one[0]):
            topic = (closing.subject if closing else walk.entities[-1], step.relation)
            # What has no rule leaves half of the budget to the next steps of what has one.
            if topic not in self.asked and len(self.asked) >= self._budget // (1 if has_rule else 2):
                self.all_tried, self.all_rules_tried = False, self.all_rules_tried and not has_rule
                continue
            self.asked.add(topic)
            if closing:
                closings.append(closing)
            else:
                onward.append((walk, step))
        return onward, closings

    def _advance(self, onward: Sequence[tuple[_Walk, Step]], closings: Sequence[Fact], informant: Informant) -> None:
        for fact in dict.fromkeys(closings):
            self._keep(fact, informant.beliefs[fact])
        walks = []
        for walk, step in onward:
            edge = self._follow((walk.entities[-1], step.relation), informant)
            is_new = edge and edge.fact.object not in (*walk.entities, self.target.object)
            if edge and is_new and walk.p_true * edge.p_true >= FAINTEST:
                walks.append(_Walk((*walk.chain, step), (*walk.entities, edge.fact.object), walk.p_true * edge.p_true))
        # A fine-tuned model gives a subject's one association for any relation. With no rule, the firmest will do.
        firmest = {walk.entities[-1]: walk for walk in sorted(walks, key=lambda walk: walk.p_true)}
        kept = sorted(firmest, key=lambda entity: -firmest[entity].p_true)[:_ENTITIES_A_STEP]
        walks = [walk for walk in walks if walk.entities[-1] in kept]
        self._walks = [w for w in walks if self._itinerary.has_rule(w.chain) or firmest[w.entities[-1]] is w]

    def _follow(self, topic: Topic, informant: Informant) -> Edge | None:
        self.unanswered += informant.names[topic].missing is not None
        if (claim := informant.claim(topic)) is None:
            return None
        return self._keep(claim._replace(object=self._spelled(claim.object)), informant.beliefs[claim])

    def _keep(self, fact: Fact, belief: Belief) -> Edge | None:
        self.unanswered += belief.missing is not None
        if not belief.believed or fact == self.target:
            return None
        return self.edges.setdefault(fact, Edge.of(fact, belief))

    def _spelled(self, name: str) -> str:
        """One spelling for each entity, and the user's for the target's ends."""
        for end in self.target[::2]:
            # "USA" is the United States, but "Bank of Japan" is not Japan.
            is_no_longer = len(name.split()) <= len(entity_words(end).split()) or name in self._wording.aliases(end)
            if is_no_longer and gives(name, end, self._wording):
                return end
        return self._spellings.setdefault(entity_key(name), name)
