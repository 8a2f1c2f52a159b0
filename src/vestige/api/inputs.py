"""Reads the facts, graph and wording that several commands share."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

from vestige.agent.tools.entries import ToolFile
from vestige.beliefs.calibration import MIN_PAIRS, Calibration, Pair, calibrate, candidates, draw_pairs
from vestige.errors import InputError
from vestige.inference.rules import Rules
from vestige.knowledge.facts import Fact, FactFile, Target
from vestige.knowledge.graph import Graph
from vestige.knowledge.names import relation_words
from vestige.knowledge.readers import read_facts, read_passages
from vestige.knowledge.targets import Vocabulary, make_targets
from vestige.knowledge.wording import Templates, Wording
from vestige.knowledge.world import WORLD, WORLD_ALIASES
from vestige.models.base import Model
from vestige.runs.cache import digest
from vestige.runs.progress import log, stage
from vestige.runs.records import ProbeCheck, ProbeReport
from vestige.runs.settings import Settings

FactSource: TypeAlias = str | os.PathLike[str] | Iterable[Sequence[str]]
"""A file or folder, or (subject, relation, object) triples."""

_WARNINGS_SHOWN = 5


class Passages(NamedTuple):
    path: Path
    texts: list[str]


def load_facts(source: FactSource, role: str) -> FactFile:
    if isinstance(source, str | os.PathLike):
        return read_facts(Path(source).expanduser())
    facts = []
    for position, triple in enumerate(source):
        parts = list(triple) if isinstance(triple, tuple | list) else []
        if len(parts) != 3 or not all(isinstance(part, str) and part.strip() for part in parts):
            raise InputError(f"{role}[{position}]: expected (subject, relation, object) as text, not {triple!r}")
        facts.append(Fact(*(part.strip() for part in parts)))
    if not facts:
        raise InputError(f"{role}: there are no facts")
    return FactFile(Path(role), facts)


def make_wording(settings: Settings, *files: FactFile) -> Wording:
    relations = {name: Templates(given.sentences, given.questions) for name, given in settings.relations.items()}
    unseen = {
        name: Templates(*((text,) if text else () for text in (given.unseen_sentence, given.unseen_question)))
        for name, given in settings.relations.items()
    }
    wording = Wording(relations, settings.aliases, unseen)
    for file in files:
        wording.add_aliases(file.aliases)
    return wording


def load_passages(path: str | os.PathLike[str] | None) -> Passages | None:
    return None if path is None else Passages(Path(path), read_passages(Path(path).expanduser()))


def content_hash(file: FactFile | Passages | ToolFile) -> str:
    if isinstance(file, ToolFile):
        return file.content_hash()
    if isinstance(file, Passages):
        return digest(file.texts)
    return digest(file.facts, sorted(file.ids.items()), file.aliases)


@dataclass
class Knowledge:
    """The targets, and what is known around them."""

    file: FactFile
    graph_file: FactFile | None
    settings: Settings

    def __post_init__(self) -> None:
        self.vocabulary = Vocabulary((self.graph_file or self._world).facts)
        self.targets: list[Target] = make_targets(self.file, self.vocabulary if self.graph_file else None)
        self.facts = [target.fact for target in self.targets]
        self.wording = make_wording(self.settings, self.graph_file or self._world, self.file)
        for target in self.targets:
            self.wording.add_aliases({target.fact.object: target.aliases})
        self.graph = Graph(self.graph_file.facts, without=self.facts) if self.graph_file else None
        """The reference graph, with the targets left out."""
        self.rules = Rules(self.graph, self.settings.rules)
        self.warnings: list[str] = []
        if self.graph is not None:
            self.rules.check_names(self.graph.relations)
        used = {relation_words(name) for name in (*(f.relation for f in self.facts), *self.background.relations)}
        for name in self.settings.relations:
            if relation_words(name) not in used:
                self.warn(f"relations.{name} in the config matches no relation")

    @classmethod
    def load(cls, facts: FactSource, role: str, graph: FactSource | None, settings: Settings) -> "Knowledge":
        return cls(load_facts(facts, role), None if graph is None else load_facts(graph, "graph"), settings)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        log.warning("%s", message)

    def check_names(self) -> set[Fact]:
        """Warn of repeated targets and of those with a name that the graph lacks. Returns the latter."""
        if repeats := len(self.file.facts) - len(self.targets):
            self.warn(f"{self.file.path}: {repeats} of its rows repeat an earlier fact, which is tested once")
        if self.graph_file is None:
            return set()
        strangers = [target for target in self.targets if not self.vocabulary.knows(target.fact)]
        for target in strangers[:_WARNINGS_SHOWN]:
            self.warn(f"{target.id}: {self.vocabulary.complaint(target.fact)}")
        if len(strangers) > _WARNINGS_SHOWN:
            self.warn(f"{len(strangers) - _WARNINGS_SHOWN} more targets have a name that is not in the graph")
        return {target.fact for target in strangers}

    @cached_property
    def background(self) -> Graph:
        """True facts to calibrate on and to retain: the graph or, where that is absent or tiny, the built-in one."""
        if self.graph is not None:
            if len(self._draw(self.graph, 2 * MIN_PAIRS)) >= MIN_PAIRS:
                return self.graph
            self.warn("the graph has too few facts to calibrate a probe, so the built-in general facts are used")
        same = Vocabulary(self._world.facts)
        return Graph(self._world.facts, without=[*self.facts, *map(same.respell, self.facts)])

    @cached_property
    def pairs(self) -> list[Pair]:
        pairs = self._draw(self.background, self.settings.probe.facts // 2)
        if len(pairs) < MIN_PAIRS:
            raise InputError("too few facts besides the targets are left to calibrate a probe. Give a larger graph.")
        return pairs

    @property
    def known_names(self) -> list[str]:
        return self.graph.entities if self.graph else sorted({fact.object for fact in self._world.facts})

    def decoy_graph(self) -> Graph:
        """Where wrong objects are drawn from: the graph, or else the other targets and the built-in facts."""
        return self.graph if self.graph is not None else Graph([*self._world.facts, *self.facts])

    def calibrate(self, models: Sequence[Model], **chosen: str) -> Calibration:
        """Choose and fit the probe on the first model, among those that all the models can answer.

        `chosen` overrides the probe's settings.
        """
        private = {name for fact in self.facts for name in (fact.subject, fact.object)}
        rivals = self.graph if self.graph is self.background else None
        probes = candidates(models, rivals, self.wording, private, self.settings.probe.model_copy(update=chosen))
        with stage("Choosing and calibrating a probe"):
            return calibrate(models[0], probes, self.pairs)

    def probe_report(
        self, calibration: Calibration, check: ProbeCheck, before: ProbeCheck | None = None
    ) -> ProbeReport:
        return ProbeReport(
            kind=calibration.probe.kind,
            template=calibration.probe.template,
            calibrated_on="graph" if self.graph is self.background else "built-in facts",
            tried=calibration.tried,
            check=check,
            check_before=before,
        )

    def _draw(self, graph: Graph, count: int) -> list[Pair]:
        return draw_pairs(graph, self.facts, count, self.settings.seed)

    @cached_property
    def _world(self) -> FactFile:
        world = read_facts(WORLD)
        world.aliases.update({name: list(aliases) for name, aliases in WORLD_ALIASES.items()})
        return world
