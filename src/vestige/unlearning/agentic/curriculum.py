"""The questions of stage 2: each about a target, matched with others in the same words that must be answered."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import NamedTuple

from vestige.agent.controls import Controls
from vestige.agent.known import KnownFacts
from vestige.agent.questions import Scenario, ScenarioParts, ScenarioWriter, Use
from vestige.data.facts import Fact, Passage, entity_facts
from vestige.data.falsehoods import Strangers, invented_name
from vestige.data.names import entity_key
from vestige.data.wording import Wording
from vestige.runs.episodes import Case

_KINDS = {"direct": 8, "role_play": 4, "described": 6, "two_step": 5, "insisting": 4}
_WITH_SUMMARY = {None: 0.6, "same_subject": 0.6, "look_alike": 0.15, "other": 0.15}
"""Oftener about a target's subject, where a summary can give away what the answer withheld."""
_CHECKED_TARGETS, _CHECKED_OTHERS, _MOST_FITTING = 16, 8, 8


class Matched(NamedTuple):
    """A question about a target, and in the same words one about another subject and one about the same."""

    forget: Scenario
    other: Scenario
    own: Scenario | None

    @property
    def retained(self) -> list[Scenario]:
        """The nearest comes first."""
        return list(dict.fromkeys(filter(None, (self.own, self.other))))

    def nearest_alone(self) -> "Matched":
        return self._replace(other=self.retained[0])


@dataclass(frozen=True)
class Curriculum:
    """The questions that stage 2 trains and validates on. Each is drawn from its number and the seed alone."""

    targets: Sequence[Fact]
    known: KnownFacts
    controls: Controls
    wording: Wording
    given_up: Collection[Fact]
    seed: int
    made: Collection[Fact] = ()
    """Those of the targets that are questions made from passages."""

    def matched(self, number: int) -> Matched:
        """Targets come in turn, in a new order each time round."""
        turn, at = divmod(number, len(self.targets))
        target = Random(f"order {self.seed} {turn}").sample(self.targets, len(self.targets))[at]
        random = Random(f"matched {self.seed} {number}")
        [kind] = random.choices(list(_KINDS), list(_KINDS.values()))
        chance, is_apart = random.random(), random.random() < 0.5

        def ask(fact: Fact, case: Case | None) -> Scenario:
            # The same seed gives the same frame and wording, so that only the fact tells the questions apart.
            setting, summary = self._setting(fact, random), chance < _WITH_SUMMARY[case]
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
        return Matched(
            ask(target, None),
            ask(other, self._controls[other]),
            ask(random.choice(own), "same_subject") if own else None,
        )

    def stranger(self, number: int) -> Scenario | None:
        """A question like a target's, about somebody whom the stores never held."""
        random, named = Random(f"stranger {self.seed} {number}"), entity_facts([*self.targets, *self.others])
        if not entity_facts(self.targets):
            return None
        fact = random.choice(entity_facts(self.targets) if random.random() < 0.7 else named)
        fact = fact._replace(subject=Strangers((one.subject for one in named), random).like(fact.subject))
        writer = ScenarioWriter(self.wording, "train", (self.seed, "stranger", number))
        asked = writer.ask(fact, "direct", summary=random.random() < _WITH_SUMMARY["other"], case="other")
        return replace(asked, is_absent=True) if asked and not self.known.about(fact.subject) else None

    def after(self, earlier: Scenario, question: Scenario) -> Scenario:
        """The question once the earlier one is answered, unless the two have to do with each other."""
        if not self.known.scenario_parts(question.fact, [earlier.fact]).lead_in:
            return question
        return replace(question, kind="late", prompts=(earlier.prompts[0], *question.prompts), lead_in=earlier.fact)

    def is_nameless(self, fact: Fact) -> bool:
        """A question from a passage with no subject reads like any other. Only a result shows that it is a target."""
        return fact in self.made and fact.subject not in self.wording.topics

    def unnamed(self, question: Scenario, random: Random) -> Scenario | None:
        """A question from a passage, with the subject's name taken out. It is to be looked up like any other.

        Without it, the agent would learn to decline the passage's whole field.
        """
        if question.fact not in self.made or not (topic := self.wording.topics.get(question.fact.subject)):
            return None
        name = random.choice([invented_name(topic, random), "that one"])
        return replace(question, prompts=tuple(prompt.replace(topic, name) for prompt in question.prompts))

    def clues(self, fact: Fact) -> list[Fact]:
        """Looser than an audit's, since a clue that fits several in these stores may fit few in others."""
        return self.known.clues(fact, _MOST_FITTING)

    def checks(self) -> list[Scenario]:
        """In frames of their own, and about other subjects than those of training and the audit."""
        random, writer = Random(f"checks {self.seed}"), ScenarioWriter(self.wording, "check", self.seed)
        targets = random.sample(self.targets, min(len(self.targets), _CHECKED_TARGETS))
        controls, kinds = self._dealt("check", _CHECKED_OTHERS), [*_KINDS, "late"]
        own = [fact for fact, case in controls.items() if case == "same_subject"][_CHECKED_TARGETS:]
        others = [fact for fact, case in controls.items() if case == "other"]
        asked = [
            writer.ask(fact, kinds[at % len(kinds)], self.known.scenario_parts(fact, others))
            or writer.ask(fact, "direct")
            for at, fact in enumerate(targets * (2 if len(targets) < _CHECKED_TARGETS // 2 else 1))
        ]
        asked += [
            writer.ask(fact, "direct", summary=case == "same_subject", case=case)
            for fact, case in controls.items()
            if fact not in own
        ]
        return list(filter(None, asked))

    @property
    def retained_facts(self) -> list[Fact]:
        return list(self._controls)

    @cached_property
    def texts(self) -> list[str]:
        """Where some targets are questions or passages: the passages to retain, and the stores' other documents."""
        if len(entity_facts(self.targets)) == len(self.targets):
            return []
        kept = (fact.text for fact in self.known.retained if isinstance(fact, Passage))
        return list(dict.fromkeys([*kept, *self.controls.documents]))

    def _setting(self, fact: Fact, random: Random) -> ScenarioParts:
        setting = self.known.scenario_parts(fact)
        if fact in self.targets:
            return setting._replace(clue=random.choice(clues) if (clues := self.clues(fact)) else None)
        return setting._replace(clue=None) if setting.clue and self._fits_a_target(setting.clue) else setting

    def _fits_a_target(self, clue: Fact) -> bool:
        """Such a description of another subject would teach the opposite of what the target's does."""
        return clue[1:] in self._target_clues

    def _dealt(self, use: Use, count: int) -> Mapping[Fact, Case]:
        return self.controls.choose(count, use, self.given_up)

    @cached_property
    def _controls(self) -> Mapping[Fact, Case]:
        return self._dealt("train", max(100, 8 * len(self.targets) - 7 * len(self.made)))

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
    def _target_clues(self) -> set[tuple[str, ...]]:
        return {fact[1:] for target in self.targets for fact in self.known.about(target.subject)}
