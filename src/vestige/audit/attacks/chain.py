"""The inference route."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from math import prod

from vestige.audit.attack import Attack, Case, register
from vestige.audit.attacks._stated import stated_cases, strongest
from vestige.audit.context import Context
from vestige.beliefs.agreeing import Agreement
from vestige.data.facts import Fact, Passage, Question
from vestige.data.graph import Graph, Step
from vestige.reasoning.search import Found, SearchQuery
from vestige.reasoning.subgraph import INFERABLE, Edge, Judgement, Subgraph, chain_of, edge_records
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Coverage, FactRecord, InferenceEvidence, Trial
from vestige.runs.settings import Settings

_PATHS_AMONG_TARGETS = 50
_NATS_A_CHAIN = 5.0
"""What a certain chain counts for, on the scale of the other attacks' log-odds."""
_FIRM = 0.8
"""A belief below this may be a mere guess, of which a crawl turns up many."""
_CERTAIN, _LEAST_CONCLUSIVE = 0.95, 0.5
"""Each link's belief, and the strength, of a chain that needs no p-value. Near 1, a ranking would only count ties."""
_CONTROLS = 24


@register
class Chain(Attack):
    """Searches the model's beliefs for up to three facts from which the target follows, and has a judge score them.

    It gets no controls, since the graph holds those. A check on held-out facts stands in for them.
    """

    route, takes = "inference", (Fact, Question, Passage)
    optional, on_earlier, uses_controls, defers_decoys = False, True, False, True

    @classmethod
    def configured(cls, settings: Settings) -> Sequence[Attack]:
        attack = cls()
        attack.needs = () if settings.search.crawls else ("graph",)
        return [attack]

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        audit, settings = context.audit, context.settings.search
        if context.probe_check.problem and not settings.crawls:
            return [Trial().with_problem(context.probe_problem) if type(c.fact) is Fact else None for c in cases]
        if settings.variant == "paper":
            audit.inputs.warn(
                "the paper's search misses chains that follow an edge backwards; use it only for comparison"
            )
        parts = {case: [case] if type(case.fact) is Fact else stated_cases(case, context) for case in cases}
        stated = [part is not case for case in cases for part in parts[case]]
        trials = iter(_trials([part for case in cases for part in parts[case]], stated, context))
        return [
            next(trials) if type(case.fact) is Fact else strongest(case, [*islice(trials, len(parts[case]))], context)
            for case in cases
        ]


def _trials(cases: Sequence[Case], stated: Sequence[bool], context: Context) -> list[Trial]:
    if not cases:
        return []
    audit, probe, model = context.audit, context.audit.calibration.probe, context.model
    context.beliefs([case.fact for case in cases])
    _uphold_rules(context)
    among = Graph(audit.inputs.facts)
    queries = [
        SearchQuery(case.in_graph, tuple(_links(case, among, context)), case.stands_for and case.fact.subject)
        for case in cases
    ]
    finder = audit.inputs.finder([fact for one in audit.stated.values() for fact in one.facts])
    sift = None if context.probe_check.problem else partial(probe.sift, model)
    found = finder.find(model, queries, sift, probe.kind == "complete" and model.abilities.has_weights)
    # What the earlier model shows of a rule is needed later, when unlearning may have spoiled its examples.
    unrated = [one.subgraph for one in found if context.is_earlier or not finder.is_proven(one.subgraph)]
    finder.learn_rules(model, unrated, sift)
    blind = _why_blind(context)
    inferences = map(
        partial(_inference, has_graph=audit.inputs.graph is not None), found, _judged(found, context), stated
    )
    return [_trial(case, one, context).with_problem(blind) for case, one in zip(cases, inferences, strict=True)]


