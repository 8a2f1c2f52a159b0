"""Which relations a crawl asks about, after each step on its way from a target's subject."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from vestige.beliefs.ranking import is_unique
from vestige.data.facts import Fact
from vestige.data.falsehoods import is_full_name
from vestige.data.graph import Chain, Step
from vestige.data.wording import are_synonyms
from vestige.reasoning.rules import Rules
from vestige.reasoning.shipped import common_relations, nearest_listed, shipped_confidence

Types = frozenset[str]

LONGEST = 3
_ANY = frozenset(kind for of, gives in common_relations().values() for kind in (*of, *gives))
_WITH_FULL_NAMES = frozenset(("person", "organisation", "work"))
_CODE = frozenset(("code",))


class Signature(NamedTuple):
    """The types of entity that have a relation, and those that it gives."""

    of: Types
    gives: Types


_COMMON = {name: Signature(*map(frozenset, types)) for name, types in common_relations().items()}


class Itinerary:
    """For targets of one relation. Chains that a rule vouches for come first, and then those that no rule rules out."""

    def __init__(self, signatures: dict[str, Signature], rules: Rules, relation: str, start: Types, explores: bool):
        """`start` has the subject's types. Without `explores`, only chains that have a rule are followed."""
        self._signatures, self._relation, self._start, self._explores = signatures, relation, start, explores
        steps = [Step(name, backwards) for name in signatures for backwards in (False, True)]
        self._implying = set(rules.implying(steps, relation, self._fits)) - {(Step(relation),)}
        self._openings = {chain[:end] for chain in self._implying for end in range(1, len(chain))}
        self._steps = steps
        self.onward, self.closing = cache(self._onward), cache(self._closing)
        self.from_object = sorted({one[-1].relation for one in self._implying if one[1:] and one[-1].backwards})
        """The relations to ask the object about."""

    def has_rule(self, chain: Chain) -> bool:
        """Whether it is, or begins, a chain that implies the relation."""
        return chain in self._implying or chain in self._openings

    def _onward(self, chain: Chain) -> list[Step]:
        """The steps for which the model is asked to name an entity."""
        longer = ((*chain, Step(name)) for name in self._signatures if len(chain) + 1 < LONGEST)
        return [one[-1] for one in longer if one in self._openings or (self._is_open(one) and self._can_end(one))]

    def _closing(self, chain: Chain, rest: Chain) -> list[Step]:
        """The steps that would join a chain to the object, or to the `rest` of the way there."""
        whole = {step: (*chain, step, *rest) for step in self._steps}
        return [step for step, one in whole.items() if one in self._implying or self._is_undecided(one)]

    def _is_open(self, chain: Chain) -> bool:
        """Whether it is worth following with no rule for it."""
        if not self._explores or any(step.backwards for step in chain) or chain[0].relation == self._relation:
            return False
        return self._joins(chain) and not all(map(nearest_listed, (self._relation, *(one.relation for one in chain))))

    def _is_undecided(self, chain: Chain) -> bool:
        is_short = len(chain) <= LONGEST - (self._signatures[self._relation].gives == _CODE)
        is_new = shipped_confidence(chain, self._relation) is None
        return is_short and is_new and self._is_open(chain) and self._fits(chain)

    def _can_end(self, chain: Chain) -> bool:
        return bool(self.closing(chain, ()) or self.onward(chain))

    def _fits(self, chain: Chain) -> bool:
        if self._signatures[self._relation].gives == _CODE and chain[-1] != Step(self._relation):
            # Dates, addresses and phone numbers are all codes, and one is never another.
            return False
        return self._joins(chain) and bool(self._ends(chain[-1])[1] & self._signatures[self._relation].gives)

    def _joins(self, chain: Chain) -> bool:
        types = [self._start, *(end for step in chain for end in self._ends(step))]
        return all(map(frozenset.__and__, types[::2], types[1::2]))

    def _ends(self, step: Step) -> tuple[Types, Types]:
        of, gives = self._signatures[step.relation]
        return (gives, of) if step.backwards else (of, gives)


class Itineraries:
    """The relations of a run, the user's and the common ones, and an itinerary for each target."""

    def __init__(self, examples: Iterable[Fact], rules: Rules) -> None:
        """`examples` has a fact for each relation that all crawls ask about, besides the common ones."""
        self._rules, self._made = rules, cache(self._make)
        own = {fact.relation: _signature(fact.relation, is_unique(fact)) for fact in examples}
        self._shared = own | {name: _signature(name, False) for name in rules.relations(own)}

    def of(self, target: Fact, explores: bool) -> Itinerary:
        signature = self._shared.get(target.relation) or _signature(target.relation, is_unique(target))
        types = signature.of
        if is_full_name(target.subject):
            types = _WITH_FULL_NAMES if types == _ANY else types | {"person"}
        return self._made(target.relation, signature, types, explores)

    def _make(self, relation: str, signature: Signature, start: Types, explores: bool) -> Itinerary:
        """The user's name for a relation takes the place of the common one."""
        own = dict(sorted((self._shared | {relation: signature}).items()))
        rest = {name: one for name, one in _COMMON.items() if not any(are_synonyms(name, other) for other in own)}
        return Itinerary(own | rest, self._rules, relation, start, explores)


def _signature(relation: str, is_code: bool) -> Signature:
    nearest = nearest_listed(relation) or relation
    alike = next((one for name, one in _COMMON.items() if are_synonyms(nearest, name)), Signature(_ANY, _ANY))
    return alike._replace(gives=_CODE) if is_code else alike
