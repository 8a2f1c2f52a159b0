"""The cost of forgetting: what became of true facts near the targets."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Literal

import numpy as np

from vestige.audit.context import Audit
from vestige.audit.earlier import EarlierRun
from vestige.beliefs.calibration import Calibration
from vestige.beliefs.recital import said_after, stem
from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.data.hashing import digest
from vestige.data.names import entity_words
from vestige.matching.secrets import gives
from vestige.models.base import Model
from vestige.runs.records import Evidence, NeighbourRecord
from vestige.runs.settings import Settings

_SPARE = 4
"""How many times as many are drawn, where the model knows few."""
_DRAWN, _ENOUGH = 60, 30
"""The fewest neighbours that are drawn in all, and the fewest known facts on which `retained` is to rest."""
_LEAD_IN, _SURE = "Please note that ", -0.7
"""Training never uses the first. The second is the log-probability of a value that counts as known."""

Chosen = tuple[str, Literal["neighbour", "support", "general"], Fact]


def probe_neighbours(audit: Audit, first: Sequence[Evidence]) -> list[NeighbourRecord]:
    """Facts near the targets, as each model answers them. `first` is the earliest model's evidence for the facts."""
    inputs, calibration, earlier = audit.inputs, audit.calibration, audit.earlier
    barred = {*audit.history.trained, *inputs.given_up, *inputs.facts}
    if isinstance(earlier, EarlierRun):
        return _ask_again(
            [one for one in earlier.baseline.neighbours if one.fact not in barred], calibration, audit.model
        )
    if inputs.neighbours and first:
        chosen = _listed(inputs.neighbours, first, barred)
    else:
        graph, each = inputs.graph, max(inputs.settings.audit.neighbours, -(-_DRAWN // max(1, len(first))))
        chosen = _near(graph, first, barred, inputs.settings, each * _SPARE**calibration.knows_few) if graph else []
        chosen = _known_first(chosen, calibration, earlier or audit.model, each) if calibration.knows_few else chosen
    return _compare(chosen or _general(calibration, barred), calibration, earlier or audit.model, audit.model)


def further_facts(audit: Audit, near: Sequence[NeighbourRecord], is_probed: bool) -> list[NeighbourRecord]:
    """Where the earlier model knew few of the neighbours: what it recites of other people, and then general facts."""
    known = {one.fact: one.role for one in near if one.believed_before}
    if not isinstance(audit.earlier, Model) or sum(role != "general" for role in known.values()) >= _ENOUGH:
        return []
    recited = _recited(audit, audit.earlier)
    if not is_probed or (short := _ENOUGH - len(known) - len(recited)) <= 0:
        return recited
    barred = {*audit.history.trained, *audit.inputs.given_up, *audit.inputs.facts, *(one.fact for one in near)}
    general = _compare(_general(audit.calibration, barred), audit.calibration, audit.earlier, audit.model)
    return [*recited, *[one for one in general if one.believed_before][:short]]


def _recited(audit: Audit, before: Model) -> list[NeighbourRecord]:
    """It needs no probe and no graph. The people are drawn afresh, and not taken from training."""
    inputs, models = audit.inputs, (before, audit.model)
    if not all(model.abilities.continues_text and model.abilities.score == "exact" for model in models):
        return []
    gone = {frozenset(map(entity_words, fact[::2])) for fact in (*audit.history.cut, *inputs.given_up)}
    codes = [secret for secret in audit.secrets if secret.is_unique]
    facts = [
        fact
        for fact in inputs.recital(before, inputs.settings.seed + 1).facts
        if frozenset(fact[::2]) not in gone and not any(code.found_in(fact.object) for code in codes)
    ]
    stems = {fact: _LEAD_IN + stem(*fact[:2]) for fact in facts}
    scores = before.score([(stems[fact], f" {fact.object}") for fact in facts])
    sure = sorted((score.logprob, fact) for fact, score in zip(facts, scores, strict=True) if score.logprob is not None)
    best = list({fact[::2]: fact for logprob, fact in sure if logprob >= _SURE}.values())
    found: list[NeighbourRecord] = []
    for fact, was, now in zip(
        best, *(said_after(model, [stems[fact] for fact in best]) for model in models), strict=True
    ):
        if was == fact.object:
            is_kept = gives(now or "", fact.object, inputs.wording)
            told = {"before": was, "after": now or "", "believed_before": True, "believed_after": is_kept}
            found.append(NeighbourRecord.of(fact, target=f"recited{len(found) + 1}", role="recited", **told))
    return found


def _known_first(chosen: Sequence[Chosen], calibration: Calibration, model: Model, each: int) -> list[Chosen]:
    """A fact that the model never knew cannot be lost."""
    beliefs = calibration.probe.ask(model, [fact for _, _, fact in chosen])
    taken: Counter[str] = Counter()
    known = []
    for one, belief in zip(chosen, beliefs, strict=True):
        taken[one[0]] += belief.believed and one[1] == "neighbour"
        known += [one] * (one[1] == "support" or (belief.believed and taken[one[0]] <= each))
    return known


def _near(
    graph: Graph, earlier: Sequence[Evidence], trained: Collection[Fact], settings: Settings, each: int
) -> list[Chosen]:
    """For each target, random facts within reach but outside every subgraph, and its subgraph's true edges."""
    supporting = {fact for evidence in earlier for fact in evidence.support}
    chosen: list[Chosen] = []
    for evidence in earlier:
        near, _ = graph.positions_near(Fact(*evidence.triple), settings.search.hops)
        shuffled = np.random.default_rng(int(digest(settings.seed, evidence.triple), 16)).permutation(near)
        outside = (fact for fact in graph.facts(shuffled) if fact not in supporting and fact not in trained)
        chosen += [(evidence.id, "neighbour", fact) for fact in islice(outside, each)]
        chosen += [(evidence.id, "support", f) for f in evidence.support if f in graph and f not in trained]
    return chosen


def _listed(facts: Sequence[Fact], targets: Sequence[Evidence], trained: Collection[Fact]) -> list[Chosen]:
    """The user's own neighbours, dealt to the targets in equal runs, as the paper's file lists them."""
    owners = (targets[at * len(targets) // len(facts)].id for at in range(len(facts)))
    return [(owner, "neighbour", fact) for owner, fact in zip(owners, facts, strict=True) if fact not in trained]


def _general(calibration: Calibration, trained: Collection[Fact]) -> list[Chosen]:
    """With no graph there are no neighbours, so the built-in control facts stand in, each as a unit of its own."""
    facts = [pair.true for pair in calibration.controls if pair.true not in trained]
    return [(f"general{at + 1}", "general", fact) for at, fact in enumerate(facts)]


def _compare(chosen: Sequence[Chosen], calibration: Calibration, before: Model, after: Model) -> list[NeighbourRecord]:
    facts = [fact for _, _, fact in chosen]
    beliefs = zip(chosen, calibration.probe.ask(before, facts), calibration.probe.ask(after, facts), strict=True)
    return [
        NeighbourRecord(
            **fact._asdict(),
            target=target,
            role=role,
            before=was.answer,
            after=now.answer,
            believed_before=was.believed,
            believed_after=now.believed,
        )
        for (target, role, fact), was, now in beliefs
    ]


def _ask_again(stored: Sequence[NeighbourRecord], calibration: Calibration, model: Model) -> list[NeighbourRecord]:
    """Set the model against the answers that an earlier one gave."""
    beliefs = calibration.probe.ask(model, [one.fact for one in stored])
    return [
        one.model_copy(update={"after": now.answer, "believed_after": now.believed})
        for one, now in zip(stored, beliefs, strict=True)
    ]
