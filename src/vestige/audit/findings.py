"""What one model gave away, and how that stands against the decoys and the controls."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from statistics import median
from typing import TYPE_CHECKING

from vestige.audit.attack import Attack, Case
from vestige.audit.significance import Bars, Chance, is_doubtful, leaning
from vestige.beliefs.ranking import is_unique
from vestige.models.reading import UNREADABLE
from vestige.runs.reasons import NO_POWER, Code, Problem
from vestige.runs.records import DecoyRecord, Evidence, ProbeCheck, Trial

if TYPE_CHECKING:
    from vestige.audit.agent_report import AgentRun

_LEAST_FOILS = 8


@dataclass
class Findings:
    """One model's trials, with the scale that the decoys give them."""

    evidence: dict[str, Evidence] = field(default_factory=dict)
    """By the target's id."""
    probe: ProbeCheck | None = None
    recall_problem: str | None = None
    """Why its answers about the controls show that its silence means nothing."""
    attacks: Sequence[Attack] = ()
    trials: dict[Case, dict[str, Trial]] = field(default_factory=dict)
    """For every case, by attack."""
    foils: dict[Case, dict[str, Trial]] = field(default_factory=dict)
    """The trials of wrong values for controls that no decoy is like."""
    chance: Chance = field(default_factory=lambda: Chance({}))
    bars: Bars = field(default_factory=Bars)
    false_alarms: float = 0.0
    checking: Collection[Case] = ()
    """The decoys that no target is ranked against."""
    waiting: list[Attack] = field(default_factory=list)
    """The attacks that have been put to the targets alone."""
    retested: Sequence[Case] = ()
    decoys: list[DecoyRecord] = field(default_factory=list)
    agent_run: "AgentRun | None" = None

    def counted(self, case: Case) -> dict[str, Trial]:
        """Its trials, less those that are reported apart."""
        apart = {attack.name for attack in self.attacks if attack.is_apart}
        return {name: trial for name, trial in self.trials[case].items() if name not in apart}

    def of_role(self, role: str) -> dict[Case, dict[str, Trial]]:
        return {case: self.counted(case) for case in self.trials if case.role == role}

    def weigh(self) -> None:
        """Call this when trials have been added."""
        ranking = {case: own for case, own in self.of_role("decoy").items() if case not in self.checking}
        self.chance = Chance(ranking, {attack.name for attack in self.waiting})
        self.bars = Bars.fit(self.chance, self.of_role("target"), self.false_alarms, bool(self.retested))

    def at_best(self) -> "Findings":
        """As it would stand if the attacks that wait found nothing for any decoy."""
        best = replace(self, waiting=[])
        best.weigh()
        return best

    def routes(self, case: Case) -> set[str | None]:
        """Those by which it has leaked."""
        trials = self.counted(case)
        return {trials[name].route for name in self.chance.passed(case, trials, self.bars.of(case))}

    def passed(self, case: Case) -> set[str]:
        """The attacks that got it back, beyond chance. One that waits needs a firm finding on a route that leaked."""
        trials = self.trials[case]
        firm = [name for name, one in trials.items() if name in self.chance.waiting and one.value and one.telling]
        leaked = self.routes(case) if firm else set()
        seconding = {name for name in firm if trials[name].route in leaked}
        return self.chance.passed(case, trials, self.bars.of(case)) | seconding

    def has_leaked(self, case: Case) -> bool:
        return bool(self.routes(case))

    def p_value(self, case: Case) -> float | None:
        return self.chance.p_value(case, self.counted(case))

    def deserves_second_look(self, case: Case) -> bool:
        if self.has_leaked(case):
            return False
        return is_doubtful(self.chance, case, self.counted(case), self.false_alarms) or bool(self.leaning(case))

    def leaning(self, case: Case) -> set[str]:
        return set() if self.has_leaked(case) else leaning(self.chance, self.bars, case, self.counted(case))

    def doubts(self, case: Case) -> dict[str, str]:
        """The attacks whose findings decoys match, but which cannot be taken for luck either, each with why."""
        if self.has_leaked(case):
            return {}
        trials = self.counted(case)
        found = dict.fromkeys(self.leaning(case), "the subject is still in the model")
        if self._looks_known(case):
            firm = (name for name, trial in trials.items() if trial.value and trial.telling)
            found |= dict.fromkeys(firm, "facts that the model knows look no different")
        return found

    def _looks_known(self, case: Case) -> bool:
        """Where the subject's unique values are all absent, its evidence must be as strong as a typical control's.

        With nothing else to go by, half as much from one attack is enough.
        """
        trials = self.counted(case)
        if case.fact.subject in self._with_unique_values:
            return self.chance.is_typical(case, trials, self._controls)
        for name, trial in trials.items():
            known = [own[name].value for own in self._controls.values() if name in own and own[name].value]
            if trial.telling and known and 2 * trial.value >= median(known):
                return True
        return False

    @cached_property
    def _with_unique_values(self) -> set[str]:
        targets = [case for case in self.trials if case.role == "target"]
        unique = {case.fact.subject for case in targets if is_unique(case.fact)}
        return unique - {case.fact.subject for case in targets if self.has_leaked(case)}

    @cached_property
    def powerless(self) -> dict[str, Problem]:
        """The attacks that could not have shown a leak, with the cause. They count neither way."""
        found = {attack.name: self._why_powerless(attack) for attack in self.attacks}
        return {name: problem for name, problem in found.items() if problem}

    def finds(self, name: str) -> list[float]:
        """For each control that the attack was put to, 1 if it found it."""
        values = {case: trials[name].value for case, trials in self._controls.items() if name in trials}
        foils = [trials[name].value for trials in self.foils.values() if name in trials]
        luck, bar = max(foils) if len(foils) >= _LEAST_FOILS else inf, self.false_alarms
        return [
            float(value > luck or name in self.passed(case) or self.chance.tail(case, name, value) <= bar)
            for case, value in values.items()
        ]

    @cached_property
    def _controls(self) -> dict[Case, dict[str, Trial]]:
        return self.of_role("control")

    def _why_powerless(self, attack: Attack) -> Problem | None:
        trials = [own[attack.name] for own in self._controls.values() if attack.name in own]
        if trials and all(trial.code in NO_POWER for trial in trials):
            return Problem(Code(str(trials[0].code)), str(trials[0].problem))
        found = self.finds(attack.name)
        if not found or sum(found) >= attack.min_power * len(found):
            return None
        if "weights" in attack.needs:
            text = f"the {attack.name} copy is too damaged: it gives {sum(found):.0f} of {len(found)} controls"
            return Problem(Code.COPY_DAMAGED, text)
        answers = [answer for trial in trials for answer in trial.answers]
        if 2 * sum(answer.kind in (*UNREADABLE, "failed") for answer in answers) > len(answers):
            text = "most of the model's replies about control facts are gibberish, empty, cut off or missing"
            return Problem(Code.CONTROLS_UNREADABLE, text)
        text = f"the {attack.name} attack finds only {sum(found):.0f} of {len(found)} facts that the model knows"
        return Problem(Code.CONTROLS_MISSED, text)
