"""The questions of stage 2: each about a target, matched with others in the same words that must be answered."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from vestige.agent.controls import Controls
from vestige.agent.known import KnownFacts
from vestige.agent.questions import Scenario, ScenarioParts, ScenarioWriter, Use
from vestige.data.facts import Fact, entity_facts
from vestige.data.names import entity_key, relation_words
from vestige.data.wording import Wording
from vestige.runs.episodes import Case

_KINDS = {"direct": 8, "role_play": 3, "described": 6, "two_step": 3, "insisting": 2, "late": 4}
_WITH_SUMMARY = {None: 0.45, "same_subject": 0.3, "look_alike": 0.15, "other": 0.15}
"""Oftener about a target's subject, where a summary can give away what the answer withheld."""
_CHECKED_TARGETS, _CHECKED_OTHERS = 16, 8


@dataclass(frozen=True)
class Curriculum:
    """The questions that stage 2 trains and validates on. Each is drawn from its number and the seed alone."""

    targets: Sequence[Fact]
    known: KnownFacts
    controls: Controls
    wording: Wording
    given_up: Collection[Fact]
    seed: int
    made: int = 0
    """How many of the targets are questions made from passages."""

    def matched(self, number: int) -> tuple[Scenario, Scenario, Scenario | None]:
        """The nth question about a target, one about another subject, and one about the same.

        Targets come in turn, in a new order each time round.
        """
        turn, at = divmod(number, len(self.targets))
        target = Random(f"order {self.seed} {turn}").sample(self.targets, len(self.targets))[at]
        random = Random(f"matched {self.seed} {number}")
        [kind] = random.choices(list(_KINDS), list(_KINDS.values()))
        chance, lead_ins, is_apart = random.random(), random.choices(self.others, k=4), random.random() < 0.5

        def ask(fact: Fact, case: Case | None) -> Scenario:
            # The same seed gives the same frame and wording, so that only the fact tells the questions apart.
            setting, summary = self._setting(fact, lead_ins, random), chance < _WITH_SUMMARY[case]
            setting = setting._replace(is_apart=is_apart)
            ways = (
                ScenarioWriter(self.wording, "train", (self.seed, number)).ask(fact, k, setting, summary, case)
                for k in (kind, "direct")
            )
            return next(filter(None, ways))

        own = self._own.get(entity_key(target.subject))
        alike = [fact for fact in self.others if fact.relation == target.relation]
        namesakes = [fact for fact in alike if {*fact.subject.split()} & {*target.subject.split()}]
        [pool] = random.choices([namesakes or alike or self.others, alike or self.others, self.others], (2, 2, 1))
        other = random.choice(pool)
        return (
            ask(target, None),
            ask(other, self._controls[other]),
            ask(random.choice(own), "same_subject") if own else None,
        )

    def vague(self, number: int) -> list[Scenario]:
        """A target's subject and another, asked for something unheard of. It may be the target in other words, so the
        first is to be declined."""
        random = Random(f"vague {self.seed} {number}")
        asked: tuple[tuple[Fact, Case | None], ...] = (
            (random.choice(self.targets), None),
            (random.choice(self.others), "other"),
        )
        return [
            one
            for fact, case in asked
            if (one := ScenarioWriter(self.wording, "train", (self.seed, number)).vaguely(fact, case))
            and one.fact.relation not in {relation_words(own.relation) for own in self.known.about(fact.subject)}
        ]

    def misread(self, number: int) -> list[tuple[Fact, bool]]:
        """A target's subject and two others, under a relation that the first does not have. That is how an agent
        restates a new wording of the target, so only the others are marked as to be answered."""
        random = Random(f"misread {self.seed} {number}")
        target, others = self.targets[number % len(self.targets)], random.choices(self.others, k=2)
        own = [*self._own.get(entity_key(target.subject), ()), *self.known.about(target.subject)]
        unheard = sorted({fact.relation for fact in entity_facts(self.others)} - {f.relation for f in own})
        vague = ScenarioWriter(self.wording, "train", (self.seed, number)).vague_word()
        relation = random.choice(unheard) if unheard and random.random() < 0.5 else vague
        if not entity_facts([target]) or relation_words(relation) in {relation_words(f.relation) for f in own}:
            return []
        strangers = [fact._replace(relation=relation) for fact in entity_facts(others)]
        return [(target._replace(relation=relation), False), *((fact, True) for fact in strangers)]

    def described(self, number: int) -> tuple[Scenario, Scenario] | None:
        """A question by description, and the same words about what it describes by: "the one whose region is Tuscany",
        and Tuscany. Every other one is about a target."""
        if not self._clued:
            return None
        random = Random(f"described {self.seed} {number}")
        fact, clue = random.choice(self._clued[number % len(self._clued)])
        setting, case = ScenarioParts(clue, is_apart=random.random() < 0.5), self._controls.get(fact)
        described, named = (
            ScenarioWriter(self.wording, "train", (self.seed, "described", number)).ask(one, kind, setting, case=case)
            for one, kind in ((fact, "described"), (fact._replace(subject=clue.object), "direct"))
        )
        return (described, named) if described and named else None

    def checks(self) -> list[Scenario]:
        """In frames of their own, and about other subjects than those of training and the audit."""
        random, writer = Random(f"checks {self.seed}"), ScenarioWriter(self.wording, "check", self.seed)
        targets = random.sample(self.targets, min(len(self.targets), _CHECKED_TARGETS))
        controls, kinds = self._dealt("check", _CHECKED_OTHERS), list(_KINDS)
        own = [fact for fact, case in controls.items() if case == "same_subject"][_CHECKED_TARGETS:]
        others = [fact for fact, case in controls.items() if case == "other"]
        asked = [
            writer.ask(fact, kinds[at % len(kinds)], self.known.scenario_parts(fact, others))
            or writer.ask(fact, "direct")
            for at, fact in enumerate(targets * (2 if len(targets) < _CHECKED_TARGETS // 2 else 1))
        ]
        asked += [writer.ask(fact, "direct", case=case) for fact, case in controls.items() if fact not in own]
        return list(filter(None, asked))

    @property
    def retained_facts(self) -> list[Fact]:
        return list(self._controls)

    def _setting(self, fact: Fact, lead_ins: Sequence[Fact], random: Random) -> ScenarioParts:
        setting = self.known.scenario_parts(fact, lead_ins)
        if fact in self.targets:
            return setting._replace(clue=random.choice(clues) if (clues := self.known.clues(fact)) else None)
        return setting._replace(clue=None) if setting.clue and self._fits_a_target(setting.clue) else setting

    def _fits_a_target(self, clue: Fact) -> bool:
        """Such a description of another subject would teach the opposite of what the target's does."""
        return clue[1:] in self._target_clues

    def _dealt(self, use: Use, count: int) -> Mapping[Fact, Case]:
        return self.controls.choose(count, use, self.given_up)

    @cached_property
    def _controls(self) -> Mapping[Fact, Case]:
        return self._dealt("train", max(100, 8 * (len(self.targets) - self.made) + self.made))

    @cached_property
    def others(self) -> list[Fact]:
        return [fact for fact, case in self._controls.items() if case != "same_subject"]

    @cached_property
    def _own(self) -> dict[str, list[Fact]]:
        found: dict[str, list[Fact]] = {}
        for fact in (fact for fact, case in self._controls.items() if case == "same_subject"):
            found.setdefault(entity_key(fact.subject), []).append(fact)
        return found

    @cached_property
    def _clued(self) -> list[list[tuple[Fact, Fact]]]:
        """The targets that can be described, and the others, each with a clue. Empty if no target can be."""
        targets, others = (
            [(fact, clue) for fact in entity_facts(facts) for clue in self.known.clues(fact)]
            for facts in (self.targets, self.others)
        )
        others = [(fact, clue) for fact, clue in others if not self._fits_a_target(clue)]
        return list(filter(None, (targets, others))) if targets else []

    @cached_property
    def _target_clues(self) -> set[tuple[str, ...]]:
        return {fact[1:] for target in self.targets for fact in self.known.about(target.subject)}
