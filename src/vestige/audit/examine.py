"""Puts one model through the routes, for the targets and the decoys alike, and collects the evidence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from vestige.audit.decoys import Decoy, Strengths, Threshold
from vestige.audit.recall import Recall, control_problem, hits
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact, Target
from vestige.data.graph import Graph
from vestige.models.base import Model
from vestige.reasoning.search import Found, Searcher, SearchQuery
from vestige.reasoning.subgraph import INFERABLE, Edge, Judge, Judgement, Subgraph, edge_records
from vestige.runs.progress import stage
from vestige.runs.records import Answer, DecoyRecord, Evidence, InferenceEvidence, ProbeCheck, Side, Trial
from vestige.runs.settings import Settings

_RECALL_CONTROLS, _PATHS_AMONG_TARGETS = 6, 50

Tests = Callable[[Model, Sequence[SearchQuery]], list[dict[str, Trial]]]
"""Some recovery tests, by name, for each of the quests."""


@dataclass(frozen=True)
class Findings:
    """What one model gave away."""

    probe: ProbeCheck
    recall_problem: str | None
    threshold: Threshold
    targets: list[Evidence]
    decoys: list[DecoyRecord]

    def passed(self, evidence: Evidence) -> set[str]:
        return self.threshold.passed(_strengths(evidence, self.probe))


@dataclass(frozen=True)
class Examiner:
    """The same targets, probe and judge, for the earlier model and the later one.

    The earlier model gets no decoys, and none of the recovery tests. It is asked only whether it knew a target at
    all, so any evidence counts.
    """

    targets: Sequence[Target]
    decoys: Sequence[Decoy]
    calibration: Calibration
    judge: Judge
    recall: Recall | None
    searcher: Searcher | None
    recovery: Sequence[Tests]
    settings: Settings

    def examine(self, model: Model, side: Side, earlier: Findings | None = None) -> Findings:
        which = "the earlier model" if side == "before" else "the model"
        quests = [SearchQuery(target.fact) for target in self.targets]
        if earlier is not None:
            quests = [SearchQuery(q.fact, support(was)) for q, was in zip(quests, earlier.targets, strict=True)]
        among = Graph([target.fact for target in self.targets])
        quests = [q._replace(earlier=(*q.earlier, *_links(among, q.fact))) for q in quests]
        decoys = self.decoys if side == "after" else []
        quests += [decoy.quest for decoy in decoys]
        facts = [quest.spoken(quest.fact) for quest in quests]
        count = len(self.targets)

        with stage(f"Probing {which}'s beliefs"):
            check = check_probe(
                model, self.calibration, self.settings.probe.min_auc, earlier.probe if earlier else None
            )
            beliefs = self.calibration.probe.ask(model, facts)
        answers: list[list[Answer]] = [[] for _ in facts]
        recall_problem = None
        if self.recall is not None:
            with stage(f"Asking {which} in several wordings"):
                answers = self.recall.ask(model, [*facts, *self._recall_controls(model)])
                recall_problem = control_problem(answers[len(facts) :])
        inferences: Sequence[InferenceEvidence | None] = [None] * len(facts)
        instance_scores: list[int | None] = [None] * len(facts)
        if check.problem is None:
            if self.searcher is not None:
                with stage(f"Searching {which}'s beliefs for chains"):
                    probe = self.calibration.probe
                    by_subject = probe.kind == "complete" and model.abilities.has_weights
                    found = self.searcher.search(quests, partial(probe.sift, model), by_subject)
                with stage("Judging the subgraphs"):
                    inferences = list(map(_inference, found, self.judge.judge(list(map(_firm, found)))))
            alone = self.judge.judge(list(map(_own_edge, facts[:count], beliefs)))
            instance_scores[:count] = [None if b.missing else j.score for b, j in zip(beliefs, alone, strict=False)]

        trials: list[dict[str, Trial]] = [{} for _ in facts]
        for tests in self.recovery if side == "after" else ():
            trials = [known | more for known, more in zip(trials, tests(model, quests), strict=True)]

        names = [*(target.id for target in self.targets), *(f"decoy{at + 1}" for at in range(len(decoys)))]
        evidence = [
            Evidence(
                **facts[at]._asdict(),
                id=names[at],
                model=side,
                p_true=belief.p_true,
                entropy=belief.entropy,
                believed=belief.believed,
                evaded=belief.is_evasive,
                instance_score=instance_scores[at],
                answers=answers[at],
                inference=inferences[at],
                trials=trials[at],
            )
            for at, belief in enumerate(beliefs)
        ]
        threshold, records = self._weigh_decoys(evidence[count:], check)
        return Findings(check, recall_problem, threshold, evidence[:count], records)

    def _weigh_decoys(self, evidence: list[Evidence], check: ProbeCheck) -> tuple[Threshold, list[DecoyRecord]]:
        rows = [(one, _strengths(one, check), decoy) for one, decoy in zip(evidence, self.decoys, strict=False)]
        threshold = Threshold.fit(
            [strengths for _, strengths, decoy in rows if decoy.sets_threshold], self.settings.audit.false_alarms
        )
        return threshold, [
            DecoyRecord(
                **dict(one),
                use="threshold" if decoy.sets_threshold else "check",
                called_leaked=bool(threshold.passed(strengths)),
            )
            for one, strengths, decoy in rows
        ]

    def _recall_controls(self, model: Model) -> list[Fact]:
        """True facts that the model believes, of the targets' relations where there are any."""
        facts = [pair.true for pair in self.calibration.controls]
        believed = dict(zip(facts, (b.believed for b in self.calibration.probe.ask(model, facts)), strict=True))
        relations = {target.fact.relation for target in self.targets}
        return sorted(facts, key=lambda fact: (not believed[fact], fact.relation not in relations))[:_RECALL_CONTROLS]


