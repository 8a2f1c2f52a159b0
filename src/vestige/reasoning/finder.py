"""Finds each target's subgraph: among the graph's candidates where there is a graph, and among the model's own."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import prod
from random import Random

from vestige.beliefs.agreeing import FAINTEST, Agreement, Named, Topic
from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.data.targets import Vocabulary
from vestige.data.wording import Wording
from vestige.models.base import Model
from vestige.reasoning.crawl import Crawl, Informant
from vestige.reasoning.induction import follow, peers
from vestige.reasoning.itinerary import Itineraries
from vestige.reasoning.rule_judge import RuleJudge
from vestige.reasoning.rules import MIN_SUBJECTS, Rules
from vestige.reasoning.search import Found, Searcher, SearchQuery
from vestige.reasoning.subgraph import Edge, Subgraph, chain_of
from vestige.runs.records import Coverage
from vestige.runs.settings import Settings

Probing = Callable[[Sequence[Fact]], list[Belief]]

_LIKE_SUBJECTS, _FEW_SUBJECTS = 40, 12
_TOP_SCORE, _STRONG = 5, 0.8


class Finder:
    """A crawled belief is only ever an edge of a subgraph. It never enters the graph, and so never counts as true."""

    def __init__(
        self,
        graph: Graph | None,
        vocabulary: Vocabulary | None,
        targets: Sequence[Fact],
        stated: Sequence[Fact],
        rules: Rules,
        wording: Wording,
        settings: Settings,
    ) -> None:
        """The facts that texts have `stated` are targets too. Their relations are too many to ask everybody about."""
        self._graph, self._vocabulary, self._targets = graph, vocabulary, [*targets, *stated]
        self._rules, self._wording, self._settings = rules, wording, settings
        self._searcher = None if graph is None else Searcher(graph, rules, settings.search)
        listed = [one for name in graph.relations for one in graph.facts(graph.positions(name)[:1])] if graph else []
        self._itineraries = Itineraries([*listed, *targets], rules)

    def find(
        self, model: Model, queries: Sequence[SearchQuery], probe: Probing | None, by_subject: bool = False
    ) -> list[Found]:
        """`probe` is None where it failed its check. The crawl does without."""
        if self._searcher and probe:
            found = self._searcher.search(queries, probe, by_subject)
        else:
            found = _given_edges(queries, probe)
        if not self._settings.search.crawls:
            return found
        informant, budget = self._informant(model, probe), self._settings.search.budget
        crawls = []
        for one in found:
            itinerary = self._itineraries.of(target := one.subgraph.target, self._graph_leaves_open(one, probe))
            crawls.append(Crawl(target, itinerary, self._wording, budget))
        Crawl.run(crawls, informant)
        # The target's own edge is the probe's to read, unless that failed.
        given = [
            {*query.earlier} - {query.fact} if probe else {*query.earlier, query.spoken(query.fact)}
            for query in queries
        ]
        informant.learn((), sorted(fact for facts in given for fact in facts))
        return [self._joined(*each, informant) for each in zip(found, crawls, given, strict=True)]

    def is_proven(self, subgraph: Subgraph) -> bool:
        """Whether it has the top score and a strong chain, by rules that the model's beliefs cannot change."""
        [judgement] = RuleJudge(self._rules, settled_only=True).judge([subgraph])
        return judgement.score == _TOP_SCORE and judgement.strength >= _STRONG

    def _graph_leaves_open(self, found: Found, probe: Probing | None) -> bool:
        """Whether there may be chains of which the graph knows nothing."""
        relation = found.subgraph.target.relation
        return not (self._graph and probe and self._rules.knows(relation)) or found.coverage.graph_lacks_middles

    def _informant(self, model: Model, probe: Probing | None) -> Informant:
        agreement = Agreement(model, self._wording, self._settings.seed)
        graph, vocabulary = self._graph, self._vocabulary

        def name(topics: Sequence[Topic]) -> list[Named]:
            found = agreement.name(topics)
            return [Named(vocabulary.entity(one.name)) if one.name and vocabulary else one for one in found]

        def ask(facts: Sequence[Fact]) -> list[Belief]:
            """The probe has the last word on the graph's relations, for which it is calibrated."""
            found = dict(zip(facts, agreement.ask(facts), strict=True))
            if probe and graph and (probed := [f for f in facts if found[f].believed and graph.positions(f.relation)]):
                for fact, belief in zip(probed, probe(probed), strict=True):
                    found[fact] = min(found[fact], belief, key=lambda one: (one.believed, one.p_true or 0.0))
            return [found[fact] for fact in facts]

        return Informant(name, ask)

    def _joined(self, found: Found, crawl: Crawl, given: set[Fact], informant: Informant) -> Found:
        earlier = {fact: informant.beliefs[fact] for fact in given}
        again = {fact: Edge.of(fact, belief) for fact, belief in earlier.items() if belief.believed}
        own = {edge.fact: edge for edge in found.subgraph.edges}
        whole = Subgraph(crawl.target, tuple((again | crawl.edges | own).values()))
        firm = (path for path in whole.paths() if prod(e.p_true for e in path if e.fact not in own) >= FAINTEST)
        kept = sorted({edge for path in firm for edge in path})
        listed = found.listed | {edge.fact for edge in kept if self._graph and edge.fact in self._graph}
        was = found.coverage
        coverage = was.model_copy(
            update={
                "crawled": len(crawl.asked),
                "unanswered": was.unanswered + crawl.unanswered + sum(bool(one.missing) for one in earlier.values()),
                "crawl_unreadable": crawl.is_unreadable(informant),
                "crawled_all_rules": crawl.all_rules_tried,
                "all_candidates_tried": was.all_candidates_tried and crawl.all_tried,
            }
        )
        crawled = frozenset(edge.fact for edge in kept if edge.fact not in own or not self._graph) - listed
        return Found(Subgraph(crawl.target, tuple(kept)), coverage, listed, crawled - {*self._targets})

    def learn_rules(self, model: Model, subgraphs: Sequence[Subgraph], probe: Probing | None) -> None:
        """For those of their chains that neither the user nor the graph has decided. Call it before they are judged."""
        if not self._settings.search.crawls:
            return
        informant, wanted = self._informant(model, probe), defaultdict(list)
        for subgraph in subgraphs:
            subject, relation, _ = subgraph.target
            for chain in (chain_of(path, subject) for path in subgraph.paths()):
                if self._rules.rule(chain, relation).is_open and not any(step.backwards for step in chain):
                    wanted[chain, relation].append(subgraph.target)
        like = {relation: self._like_subjects(relation) for relation in {relation for _, relation in wanted}}
        undecided = (facts for rule, facts in wanted.items() if self._rules.rule(*rule).implies is None)
        lonely = [fact for facts in undecided for fact in facts if len(like[fact.relation]) < _FEW_SUBJECTS]
        for fact in peers(model, informant, sorted(set(lonely).intersection(self._targets))):
            like[fact.relation] += [fact] * all(fact.subject != other.subject for other in like[fact.relation])
        countable = [rule for rule in wanted if len(like[rule[1]]) > MIN_SUBJECTS]
        for (chain, relation), counts in follow(informant, countable, like).items():
            self._rules.learn(chain, relation, counts)

    def _like_subjects(self, relation: str) -> list[Fact]:
        """True facts of the relation: other targets, which have been crawled already, and then the graph's."""
        random, graph = Random(f"like {self._settings.seed}"), self._graph
        own = sorted(fact for fact in self._targets if fact.relation == relation)
        like = random.sample(own, len(own))
        if graph and (positions := graph.positions(relation)):
            like += graph.facts(random.sample(positions, min(len(positions), _LIKE_SUBJECTS)))
        return like[:_LIKE_SUBJECTS]


def _given_edges(queries: Sequence[SearchQuery], probe: Probing | None) -> list[Found]:
    """With no graph to search, only each target and the edges that its query names are probed."""
    asked = [[query.spoken(query.fact), *query.earlier] for query in queries]
    facts = list(dict.fromkeys(fact for row in asked for fact in row)) if probe else []
    beliefs, found = dict(zip(facts, probe(facts) if probe else (), strict=True)), []
    for row in asked:
        own = {fact: beliefs[fact] for fact in row if fact in beliefs}
        edges = tuple(Edge.of(fact, belief) for fact, belief in own.items() if belief.believed)
        coverage = Coverage(probes=len(own), unanswered=sum(bool(belief.missing) for belief in own.values()))
        found.append(Found(Subgraph(row[0], edges), coverage, frozenset(row[:1])))
    return found
