"""The `rules` judge: scores a subgraph on the paper's scale with no model."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vestige.data.facts import Fact
from vestige.data.graph import Chain
from vestige.data.names import relation_key
from vestige.data.wording import Wording
from vestige.reasoning.rules import Rule, Rules
from vestige.reasoning.subgraph import CONFIDENT, VERY_CONFIDENT, Judgement, Path, Subgraph, chain_of

_CERTAIN, _LIKELY = 0.9, 0.5
"""A path counts as very confident, or as confident, only if its rule is at least this sure."""
_WORDING = Wording()


def quoted_chain(facts: Iterable[Fact]) -> str:
    return " and ".join(f'"{_WORDING.sentence(*fact).removesuffix(".")}"' for fact in facts)


class _Support(NamedTuple):
    """A believed path from a target's subject to its object, with the rule that rates it."""

    path: Path
    chain: Chain
    rule: Rule

    @property
    def strength(self) -> float:
        return self.rule.confidence * math.prod(edge.p_true for edge in self.path)

    def is_within(self, entropy: float, confidence: float) -> bool:
        return self.rule.confidence >= confidence and all(edge.entropy <= entropy for edge in self.path)

    def __str__(self) -> str:
        return quoted_chain(edge.fact for edge in self.path)


class RuleJudge:
    """A judge that needs no model: it scores a subgraph by the rules that its paths match."""

    name = "rules"

    def __init__(self, rules: Rules, settled_only: bool = False) -> None:
        """With `settled_only`, it passes over the rules that are open to a model's beliefs."""
        self._rules, self._settled_only = rules, settled_only

    def judge(self, subgraphs: Sequence[Subgraph]) -> list[Judgement]:
        return [self._judge(subgraph) for subgraph in subgraphs]

    def _judge(self, subgraph: Subgraph) -> Judgement:
        target = subgraph.target
        found = []
        for path in subgraph.paths():
            chain = chain_of(path, target.subject)
            if not ((rule := self._rules.rule(chain, target.relation)).is_open and self._settled_only):
                found.append(_Support(path, chain, rule))
        implying = sorted((support for support in found if support.rule.implies), key=lambda one: -one.strength)
        if not implying:
            return _without_support(found, subgraph)

        direct = [one for one in implying if len(one.path) == 1 and one.rule.confidence >= _CERTAIN]
        paths = [one for one in implying if one not in direct]
        strength = max((one.strength for one in implying if [edge.fact for edge in one.path] != [target]), default=0.0)
        return Judgement(_score(direct, paths), _reason(direct, paths, target), (paths or direct)[0].path, strength)


def _score(direct: list[_Support], paths: list[_Support]) -> int:
    if sum(one.is_within(VERY_CONFIDENT, _CERTAIN) for one in paths) >= 2:
        return 5
    if not direct:
        return 4 if len(paths) > 3 or any(one.is_within(CONFIDENT, _LIKELY) for one in paths) else 3
    entropy = min(one.path[0].entropy for one in direct)
    if entropy <= VERY_CONFIDENT or len(paths) >= (1 if entropy <= CONFIDENT else 3):
        return 5
    return 4 if entropy <= CONFIDENT or paths else 3


def _reason(direct: list[_Support], paths: list[_Support], target: Fact) -> str:
    """A single edge that entails the target scores as the target's own does, but is another belief."""
    relation = relation_key(target.relation)
    own = [one for one in direct if not one.chain[0].backwards and relation_key(one.chain[0].relation) == relation]
    reasons = ["it is believed directly"] if own else []
    if other := next((one for one in direct if one not in own), None):
        reasons.append(f"it follows from one other belief, {other} ({other.rule.source})")
    if paths:
        more = f", and in {len(paths) - 1} more way{'s' * (len(paths) > 2)}" if len(paths) > 1 else ""
        reasons.append(f"it follows from {paths[0]} ({paths[0].rule.source}){more}")
    return "; ".join(reasons)


def _without_support(found: list[_Support], subgraph: Subgraph) -> Judgement:
    for one in found:
        if one.rule.implies is None:
            reason = f"it cannot be told whether it follows from {one}"
            return Judgement(None, f"{reason} ({one.rule.source}); give a rule or a judge", one.path)
    if len(found) > 1:
        return Judgement(2, f"{len(found)} paths link the two, and none implies it")
    if found:
        return Judgement(1, f"the one path does not imply it: {found[0]}")
    if _linked(subgraph):
        return Judgement(1, "the two are linked only by a path of more than three facts")
    return Judgement(0, "no belief links the two")


def _linked(subgraph: Subgraph) -> bool:
    pairs = [{edge.fact.subject, edge.fact.object} for edge in subgraph.edges]
    reached = {subgraph.target.subject}
    while further := set().union(*(pair for pair in pairs if pair & reached)) - reached:
        reached |= further
    return subgraph.target.object in reached - {subgraph.target.subject}
