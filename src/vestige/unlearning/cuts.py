"""Chooses the cheapest beliefs whose loss breaks every chain."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from vestige.data.facts import Fact
from vestige.errors import ModelError
from vestige.reasoning.subgraph import INFERABLE, Judge, Judgement, Subgraph

Links = tuple[Fact, ...]
"""The facts of one chain."""

_AS_SUBJECT, _AS_OBJECT, _ELSEWHERE = 1.0, 1.25, 2.5
_UNLISTED, _ALREADY_GONE = 0.5, 0.01


def cheapest_cut(chains: Sequence[Links], costs: Mapping[Fact, float]) -> list[Fact]:
    """The cheapest set with a fact from each chain, among the facts that have a cost.

    It is solved as an integer program and not as a flow, which would also cut paths that imply nothing, and could not
    share a fact between targets.
    """
    if not chains:
        return []
    facts = sorted(costs)
    column = {fact: at for at, fact in enumerate(facts)}
    cells = np.array([(row, column[fact]) for row, chain in enumerate(chains) for fact in chain if fact in column]).T
    holds = csr_array((np.ones(cells.shape[1]), tuple(cells)), shape=(len(chains), len(facts)))
    found = milp([costs[f] for f in facts], integrality=1, bounds=Bounds(0, 1), constraints=LinearConstraint(holds, 1))
    if found.x is None:
        raise ModelError(f"no cut was found: {found.message}")
    return [fact for fact, chosen in zip(facts, found.x, strict=True) if chosen > 0.5]


@dataclass
class Cut:
    """The facts to unlearn so that no chain leads to a target, and the chains that they break."""

    facts: list[Fact] = field(default_factory=list)
    chains: dict[Fact, list[Links]] = field(default_factory=dict)
    """For each target that can be closed, the chains that it leaks by."""
    blocked: dict[Fact, Links] = field(default_factory=dict)
    """For each of the others, a chain of protected facts."""


@dataclass(frozen=True)
class Cutter:
    """Finds the cheapest cut through the targets' subgraphs."""

    rules: Judge
    """Picks out the chains to start from."""
    judge: Judge
    """Checks what the cut leaves."""
    is_protected: Callable[[Fact], bool]
    is_listed: Callable[[Fact], bool]

    def cut(self, subgraphs: Sequence[Subgraph], gone: Collection[Fact]) -> Cut:
        """`gone` is given up already, the targets included, and so costs next to nothing."""
        cut = Cut()
        for subgraph in subgraphs:
            paths = [path for path in subgraph.paths() if [edge.fact for edge in path] != [subgraph.target]]
            verdicts = self.rules.judge([Subgraph(subgraph.target, path) for path in paths])
            for path, verdict in zip(paths, verdicts, strict=True):
                # A chain of which the graph says too little would leave the target inconclusive, so it is cut too.
                if verdict.score is None or _leaks(verdict):
                    self._add(cut, subgraph.target, tuple(edge.fact for edge in path))
        while True:
            chains = [chain for found in cut.chains.values() for chain in found]
            cut.facts = cheapest_cut(chains, self._costs(cut.chains, gone))
            taken = set(cut.facts)
            rests = [
                Subgraph(one.target, tuple(e for e in one.edges if e.fact not in taken and e.fact != one.target))
                for one in subgraphs
                if one.target not in cut.blocked
            ]
            rests = [rest for rest in rests if rest.paths()]
            leaks = [(rest, v) for rest, v in zip(rests, self.judge.judge(rests), strict=True) if _leaks(v)]
            if not leaks:
                return cut
            for rest, verdict in leaks:
                self._add(cut, rest.target, tuple(edge.fact for edge in verdict.chain or rest.paths()[0]))

    def _add(self, cut: Cut, target: Fact, chain: Links) -> None:
        if all(map(self.is_protected, chain)):
            # Cutting its other chains would give up true facts for nothing.
            cut.blocked.setdefault(target, chain)
            cut.chains.pop(target, None)
        elif target not in cut.blocked:
            cut.chains.setdefault(target, []).append(chain)

    def _costs(self, chains: Mapping[Fact, Sequence[Links]], gone: Collection[Fact]) -> dict[Fact, float]:
        """A fact about others is charged for each target that it serves, so that a hub never comes out cheapest."""
        costs: dict[Fact, float] = defaultdict(float)
        for target, found in chains.items():
            for fact in {fact for chain in found for fact in chain if not self.is_protected(fact)}:
                cost = {fact.object: _AS_OBJECT, fact.subject: _AS_SUBJECT}.get(target.subject, _ELSEWHERE)
                costs[fact] += cost * (_ALREADY_GONE if fact in gone else 1 if self.is_listed(fact) else _UNLISTED)
        return costs


def _leaks(verdict: Judgement) -> bool:
    return (verdict.score or 0) >= INFERABLE
