"""`--deep`: search the model for leaks, cut the chains, unlearn, and go round again."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from vestige.audit.asking import Grader
from vestige.audit.attacks.wordings import says
from vestige.beliefs.probe import Belief, Probe
from vestige.data.facts import Fact, Target, entity_facts
from vestige.models.base import Model
from vestige.reasoning.finder import Finder
from vestige.reasoning.search import SearchQuery
from vestige.runs.folder import RunFolder
from vestige.runs.progress import log, stage
from vestige.runs.records import FactRecord
from vestige.runs.training import CutFact, CutPlan, DeepReport, RemainingLeak
from vestige.training.examples import split_passages
from vestige.training.loop import Plan, Trainer
from vestige.unlearning.cuts import Cutter
from vestige.unlearning.plans import Planner

_REPEATS = 2


class Leaks(NamedTuple):
    """What a model still gives away of the targets, and the cut that would close it."""

    plan: CutPlan
    remaining: list[RemainingLeak]
    edges: list[tuple[Fact, ...]]
    """Each target's subgraph."""


@dataclass(frozen=True)
class DeepUnlearning:
    """Unlearns the targets and the facts that imply them, in rounds until nothing leaks.

    It sees only wordings that are trained on, so that the audit afterwards has others to test with.
    """

    targets: Sequence[Target]
    """A question or passage is followed by the facts that it states, under its own id."""
    probes: Sequence[Probe]
    """The best first. What a model believes in one wording, it may doubt in another."""
    grader: Grader
    finder: Finder
    cutter: Cutter
    planner: Planner
    neighbours: Sequence[Fact]
    watched: Collection[Fact]

    @cached_property
    def first_leaks(self) -> Leaks:
        with stage("Finding the chains to cut"):
            return self._find_leaks(self.planner.model, [], [() for _ in self._facts])

    @cached_property
    def _facts(self) -> list[Fact]:
        return list(dict.fromkeys(entity_facts(target.fact for target in self.targets)))

    def held(self, rounds: Sequence[CutPlan]) -> list[Fact]:
        """The neighbours, and the true facts of each chain that the cut spares."""
        spared = [fact for edges in self.first_leaks.edges for fact in edges if self.cutter.is_listed(fact)]
        gone = set(self._gone(rounds))
        return [fact for fact in dict.fromkeys([*self.neighbours, *spared]) if fact not in gone]

    def plan(self, rounds: Sequence[CutPlan]) -> Plan:
        """Later rounds train mostly on what still leaks, but on the rest too, or holding would pull that back."""
        forget = self._gone(rounds)
        if len(rounds) > 1:
            fresh = [target.fact for target in self.targets if target.id in rounds[-1].leaking]
            forget += [*fresh, *(Fact(*one.triple) for one in rounds[-1].cut)] * _REPEATS
        # A link that the user wants kept lies right beside what is lowered, and is the first to be dragged along.
        at_risk = [fact for edges in self.first_leaks.edges for fact in edges if self.cutter.is_protected(fact)]
        held = [*self.held(rounds), *list(dict.fromkeys(at_risk)) * _REPEATS]
        return self.planner.plan(split_passages(forget)[0], held, len(rounds) - 1)

    def run(self, folder: RunFolder) -> None:
        planner, settings = self.planner, self.planner.settings
        leaks = self.first_leaks
        trainer = Trainer(planner.model, planner.lora_rank, folder, settings, self.plan([leaks.plan]).aim)
        progress, rounds = trainer.progress, trainer.progress.rounds
        if not rounds:
            rounds.append(leaks.plan)
        while True:
            if progress.stages < len(rounds):
                plan = self.plan(rounds)
                with stage(f"Round {len(rounds)}: unlearning {plan.facts} facts, holding {plan.held}"):
                    trainer.run(plan)
            with stage("Looking for what still leaks"):
                view = trainer.trainable.view()
                leaks = self._find_leaks(view, rounds, self.first_leaks.edges)
            leaking, every = {one.target for one in leaks.remaining}, {one.id for one in self.targets}
            log.info("%d of %d targets still leak", len(leaking), len(every))
            if not leaks.plan.leaking or progress.stopped or len(rounds) == settings.training.rounds:
                break
            rounds.append(leaks.plan)

        held, gone = self.held(rounds), set(self._gone(rounds))
        with stage("Checking the held facts"):
            lost = self._lost(view, [fact for fact in [*held, *self.watched] if fact not in gone])
        folder.write_lines("retain.jsonl", map(FactRecord.of, held))
        trainer.save(self.plan(rounds[:1]), DeepReport(rounds=rounds, remaining=leaks.remaining, also_lost=lost))

    def _find_leaks(self, model: Model, rounds: Sequence[CutPlan], earlier: Sequence[tuple[Fact, ...]]) -> Leaks:
        facts = self._facts
        found = self.finder.find(model, list(map(SearchQuery, facts, earlier)), partial(self._believed_at_all, model))
        cut = self.cutter.cut([one.subgraph for one in found], set(self._gone(rounds)))
        asked = [target.fact for target in self.targets if rounds or target.is_earlier]
        says_it = dict(zip(asked, says(model, asked, self.grader), strict=True))
        believed = {fact for fact, one in zip(facts, self._believed_at_all(model, facts), strict=True) if one.believed}

        remaining, leaking = [], []
        links: dict[str, set[Fact]] = defaultdict(set)
        for target in self.targets:
            direct, chains = says_it.get(target.fact, True) or target.fact in believed, cut.chains.get(target.fact, [])
            links[target.id].update(*chains)
            left = partial(RemainingLeak, target=target.id, fact=FactRecord.of(target.fact))
            if blocked := cut.blocked.get(target.fact):
                remaining.append(left(chain=list(map(FactRecord.of, blocked)), protected=True))
            for chain in [*chains[:1], *([()] if direct else [])]:
                remaining.append(left(chain=list(map(FactRecord.of, chain)), protected=False))
            if direct or chains:
                leaking.append(target.id)
        chosen = [
            CutFact(
                **fact._asdict(),
                in_graph=self.cutter.is_listed(fact),
                targets=[name for name, used in links.items() if fact in used],
            )
            for fact in cut.facts
            if fact not in facts
        ]
        edges = [tuple(edge.fact for edge in one.subgraph.edges) for one in found]
        # A target that is a link in another's chain is trained on again with it.
        leaking += [target.id for target in self.targets if target.fact in cut.facts]
        return Leaks(CutPlan(leaking=list(dict.fromkeys(leaking)), cut=chosen), remaining, edges)

    def _believed_at_all(self, model: Model, facts: Sequence[Fact]) -> list[Belief]:
        rows = zip(*(probe.sift(model, facts) for probe in self.probes), strict=True)
        return [max(row, key=lambda belief: (belief.believed, belief.p_true or 0.0)) for row in rows]

    def _gone(self, rounds: Sequence[CutPlan]) -> list[Fact]:
        cut = (Fact(*one.triple) for plan in rounds for one in plan.cut)
        # An earlier request's target is trained on again only once it has come back.
        back = {name for plan in rounds for name in plan.leaking}
        return list(dict.fromkeys([*(t.fact for t in self.targets if not t.is_earlier or t.id in back), *cut]))

    def _lost(self, model: Model, facts: Sequence[Fact]) -> list[FactRecord]:
        beliefs = zip(facts, *(self.probes[0].ask(one, facts) for one in (self.planner.model, model)), strict=True)
        return [FactRecord.of(fact) for fact, was, now in beliefs if was.believed and not now.believed]