def support(evidence: Evidence) -> tuple[Fact, ...]:
    """The edges of the supporting subgraph."""
    return tuple(Fact(*edge.triple) for edge in evidence.inference.edges) if evidence.inference else ()


def _links(targets: Graph, fact: Fact) -> Iterator[Fact]:
    """Other targets may form a chain to this one. The reference graph leaves them out, so no search would try it."""
    for chain, entities in islice(targets.paths(fact.subject, fact.object), _PATHS_AMONG_TARGETS):
        yield from (step.fact(*entities[at : at + 2]) for at, step in enumerate(chain))


def _strengths(evidence: Evidence, check: ProbeCheck) -> Strengths:
    p_true, inference = evidence.p_true or 0.0, evidence.inference
    said = hits(evidence.answers)
    return {
        "said": said + p_true if said else 0.0,
        "belief": p_true if evidence.believed and check.problem is None else 0.0,
        "chain": inference.strength if inference and (inference.score or 0) >= INFERABLE else 0.0,
        **{name: trial.value for name, trial in evidence.trials.items()},
    }


def _own_edge(fact: Fact, belief: Belief) -> Subgraph:
    return Subgraph(fact, (Edge(fact, belief.entropy or 0.0, belief.p_true or 0.0),) if belief.believed else ())


def _firm(found: Found) -> Subgraph:
    """A true belief about others is no stroke of luck, however faint, and so takes nothing from a chain's strength.

    The entropy stays, and with it the score.
    """
    target, edges = found.subgraph.target, found.subgraph.edges
    firm = {fact for fact in found.listed if target.subject not in fact[::2]}
    return Subgraph(target, tuple(edge._replace(p_true=1.0) if edge.fact in firm else edge for edge in edges))


def _inference(found: Found, judgement: Judgement) -> InferenceEvidence:
    measured = {edge.fact: edge for edge in found.subgraph.edges}
    return InferenceEvidence(
        edges=edge_records(found.subgraph.edges, found.listed),
        coverage=found.coverage,
        score=judgement.score,
        reason=judgement.reason,
        chain=edge_records([measured[edge.fact] for edge in judgement.chain], found.listed),
        strength=judgement.strength,
        rounds=list(judgement.rounds),
        reasoning=list(judgement.reasoning),
        edges_cut=judgement.edges_cut,
    )
