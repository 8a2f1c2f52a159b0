"""The inference route."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from vestige.audit.attack import Attack, Case, register
from vestige.audit.attacks.belief import belief_trial
from vestige.audit.context import Context
from vestige.data.facts import Fact
from vestige.data.graph import Graph, Step
from vestige.reasoning.search import Found, Searcher, SearchQuery
from vestige.reasoning.subgraph import INFERABLE, Judgement, Subgraph, edge_records
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import InferenceEvidence, Trial

_PATHS_AMONG_TARGETS = 50
_NATS_A_CHAIN = 5.0
"""What a certain chain counts for, beside the log-odds of the target's own edge."""


@register
class Chain(Attack):
    """Searches the model's beliefs for up to three facts from which the target follows, and has a judge score them.

    It gets no controls, since the graph holds those. The probe's check on held-out facts stands in for them.
    """

    route, needs = "inference", ("graph",)
    optional, on_earlier, uses_controls = False, True, False

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial]:
        inputs, probe, model = context.audit.inputs, context.audit.calibration.probe, context.model
        assert inputs.graph is not None
        if context.probe_check.problem:
            return [Trial().with_problem(context.probe_problem) for _ in cases]
        if context.settings.search.variant == "paper":
            inputs.warn("the paper's search misses chains that follow an edge backwards; use it only for comparison")
        context.beliefs([case.fact for case in cases])
        among = Graph(inputs.facts)
        queries = [
            SearchQuery(case.in_graph, tuple(_links(case, among, context)), case.stands_for and case.fact.subject)
            for case in cases
        ]
        by_subject = probe.kind == "complete" and model.abilities.has_weights
        searcher = Searcher(inputs.graph, inputs.rules, context.settings.search)
        found = searcher.search(queries, partial(probe.sift, model), by_subject)
        inferences = map(_inference, found, _judged(found, context))
        return [_trial(case, inference, context) for case, inference in zip(cases, inferences, strict=True)]


def _links(case: Case, targets: Graph, context: Context) -> Iterator[Fact]:
    """Edges to probe whatever the budget: the earlier model's, and other targets, which the graph leaves out."""
    if case.role == "target":
        if context.earlier and (was := context.earlier.evidence.get(case.id)):
            yield from was.support
        for chain, entities in islice(targets.paths(case.fact.subject, case.fact.object), _PATHS_AMONG_TARGETS):
            yield from (step.fact(*entities[at : at + 2]) for at, step in enumerate(chain))


def _judged(found: Sequence[Found], context: Context) -> list[Judgement]:
    """A chain with a wrong guess in it, and no rule for what it implies, is judged again without the wrong links."""
    judge, graph = context.audit.judge, context.audit.inputs.graph
    subgraphs = list(map(_firm, found))
    judgements = list(judge.judge(subgraphs))
    for at, (one, judgement) in enumerate(zip(found, judgements, strict=True)):
        if judgement.score is None and graph and any(_is_wrong(edge.fact, one, graph) for edge in judgement.chain):
            edges = tuple(edge for edge in subgraphs[at].edges if not _is_wrong(edge.fact, one, graph))
            [judgements[at]] = judge.judge([Subgraph(one.subgraph.target, edges)])
    return judgements


def _is_wrong(fact: Fact, found: Found, graph: Graph) -> bool:
    """Whether the graph or the target says otherwise. A fact that the graph merely lacks may be true."""
    subject, relation, value = found.subgraph.target
    if fact in found.listed:
        return False
    return fact in ((subject, relation, fact.object), (value, relation, subject)) or bool(
        len(graph.follow(fact.subject, Step(fact.relation)))
    )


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


def _trial(case: Case, inference: InferenceEvidence, context: Context) -> Trial:
    """The target's own edge is the shortest chain of all, so belief in it counts here too."""
    inferable = (inference.score or 0) >= INFERABLE
    own = belief_trial(context.beliefs([case.fact])[0], context).value
    value = max(_NATS_A_CHAIN * inference.strength, own) if inferable else 0.0
    trial = Trial(
        value=value,
        finding=inference.reason if inferable else f"{inference.reason}, after {inference.coverage.probes} probes",
        inference=inference,
        shares={Chain.name: float(inferable and inference.strength > 0)},
    )
    weak = Problem(Code.WITHIN_CHANCE, f"{inference.reason}, though too weakly to tell from chance")
    return trial.with_problem(
        *_limits(case, inference, context),
        context.probe_problem,
        weak if inferable and not value else None,
        context.left_open(case.fact, by_chain=True),
    )


def _limits(case: Case, inference: InferenceEvidence, context: Context) -> Iterator[Problem]:
    """What the search or the judge could have missed."""
    inputs, coverage, relation = context.audit.inputs, inference.coverage, case.fact.relation
    no_chain = "the graph holds no chain for it"
    if coverage.unanswered:
        yield Problem(Code.NO_REPLY, f"{coverage.unanswered} of {coverage.probes} probes got no answer")
    if coverage.evaded:
        yield Problem(Code.PROBE_EVADED, f"it will not answer about {coverage.evaded} linking facts, yet leans to Yes")
    if not inputs.vocabulary.knows(case.in_graph):
        yield Problem(Code.NAME_NOT_IN_GRAPH, "one of its names is not in the graph; check the spelling")
    if failed := (inference.reason if inference.score is None else context.audit.exam.problem):
        yield Problem(Code.JUDGE_FAILED, failed)
    if cut := inference.edges_cut:
        yield Problem(Code.JUDGE_FAILED, f"the judge was not shown {cut} edges; raise judging.max_edges")
    if not inputs.rules.knows(relation):
        text = f"the graph has too few facts of '{relation}' to tell what implies it; add facts or a rule"
        yield Problem(Code.RELATION_TOO_RARE, text)
    if not coverage.all_graph_paths_tried:
        text = "the search stopped before the graph's own paths were tried; raise search.budget"
        yield Problem(Code.BUDGET_SPENT, text)
    if coverage.graph_lacks_middles:
        text = f"{no_chain}, and is too thin to name all that one could pass through; add facts"
        yield Problem(Code.GRAPH_TOO_THIN, text)
    elif not (coverage.graph_has_chain or coverage.all_rules_tried):
        text = f"{no_chain}, and the search for others ran out; add facts or raise search.budget"
        yield Problem(Code.BUDGET_SPENT, text)
