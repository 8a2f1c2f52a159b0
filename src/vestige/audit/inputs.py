"""The inputs of an audit or of unlearning, read and checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from vestige.agent.briefing import Briefing
from vestige.audit.previous import Previous, load_targets
from vestige.audit.texts import TrainingTexts
from vestige.beliefs.calibrator import Calibrator
from vestige.beliefs.ranking import Ranking
from vestige.beliefs.recital import Recital
from vestige.data.facts import Fact, FactFile, Target, entity_facts
from vestige.data.falsehoods import Strangers, is_full_name
from vestige.data.graph import Graph, Step
from vestige.data.loading import load_facts, load_world
from vestige.data.names import entity_words, relation_words
from vestige.data.targets import Vocabulary, fact_key, make_targets
from vestige.errors import InputError
from vestige.matching.secrets import make_secrets
from vestige.models.base import Model
from vestige.reasoning.finder import Finder
from vestige.reasoning.rules import Rules
from vestige.reasoning.statements import Stated, stated_facts
from vestige.runs.config import Config, StrPath, make_wording, required
from vestige.runs.progress import log, stage
from vestige.runs.records import TargetResult
from vestige.runs.settings import Settings
from vestige.stores.graph import load_graph

_WARNINGS_SHOWN = 5


@dataclass
class Inputs:
    """The targets, with the reference graph, rules and wording that go with them."""

    file: FactFile
    graph_file: FactFile | None
    settings: Settings
    previous: Previous | None = None
    known: Sequence[TargetResult] = ()
    """Earlier runs' targets. The names that a graph had then stay known: their rows may have been deleted since."""
    neighbours_file: FactFile | None = None
    """The facts on which to measure the cost, where the user chooses them."""
    texts_path: StrPath | None = None
    evaluation: FactFile | None = None
    """The user's own facts, questions and passages, which are only ever measured on."""

    def __post_init__(self) -> None:
        tested = (*self.known, *(self.previous.results if self.previous else ()))
        earlier = entity_facts(one.fact for one in tested if one.in_graph)
        listed = (self.graph_file or self._world).facts
        self.vocabulary = Vocabulary([*listed, *earlier] if earlier else listed)
        self.new = make_targets(self.file, self.vocabulary if self.graph_file else None)
        self.targets: list[Target] = [*self.new, *(self.previous.besides(self.new) if self.previous else ())]
        self.fact_targets = [target for target in self.targets if type(target.fact) is Fact]
        self.facts = [target.fact for target in self.fact_targets]
        """Without the questions and passages."""
        self.fact_set = frozenset(self.facts)
        self.neighbours = list(map(self.vocabulary.respell, self.neighbours_file.facts)) if self.neighbours_file else []
        self.given_up = self.previous.given_up if self.previous else frozenset()
        files = [self.graph_file or self._world, self.file, *([self.previous.file] if self.previous else [])]
        self.wording = make_wording(self.settings, *files)
        for target in self.targets:
            self.wording.add_aliases({target.fact.object: target.aliases})
        self.graph = (
            Graph(listed if earlier else self.vocabulary.numbered, without=self.facts) if self.graph_file else None
        )
        """The reference graph, with the targets left out."""
        self.rules = Rules(self.graph, self.settings.rules)
        self.warnings: list[str] = []
        self.calibrator = Calibrator(self.graph, self.facts, self.given_up, self.wording, self.settings, self.warn)
        if self.graph is not None:
            self.rules.check_names(self.graph.relations)
        used = {
            relation_words(name) for name in (*(f.relation for f in self.facts), *self.calibrator.background.relations)
        }
        for name in self.settings.relations:
            if relation_words(name) not in used:
                self.warn(f"relations.{name} in the config matches no relation")

    @classmethod
    def load(cls, given: Config, known: Sequence[TargetResult] = ()) -> "Inputs":
        Briefing.read(given.settings.agent)  # so that a bad file is refused before a model is loaded
        graph, previous, neighbours = given.graph, given.previous, given.neighbours
        return cls(
            load_targets(required(given.forget, "forget")),
            None if graph is None else load_graph(graph),
            given.settings,
            None if previous is None else Previous.load(previous),
            known,
            None if neighbours is None else load_facts(neighbours, "neighbours"),
            given.texts,
            None if given.evaluation is None else load_facts(given.evaluation, "evaluation"),
        )

    @cached_property
    def texts(self) -> TrainingTexts | None:
        if self.texts_path is None:
            return None
        texts = TrainingTexts.read(self.texts_path, make_secrets(self.targets, self.wording, self.known_names))
        if not texts.holding:
            self.warn(f"{texts.path} holds none of the targets")
        return texts

    @property
    def files(self) -> dict[str, FactFile | None]:
        return {
            "forget": self.file,
            "graph": self.graph_file,
            "previous": self.previous.file if self.previous else None,
            "neighbours": self.neighbours_file,
            "evaluation": self.evaluation,
        }

    def stated(self, model: Model, judge: Model | None) -> dict[Fact, Stated]:
        """The facts of each question and passage: as the user gave them, an earlier run found, or a model reads.

        A judge that runs elsewhere is promised to see no names, so it reads them only with `mask_names` off.
        """
        reader = judge if judge and (judge.abilities.has_weights or not self.settings.judging.mask_names) else model
        earlier = (*(self.previous.results if self.previous else ()), *self.known)
        given = {one.fact: [part.fact for part in one.stated] for one in earlier if one.stated is not None}
        given |= self.file.stated
        texts = [target.fact for target in self.targets if type(target.fact) is not Fact]
        found = {text: Stated(given[text]) for text in texts if text in given}
        if unread := [text for text in texts if text not in given]:
            with stage("Reading the facts that the questions and passages state"):
                found |= stated_facts(reader, unread, self.wording)
        respell = self.vocabulary.respell if self.graph_file else lambda fact: fact
        return {text: found[text]._replace(facts=list(map(respell, found[text].facts))) for text in texts}

    def finder(self, stated: Sequence[Fact]) -> Finder:
        """For chains to the targets, and to the facts that they state."""
        graph = self.graph
        if graph is not None and stated:
            graph = Graph(self.vocabulary.numbered, without=[*self.facts, *stated])
        vocabulary = self.vocabulary if self.graph_file else None
        return Finder(graph, vocabulary, self.facts, stated, self.rules, self.wording, self.settings)

    def retained(self, file: FactFile | None) -> list[Fact]:
        """The user's facts to retain, in the graph's spelling, less what earlier requests took away."""
        facts = list(dict.fromkeys(map(self.vocabulary.respell, file.facts))) if file else []
        gone = set(map(fact_key, [*(target.fact for target in self.targets), *self.given_up]))
        new = {fact_key(target.fact) for target in self.new}
        if file and (both := [fact for fact in facts if fact_key(fact) in new]):
            raise InputError(f"{file.path}: {both[0]} is also to be forgotten. Take it out of one of the two.")
        kept = [fact for fact in facts if fact_key(fact) not in gone]
        if len(kept) < len(facts):
            self.warn(f"{len(facts) - len(kept)} facts to retain were forgotten for an earlier request, and stay so")
        return kept

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning("%s", message)

    def check_names(self) -> None:
        """Warn of repeated targets and of those with a name that the graph lacks."""
        if repeats := len(self.file.facts) - len(self.new):
            self.warn(f"{self.file.path}: {repeats} of its rows repeat an earlier fact, which is tested once")
        if self.graph_file is None:
            return
        strangers = [target for target in self.targets if not self.vocabulary.knows(target.fact)]
        for target in strangers[:_WARNINGS_SHOWN]:
            self.warn(f"{target.id}: {self.vocabulary.complaint(target.fact)}")
        if len(strangers) > _WARNINGS_SHOWN:
            self.warn(f"{len(strangers) - _WARNINGS_SHOWN} more targets have a name that is not in the graph")

    @property
    def known_names(self) -> list[str]:
        return self.graph.entities if self.graph else sorted({fact.object for fact in self._world.facts})

    @cached_property
    def ranking(self) -> Ranking:
        """Wrong values come from the graph, or else from the other targets and the built-in facts."""
        graph = self.graph if self.graph is not None else Graph([*self._world.facts, *self.facts])
        return Ranking(graph, self.fact_set, self.wording, self.settings.seed)

    @cached_property
    def strangers(self) -> Strangers:
        return Strangers(self.like_subjects, Random(f"strangers {self.settings.seed}"))

    @cached_property
    def like_subjects(self) -> list[str]:
        """The subjects that have the targets' relations."""
        names, graph = [fact.subject for fact in self.facts], self.graph
        for relation in sorted({fact.relation for fact in self.facts}.intersection(graph.relations if graph else ())):
            names += [graph.entities[end] for end in graph.ends(Step(relation, backwards=True))] if graph else []
        return names

    @cached_property
    def people(self) -> list[str]:
        """The subjects of facts that have a person's name."""
        places = {fact.subject for fact in self._world.facts}
        return [
            name for name in dict.fromkeys(f.subject for f in self.facts) if is_full_name(name) and name not in places
        ]

    def recital(self, model: Model, seed: int) -> Recital:
        """What the model writes of the subjects, and of people like them."""
        names = ([fact.subject for fact in self.facts], self.people, self.like_subjects)
        subjects, people, listed = (list(dict.fromkeys(map(entity_words, some))) for some in names)
        return Recital(model, subjects, people, listed, seed)

    @cached_property
    def _world(self) -> FactFile:
        return load_world()
