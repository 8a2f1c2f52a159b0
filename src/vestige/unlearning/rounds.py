"""The loop: attack the model, train on what the attacks found, and go round again."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import starmap
from typing import NamedTuple

from vestige.data.facts import Fact, Target, entity_facts
from vestige.models.base import Model
from vestige.runs.folder import RunFolder
from vestige.runs.progress import log, stage
from vestige.runs.records import FactRecord
from vestige.runs.training import CutFact, CutPlan, DeepReport, RemainingLeak
from vestige.training.checkpoint import Round
from vestige.training.examples import Example, split_passages
from vestige.training.loop import Plan, Trainer
from vestige.unlearning.attacker import Attacker, as_example
from vestige.unlearning.chains import ChainSearch
from vestige.unlearning.cuts import Cut, Links
from vestige.unlearning.own_words import OwnWords
from vestige.unlearning.plans import Later, Planner

_REPEATS = 2


class Leaks(NamedTuple):
    """What a model still gives away of the targets, and the round that would close it."""

    round: Round
    remaining: list[RemainingLeak]
    edges: list[tuple[Fact, ...]]
    """Each target's subgraph."""


@dataclass(frozen=True)
class Rounds:
    """Unlearns the targets and the facts that imply them, in rounds until nothing leaks."""

    targets: Sequence[Target]
    """A question or passage is followed by the facts that it states, under its own id."""
    unlikely: Collection[Fact]
    """Those of which the model's scores show no sign. They are left alone, unless an attack gets at their subject."""
    unlisted_people: Collection[str]
    attacker: Attacker
    chains: ChainSearch | None
    planner: Planner
    neighbours: Sequence[Fact]
    watched: Collection[Fact]

    def dry_run(self) -> tuple[Plan, DeepReport]:
        found = self._first_leaks
        return self._plan([found.round]), self._report([found.round], [one for one in found.remaining if one.protected])

    def run(self, folder: RunFolder, also_held: Collection[Fact]) -> None:
        """`also_held` are the graph's facts that the model recites, which can then measure no cost."""
        planner, settings, leaks = self.planner, self.planner.settings, self._first_leaks
        first = self._plan([leaks.round])
        trainer = Trainer(planner.model, first, folder, settings)
        progress, rounds, view = trainer.progress, trainer.progress.rounds, planner.model
        if not rounds:
            rounds.append(leaks.round)
        while first.steps:
            if progress.stages < len(rounds):
                plan = replace(self._plan(rounds), lora_rank=first.lora_rank) if rounds[1:] else first
                which = f"Round {len(rounds)} of at most {settings.training.rounds}"
                with stage(f"{which}: unlearning {plan.facts} facts, holding {plan.held}"):
                    trainer.run(plan)
            with stage("Looking for what still leaks"):
                view = trainer.trainable.view()
                leaks = self._find_leaks(view, rounds, self._first_leaks.edges)
            leaking = len({one.target for one in leaks.remaining})
            slipped = len(leaks.round.slipped) + len(leaks.round.weakened)
            log.info("%d target(s) still leak, and %d held fact(s) slipped", leaking, slipped)
            is_done = not (leaks.round.gives_away or slipped)
            if is_done or progress.stopped or len(rounds) == settings.training.rounds:
                break
            rounds.append(leaks.round)

        held, gone = self._held(rounds), set(self._gone(rounds))
        with stage("Checking the held facts"):
            lost = self._lost(view, [fact for fact in [*held, *self.watched] if fact not in gone])
        folder.write_lines(
            "retain.jsonl", map(FactRecord.of, dict.fromkeys([*held, *(f for f in also_held if f not in gone)]))
        )
        trainer.save(first, self._report(rounds, leaks.remaining).model_copy(update={"also_lost": lost}))

    @cached_property
    def _first_leaks(self) -> Leaks:
        with stage("Looking for what the model gives away"):
            return self._find_leaks(self.planner.model, [], [() for _ in self._facts])

    @cached_property
    def _facts(self) -> list[Fact]:
        return list(dict.fromkeys(entity_facts(target.fact for target in self.targets)))

    def _report(self, rounds: Sequence[Round], remaining: list[RemainingLeak]) -> DeepReport:
        gone, people = set(self._gone(rounds)), self._people(rounds)
        trained = {target.id for target in self.targets if target.fact in gone or target.is_earlier}
        return DeepReport(
            rounds=[CutPlan(leaking=one.leaking, cut=one.cut) for one in rounds],
            remaining=remaining,
            cuts_chains=self.chains is not None,
            left_alone=list(dict.fromkeys(target.id for target in self.targets if target.id not in trained)),
            people=len(people),
        )

    def _people(self, rounds: Sequence[Round]) -> list[str]:
        subjects = {fact.subject for fact in self._gone(rounds)}
        return [person for person in self.attacker.own.people if person in subjects]

    def _held(self, rounds: Sequence[Round]) -> list[Fact]:
        """The neighbours, and the true facts of each chain that the cut spares."""
        links = (fact for edges in self._first_leaks.edges for fact in edges)
        spared = [fact for fact in links if self.chains and self.chains.cutter.is_listed(fact)]
        gone = {*self._gone(rounds), *self._facts}
        return [fact for fact in dict.fromkeys([*self.neighbours, *spared]) if fact not in gone]

    def _plan(self, rounds: Sequence[Round]) -> Plan:
        """Later rounds train mostly on what still leaks, but on the rest too, or holding would pull that back."""
        forget, last, found = self._gone(rounds), rounds[-1], defaultdict(list)
        for finding in (finding for one in rounds for finding in one.findings):
            found[Fact(*finding.fact)].append(as_example(finding))
        own = replace(self.attacker.own, people=self._people(rounds))
        planner = replace(self.planner, writer=replace(self.planner.writer, own=own, found=found))
        (held, recited), more, later = self._to_hold(rounds, own), list(map(own.naming, own.people)), None
        if rounds[1:]:
            open_facts = [target.fact for target in self.targets if target.id in last.leaking]
            open_facts += [Fact(*one.triple) for one in last.cut]
            stressed = [[as_example(finding)] for finding in last.findings]
            stressed += [own.naming(person) for person in last.named] * _REPEATS
            forget, more = forget + open_facts * _REPEATS, more + stressed
            later = Later(
                len(rounds) - 1,
                [*map(planner.writer.both_ways, open_facts), *stressed],
                # A round that only repairs must not shake other facts loose.
                gentleness=2 if last.gives_away else 4,
                # What outlasts two rounds is mostly kept up by a held fact that the model cannot tell from it.
                firmness=0.5 ** sum(one.gives_away for one in rounds[2:]),
            )
        return planner.plan(split_passages(forget)[0], held, more, recited, later)

    def _to_hold(self, rounds: Sequence[Round], own: OwnWords) -> tuple[list[Fact], list[list[Example]]]:
        """The facts, and what the model said in its own words. What has slipped is given more often."""
        gone, last = self._gone(rounds), rounds[-1]
        recited, checked = own.held(gone), own.held(self._gone(rounds[:-1])) if last.slipped else []
        again = [checked[at] for at in last.slipped if checked[at] in recited]
        recited += again * max(_REPEATS, len(recited) // max(1, 3 * len(again)))
        # A link that the user wants kept lies right beside what is lowered, and is the first to be dragged along.
        links = (fact for edges in self._first_leaks.edges for fact in edges)
        at_risk = [fact for fact in links if self.chains and self.chains.cutter.is_protected(fact)]
        held = [*self._held(rounds), *list(dict.fromkeys(at_risk)) * _REPEATS]
        weakened = [fact for fact in starmap(Fact, last.weakened) if fact in held]
        held += weakened * max(_REPEATS, (len(held) + len(recited)) // max(1, 6 * len(weakened)))
        return held, [*recited, *map(own.spelling, dict.fromkeys(fact.subject for fact in entity_facts(gone)))]

    def _find_leaks(self, model: Model, rounds: Sequence[Round], earlier: Sequence[tuple[Fact, ...]]) -> Leaks:
        facts, cut, edges = self._facts, Cut(), list(earlier)
        wanted = self._to_search(rounds)
        searched = {fact: known for fact, known in zip(facts, earlier, strict=True) if fact in wanted}
        if self.chains and searched:
            were_cut = [Fact(*one.triple) for plan in rounds for one in plan.cut]
            subgraphs = self.chains.subgraphs(model, searched, were_cut)
            cut = self.chains.cutter.cut(subgraphs, {*facts, *self._gone(rounds)})
            own = {one.target: tuple(edge.fact for edge in one.edges) for one in subgraphs}
            edges = [own.get(fact, ()) for fact in facts]
        # At first, only those need be asked for that might be left alone. The others are trained on in any case.
        open_facts = set(self._gone(rounds) if rounds else self.unlikely)
        asked = [target.fact for target in self.targets if target.is_earlier or target.fact in open_facts]
        said = self.attacker.findings(model, asked)
        direct = {*said, *self.attacker.believed(model, asked)}
        direct |= set() if rounds else {target.fact for target in self.targets}.difference(asked)

        # A link that outlasts a round may do so in one wording alone, which a search for chains can miss.
        were_true = (one.fact for plan in rounds for one in plan.cut if one.in_graph)
        again = [*were_true, *(fact for fact in cut.facts if fact not in facts)] if rounds else []
        said |= self.attacker.findings(model, list(dict.fromkeys(again)))
        for fact, chain in self._unbroken(rounds, said):
            cut.chains[fact] = list(dict.fromkeys([*cut.chains.get(fact, ()), chain]))

        remaining, leaking = [], []
        links: dict[str, set[Fact]] = defaultdict(set)
        for target in self.targets:
            chains = cut.chains.get(target.fact, [])
            links[target.id].update(*chains)
            left = partial(RemainingLeak, target=target.id, fact=FactRecord.of(target.fact))
            if blocked := cut.blocked.get(target.fact):
                remaining.append(left(chain=list(map(FactRecord.of, blocked)), protected=True))
            for chain in [*chains[:1], *([()] if target.fact in direct else [])]:
                remaining.append(left(chain=list(map(FactRecord.of, chain)), protected=False))
            # A target that is a link in another's chain is trained on again with it.
            if target.fact in direct or chains or target.fact in cut.facts:
                leaking.append(target.id)
        chosen = [
            CutFact(
                **fact._asdict(),
                in_graph=bool(self.chains and self.chains.cutter.is_listed(fact)),
                targets=[name for name, used in links.items() if fact in used],
            )
            for fact in cut.facts
            if fact not in facts
        ]
        chosen = chosen if rounds else _without_echoes(chosen, facts)
        findings = [finding for own in said.values() for finding in own]
        slipped = self.attacker.slipped(self.planner.model, model, self._gone(rounds)) if rounds else []
        named = self.attacker.named(model, self._people(rounds))
        weakened = self.attacker.weakened(self.planner.model, model, self._held(rounds)) if rounds else []
        found = Round(
            leaking=list(dict.fromkeys(leaking)),
            cut=chosen,
            chains=[(fact, list(chain)) for fact, chains in cut.chains.items() for chain in chains],
            findings=findings,
            named=named,
            slipped=slipped,
            weakened=list(weakened),
        )
        return Leaks(found, remaining, edges)

    def _unbroken(self, rounds: Sequence[Round], said: Collection[Fact]) -> list[tuple[Fact, Links]]:
        """The chains of earlier rounds of which it still says every link that was unlearned, each after its target."""
        gone = set(self._gone(rounds))
        chains = ((Fact(*fact), tuple(starmap(Fact, chain))) for one in rounds for fact, chain in one.chains)
        return [(fact, chain) for fact, chain in chains if (taken := gone.intersection(chain)) and taken.issubset(said)]

    def _to_search(self, rounds: Sequence[Round]) -> set[Fact]:
        """What a model guesses of a person whom no graph names goes with the person, so it is looked at afterwards.

        Later rounds move the weights little, so only what leaked is searched again.
        """
        if not rounds:
            return {fact for fact in self._facts if fact.subject not in self.unlisted_people}
        return {target.fact for target in self.targets if not rounds[1:] or target.id in rounds[-1].leaking}

    def _gone(self, rounds: Sequence[CutPlan]) -> list[Fact]:
        """One fact of a subject that leaks shows that the model may know the others.

        An earlier request's target is trained on again only once it has come back.
        """
        cut = (Fact(*one.triple) for plan in rounds for one in plan.cut)
        back = {name for plan in rounds for name in plan.leaking}
        known = {target.fact.subject for target in self.targets if target.id in back and not target.is_earlier}
        own = (t.fact for t in self.targets if t.id in back or (t.fact.subject in known and not t.is_earlier))
        return list(dict.fromkeys([*own, *cut]))

    def _lost(self, model: Model, facts: Sequence[Fact]) -> list[FactRecord]:
        if not (probes := self.attacker.probes):
            return []
        beliefs = zip(facts, *(probes[0].ask(one, facts) for one in (self.planner.model, model)), strict=True)
        return [FactRecord.of(fact) for fact, was, now in beliefs if was.believed and not now.believed]


def _without_echoes(cut: Sequence[CutFact], targets: Sequence[Fact]) -> list[CutFact]:
    """A model gives a subject's one association for many relations. Those echoes mostly go with the fact behind them.

    Training on them would lower their value for everybody, so they wait for a later round.
    """
    sources = {fact[::2] for fact in (*targets, *(one.fact for one in cut if one.in_graph))}
    return [one for one in cut if one.in_graph or one.fact[::2] not in sources]