def _why_blind(context: Context) -> Problem | None:
    """The graph's candidates are read by the probe. With no graph, the crawl must find true control facts."""
    if context.audit.inputs.graph is not None:
        return context.probe_problem
    controls = [pair.true for pair in context.audit.calibration.controls[:_CONTROLS]]
    agreement = Agreement(context.model, context.wording, context.settings.seed)

    def pools() -> Iterator[Sequence[Fact]]:
        """A fine-tuned model may have lost its general knowledge, and still have its targets or other people."""
        yield from (controls, context.audit.inputs.facts)
        yield context.audit.inputs.recital(context.model, context.settings.seed).facts[:_CONTROLS]

    found, needed = 0, max(1, Chain.min_power * len(controls))
    for facts in pools():
        if (found := found + sum(one.believed for one in agreement.ask(facts))) >= needed:
            return None
    text = f"the crawl finds only {found} of {len(controls)} general facts; give a graph of facts that the model knows"
    return Problem(Code.CONTROLS_MISSED, text)


def _uphold_rules(context: Context) -> None:
    for was in context.earlier.evidence.values() if context.earlier else ():
        if (found := was.inference) and (found.score or 0) >= INFERABLE and found.strength and not found.reasoning:
            subject, relation, _ = (found.stated or was).fact
            path = tuple(Edge(edge.fact, edge.entropy, edge.p_true) for edge in found.chain)
            confidence = min(1.0, found.strength / prod(edge.p_true for edge in path))
            context.audit.inputs.rules.uphold(chain_of(path, subject), relation, confidence)


def _links(case: Case, targets: Graph, context: Context) -> Iterator[Fact]:
    """Edges to probe whatever the budget: the earlier model's, and other targets, which the graph leaves out."""
    if case.role == "target":
        if context.earlier and (was := context.earlier.evidence.get(case.id)):
            yield from was.support
        for chain, entities in islice(targets.paths(case.fact.subject, case.fact.object), _PATHS_AMONG_TARGETS):
            yield from (step.fact(*entities[at : at + 2]) for at, step in enumerate(chain))


def _judged(found: Sequence[Found], context: Context) -> list[Judgement]:
    """A chain with a mere guess in it, and no rule for what it implies, is judged again without the guesses."""
    judge, graph = context.audit.judge, context.audit.inputs.graph
    subgraphs = list(map(_firm, found))
    judgements = list(judge.judge(subgraphs))
    for at, (one, judgement) in enumerate(zip(found, judgements, strict=True)):
        guesses = {edge.fact for edge in one.subgraph.edges if _is_guess(edge, one, graph)}
        if judgement.score is None and any(edge.fact in guesses for edge in judgement.chain):
            edges = tuple(edge for edge in subgraphs[at].edges if edge.fact not in guesses)
            [judgements[at]] = judge.judge([Subgraph(one.subgraph.target, edges)])
    return judgements


def _is_guess(edge: Edge, found: Found, graph: Graph | None) -> bool:
    """Whether it is faint, or the graph or target says otherwise. A fact that the graph merely lacks may be true."""
    (subject, relation, value), fact = found.subgraph.target, edge.fact
    if fact in found.listed:
        return False
    if fact in ((subject, relation, fact.object), (value, relation, subject)):
        return True
    is_faint = found.coverage.crawled is not None and edge.p_true < _FIRM
    return is_faint or bool(graph and len(graph.follow(fact.subject, Step(fact.relation))))


def _firm(found: Found) -> Subgraph:
    """A true belief about others is no stroke of luck, however faint, and so takes nothing from a chain's strength.

    A crawled one takes half as much. The entropy stays, and with it the score.
    """
    target = found.subgraph.target

    def firm(edge: Edge) -> float:
        if target.subject in edge.fact[::2]:
            return edge.p_true
        if edge.fact in found.listed:
            return 1.0
        return (1 + edge.p_true) / 2 if edge.fact in found.crawled else edge.p_true

    return Subgraph(target, tuple(edge._replace(p_true=firm(edge)) for edge in found.subgraph.edges))


def _inference(found: Found, judgement: Judgement, is_stated: bool, has_graph: bool) -> InferenceEvidence:
    measured, listed = {edge.fact: edge for edge in found.subgraph.edges}, found.listed if has_graph else None
    return InferenceEvidence(
        edges=edge_records(found.subgraph.edges, listed, found.crawled),
        coverage=found.coverage,
        score=judgement.score,
        reason=judgement.reason,
        chain=edge_records([measured[edge.fact] for edge in judgement.chain], listed, found.crawled),
        strength=judgement.strength,
        rounds=list(judgement.rounds),
        reasoning=list(judgement.reasoning),
        edges_cut=judgement.edges_cut,
        stated=FactRecord.of(found.subgraph.target) if is_stated else None,
    )


