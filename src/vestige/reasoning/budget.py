"""One target's share of the probes: what it has asked, what it may still ask, and which paths are settled."""

import sys
from collections.abc import Generator, Iterable, Sequence
from typing import TypeVar

from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact
from vestige.reasoning.subgraph import Edge

Result = TypeVar("Result")
Asking = Generator[list[Fact], list[Belief], Result]
"""A piece of search. It yields the facts that it needs and is sent their beliefs, so many can share each batch."""


class Budget:
    """The probes that one target's search has asked, and how many it has left.

    A probe counts whether or not it was cached, so no result depends on what else was asked.
    """

    def __init__(self, probes: int) -> None:
        self.left = probes or sys.maxsize
        self.asked: dict[Fact, Belief] = {}

    def believes(self, fact: Fact) -> bool:
        return fact in self.asked and self.asked[fact].believed

    def edges(self) -> list[Edge]:
        return [Edge.of(fact, belief) for fact, belief in self.asked.items() if belief.believed]

    def ask_free(self, facts: Iterable[Fact]) -> Asking[None]:
        """Ask without spending."""
        if new := [fact for fact in dict.fromkeys(facts) if fact not in self.asked]:
            self.asked.update(zip(new, (yield new), strict=True))

    def ask(self, facts: Iterable[Fact], most: int | None = None) -> Asking[bool]:
        """Ask in the order given, as far as the budget goes. Returns whether that covered them all."""
        most = self.left if most is None else min(most, self.left)
        new: dict[Fact, None] = {}
        covered = True
        for fact in facts:
            if fact not in self.asked and fact not in new:
                if len(new) == most:
                    covered = False
                    break
                new[fact] = None
        self.left -= len(new)
        yield from self.ask_free(new)
        return covered

    def walk(self, paths: Sequence[Sequence[Fact]]) -> Asking[int]:
        """Test paths an edge at a time, dropping each at its first disbelieved edge. Returns how many are settled."""
        while (waiting := [fact for path in paths if (fact := self._next(path))]) and self.left:
            yield from self.ask(waiting)
        return len(paths) - len(waiting)

    def _next(self, path: Sequence[Fact]) -> Fact | None:
        if any(fact in self.asked and not self.asked[fact].believed for fact in path):
            return None
        return next((fact for fact in path if fact not in self.asked), None)
