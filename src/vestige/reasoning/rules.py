"""Decides how far a chain of relations implies another relation, by rules and by counting."""

from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from vestige.data.graph import Chain, Graph, Step
from vestige.data.names import relation_key
from vestige.errors import InputError
from vestige.reasoning.mining import Counts, count, frequent_chains
from vestige.reasoning.shipped import is_about_places, shipped_chains, shipped_confidence
from vestige.runs.settings import UserRule
from vestige.runs.statistics import wilson

MIN_FACTS = 10
"""With fewer facts of a relation, the graph cannot say which chains imply it."""
MIN_SUBJECTS, _MIN_CONFIDENCE, _MIN_ODDS_LIFT = 5, 0.35, 3.0
_LEAST_CHANCE = 0.02


class Rule(NamedTuple):
    """Whether a chain of relations implies another relation, how surely, and who says so."""

    implies: bool | None
    """None where there is too little to go by."""
    confidence: float
    source: str
    is_open: bool = False
    """Whether nothing has been counted for it, so that a model's beliefs may yet tell more."""


class Rules:
    """Says how far a chain of relations implies another relation. The graph must not hold the targets."""

    def __init__(self, graph: Graph | None = None, own: Sequence[UserRule] = ()) -> None:
        self._graph = graph
        self._own = {
            (_keyed(tuple(map(Step.parse, rule.chain))), relation_key(rule.implies)): rule.confidence for rule in own
        }
        self._steps = dict(zip(_keyed(tuple(graph.steps)), graph.steps, strict=True)) if graph else {}
        self._rules: dict[tuple[Chain, str], Rule] = {}
        self._learned: dict[tuple[Chain, str], Rule] = {}
        """From a model. They rate chains and never steer a search, which must be alike for targets and decoys."""
        self._promising: dict[str, dict[Chain, float]] = {}

    def relations(self, spelled: Collection[str]) -> list[str]:
        """Those that the user's rules name, and that are not among these in any spelling."""
        named = {name for chain, head in self._own for name in (head, *(step.relation for step in chain))}
        return sorted(named.difference(map(relation_key, spelled)))

    def implying(self, steps: Sequence[Step], relation: str, fits: Callable[[Chain], bool]) -> list[Chain]:
        """The user's chains of these steps, the graph's that may imply the relation, and others that do and fit."""
        keyed = dict(zip(_keyed(tuple(steps)), steps, strict=True))
        own = (chain for (chain, head), sure in self._own.items() if sure and head == relation_key(relation))
        others = [*((step,) for step in steps), *shipped_chains(tuple(steps), relation)]
        return [
            *(tuple(map(keyed.__getitem__, chain)) for chain in own if set(chain) <= set(keyed)),
            *(chain for chain in self.promising(relation) if set(chain) <= set(steps)),
            *(one for one in others if fits(one) and self._given(one, relation).implies),
        ]

    def learn(self, chain: Chain, relation: str, counts: Counts) -> None:
        """By a model's beliefs. One subject is left out, as a target must not vouch for itself.

        They only make a rule of thumb firmer or weaker, since unlearning may have spoiled its other examples.
        """
        was, others = self.rule(chain, relation), counts.subjects - 1
        if others < MIN_SUBJECTS:
            return
        confidence = max(0.0, counts.confidence * counts.subjects - 1) / others
        low, chance = wilson(confidence, others)[0], max(counts.chance, _LEAST_CHANCE)
        source = f"holds for {confidence:.0%} of {others} like subjects in the model, against {chance:.1%} by chance"
        if confidence >= _MIN_CONFIDENCE and _lifts(low, chance):
            self._learned[chain, relation] = Rule(True, confidence, source)
        elif was.implies:
            self._learned[chain, relation] = Rule(
                True, min(was.confidence, max(confidence, _MIN_CONFIDENCE)), was.source
            )
        elif confidence < _MIN_CONFIDENCE:
            self._learned[chain, relation] = Rule(False, confidence, source)

    def uphold(self, chain: Chain, relation: str, confidence: float) -> None:
        """A rule that an earlier run learned stands, though unlearning may have removed its examples."""
        if self.rule(chain, relation).implies is None:
            self._learned[chain, relation] = Rule(True, confidence, "it held in the earlier run")

    def check_names(self, relations: Sequence[str]) -> None:
        """Refuse a user's rule that names none of these relations: it would silently never apply."""
        known = {relation_key(relation): relation for relation in relations}
        for chain, head in self._own:
            for name in (head, *(step.relation for step in chain)):
                if name not in known:
                    nearest = ", ".join(known[key] for key in get_close_matches(name, known, cutoff=0))
                    raise InputError(f"rules: there is no relation '{name}'. The nearest are: {nearest}")

    def rule(self, chain: Chain, relation: str) -> Rule:
        return self._learned.get((chain, relation)) or self._given(chain, relation)

    def _given(self, chain: Chain, relation: str) -> Rule:
        if (chain, relation) not in self._rules:
            self._rules[chain, relation] = self._decide(chain, relation)
        return self._rules[chain, relation]

    def promising(self, relation: str) -> dict[Chain, float]:
        """The graph's chains of two or three steps that imply the relation or may, each with its confidence."""
        if self._graph is not None and relation not in self._promising:
            own = [
                chain for chain, head in self._own if head == relation_key(relation) and set(chain) <= set(self._steps)
            ]
            chains = [
                *(tuple(self._steps[step] for step in chain) for chain in own),
                *shipped_chains(tuple(self._graph.steps), relation),
                *frequent_chains(self._graph, relation),
            ]
            rules = {chain: self._given(chain, relation) for chain in chains if len(chain) > 1}
            self._promising[relation] = {
                chain: rule.confidence if rule.implies else 0.0
                for chain, rule in rules.items()
                if rule.implies is not False
            }
        return self._promising.get(relation, {})

    def vouches_for(self, chain: Chain, relation: str) -> bool:
        """Whether a rule says that the relation's subjects can start this chain, whatever the graph's types say."""
        if (own := self._own.get((_keyed(chain), relation_key(relation)))) is not None:
            return own > 0
        return not is_about_places(chain[0]) and bool(shipped_confidence(chain, relation))

    def is_undecided(self, chain: Chain, relation: str) -> bool:
        """Whether neither a rule nor the graph says what the chain implies."""
        return shipped_confidence(chain, relation) is None and self._given(chain, relation).implies is None

    def knows(self, relation: str) -> bool:
        """Whether finding no implying chain for this relation means anything."""
        stated = any(head == relation_key(relation) and sure for (_, head), sure in self._own.items())
        return stated or (self._graph is not None and len(self._graph.positions(relation)) >= MIN_FACTS)

    def _as_in_graph(self, step: Step) -> Step:
        """A subgraph file may say `located in` where the graph says `isLocatedIn`."""
        if self._graph is not None and self._graph.positions(step.relation):
            return step
        return self._steps.get(_keyed((step,))[0], step)

    def _decide(self, chain: Chain, relation: str) -> Rule:
        if (own := self._own.get((_keyed(chain), relation_key(relation)))) is not None:
            return Rule(own > 0, own, "your rule")
        shipped = shipped_confidence(chain, relation)
        if shipped == 1:
            return Rule(True, 1.0, "built-in rule")
        if self._graph is not None:
            head, *steps = map(self._as_in_graph, (Step(relation), *chain))
            subjects, confidence, chance = count(self._graph, tuple(steps), head.relation)
            source = f"holds for {confidence:.0%} of {subjects} subjects in the graph, against {chance:.1%} by chance"
            if subjects >= MIN_SUBJECTS:
                if confidence < _MIN_CONFIDENCE or not _lifts(confidence, chance):
                    return Rule(False, confidence, source)
                if _lifts(wilson(confidence, subjects)[0], chance):
                    return Rule(True, confidence, source)
                if not shipped:
                    return Rule(None, confidence, source, is_open=True)
        if shipped is None:
            return Rule(None, 0.0, "too few examples", is_open=True)
        return Rule(shipped > 0, shipped, "built-in rule of thumb", is_open=shipped > 0)


def _keyed(chain: Chain) -> Chain:
    return tuple(Step(relation_key(step.relation), step.backwards) for step in chain)


def _lifts(confidence: float, chance: float) -> bool:
    """Lift on the odds, so that a rule can still count where its object is a common one."""
    return confidence > chance and confidence * (1 - chance) >= _MIN_ODDS_LIFT * chance * (1 - confidence)