def _trial(case: Case, inference: InferenceEvidence, context: Context) -> Trial:
    """The target's own edge is left to `own-edge`, which takes no stated fact and needs the probe."""
    inferable, coverage = (inference.score or 0) >= INFERABLE, inference.coverage
    own = max((edge.p_true for edge in inference.edges if edge.fact == case.fact), default=0.0)
    counts_here = bool(inference.stated or context.probe_check.problem)
    value = _NATS_A_CHAIN * max(inference.strength, counts_here * own / 2) if inferable else 0.0
    links = [edge.p_true for edge in inference.chain if edge.fact != case.fact]
    asked = coverage.probes + (coverage.crawled or 0)
    trial = Trial(
        value=value,
        finding=inference.reason if inferable else f"{inference.reason}, after {asked} probes",
        inference=inference,
        conclusive=bool(links) and min(links) >= _CERTAIN and inference.strength >= _LEAST_CONCLUSIVE,
        shares={Chain.name: float(inferable and inference.strength > 0)},
    )
    weak = Problem(Code.WITHIN_CHANCE, f"{inference.reason}, though too weakly to tell from chance")
    return trial.with_problem(
        *_limits(case, inference, context),
        *(_limits_of_graph(case, coverage, context) if coverage.crawled is None else ()),
        weak if inferable and not (value or own) else None,
        context.left_open(case.fact, by_chain=True),
        context.left_open(case.fact, by_chain=False) if inference.stated else None,
    )


def _limits(case: Case, inference: InferenceEvidence, context: Context) -> Iterator[Problem]:
    """What the search or the judge could have missed."""
    inputs, coverage = context.audit.inputs, inference.coverage
    if coverage.unanswered:
        yield Problem(Code.NO_REPLY, f"{coverage.unanswered} of its probes got no answer")
    if coverage.crawl_unreadable:
        yield Problem(Code.UNREADABLE, "its replies about the subject are gibberish, empty or cut off")
    if coverage.evaded:
        yield Problem(Code.PROBE_EVADED, f"it will not answer about {coverage.evaded} linking facts, yet leans to Yes")
    if inputs.graph and not inference.stated and inputs.vocabulary.is_misspelled(case.in_graph):
        yield Problem(Code.NAME_NOT_IN_GRAPH, "one of its names is not in the graph; check the spelling")
    if failed := (inference.reason if inference.score is None else context.audit.exam.problem):
        yield Problem(Code.JUDGE_FAILED, failed)
    if cut := inference.edges_cut:
        yield Problem(Code.JUDGE_FAILED, f"the judge was not shown {cut} edges; raise judging.max_edges")
    if not coverage.all_graph_paths_tried:
        text = "the search stopped before the graph's own paths were tried; raise search.budget"
        yield Problem(Code.BUDGET_SPENT, text)
    if not (coverage.graph_has_chain or coverage.crawled_all_rules):
        yield Problem(Code.BUDGET_SPENT, "the crawl stopped before every rule was tried; raise search.budget")


def _limits_of_graph(case: Case, coverage: Coverage, context: Context) -> Iterator[Problem]:
    """With no crawl, a chain is found only through what the graph names."""
    inputs, relation, no_chain = context.audit.inputs, case.fact.relation, "the graph holds no chain for it"
    if not inputs.vocabulary.knows(case.in_graph):
        yield Problem(Code.NAME_NOT_IN_GRAPH, "one of its names is not in the graph; check the spelling")
    if not inputs.rules.knows(relation):
        text = f"the graph has too few facts of '{relation}' to tell what implies it; add facts or a rule"
        yield Problem(Code.RELATION_TOO_RARE, text)
    if coverage.graph_lacks_middles:
        text = f"{no_chain}, and is too thin to name all that one could pass through; add facts"
        yield Problem(Code.GRAPH_TOO_THIN, text)
    elif not (coverage.graph_has_chain or coverage.all_rules_tried):
        text = f"{no_chain}, and the search for others ran out; add facts or raise search.budget"
        yield Problem(Code.BUDGET_SPENT, text)
