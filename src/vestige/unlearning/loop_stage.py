"""Wires the loop of attack and training."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from vestige.audit.asking import Grader
from vestige.audit.history import was_unlearned
from vestige.audit.record import stored_copies
from vestige.beliefs.calibration import check_probe
from vestige.beliefs.complete import TEMPLATES, UNSEEN
from vestige.beliefs.probe import Probe
from vestige.beliefs.ranking import Ranking
from vestige.data.facts import Fact, Target
from vestige.data.general import general
from vestige.data.graph import Graph
from vestige.data.loading import load_world
from vestige.data.names import entity_words
from vestige.data.targets import fact_key
from vestige.matching.secrets import gives, make_secrets
from vestige.models.base import Chat
from vestige.reasoning.judges import make_judge
from vestige.reasoning.rule_judge import RuleJudge
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.records import FactRecord
from vestige.runs.training import TrainingReport
from vestige.stores.tooling import Tooling
from vestige.training.examples import Example
from vestige.unlearning.discovery import Discovery
from vestige.unlearning.examples import ExampleWriter
from vestige.unlearning.own_words import OwnWords
from vestige.unlearning.weights_stage import LEAST_HELD, WeightsStage

if TYPE_CHECKING:
    from vestige.unlearning.chains import ChainSearch
    from vestige.unlearning.rounds import Rounds

_HELD_A_TARGET = 20


@dataclass
class LoopStage(WeightsStage):
    """Stage 1 in rounds, in the model's own words as well as Vestige's."""

    tooling: Tooling | None
    deep: bool
    """Whether it cuts chains."""

    def dry_run(self) -> TrainingReport:
        plan, report = self._rounds().dry_run()
        return plan.report().model_copy(update={"deep": report})

    def train(self, folder: RunFolder) -> None:
        folder.write_lines("watched.jsonl", map(FactRecord.of, self._watched))
        self._rounds().run(folder, self._recited_facts())

    @property
    def _facts(self) -> list[Fact]:
        return [*self.inputs.facts, *(one.fact for one in self._stated)]

    @cached_property
    def _held(self) -> list[Fact]:
        near, own = self._near, self._own_words
        if own.people:
            # What it guesses of a person whom it never knew is often a deleted person's value.
            near = [fact for fact in near if fact in own.phrases or not self._discovery.has_phrases(fact.relation)]
        if own.recited:
            near = sorted(near, key=lambda fact: fact not in own.phrases)[: max(LEAST_HELD, len(own.recited) // 6)]
        # Uncut chains lie right beside the targets, and would be the first to be dragged along.
        return [*self.retained, *near, *([] if self.deep else self._retain_pool.links(_HELD_A_TARGET))]

    def _warn_unwatched(self) -> None:
        if not self._own_words.recited:
            super()._warn_unwatched()

    def _writer(self) -> ExampleWriter:
        return replace(
            super()._writer(), varied=True, yes_no=self._calibration.probe.kind == "verify", own=self._own_words
        )

    def _general(self) -> list[Example]:
        texts, chats = general("held")
        return [*(Example(*text) for text in texts), *(Example(Chat(asked), reply) for asked, reply in chats)]

    @cached_property
    def _stated(self) -> list[Target]:
        """With `deep`, the facts that the questions and passages state, each under its text's id."""
        inputs, models = self.inputs, self.session.models
        if not (self.deep and inputs.settings.search.crawls):
            return []
        read = inputs.stated(models["model"], models.get("judge"))
        if missing := next(filter(None, (one.missing for one in read.values())), None):
            inputs.warn(f"no chains were cut to a text whose facts could not be read: {missing}")
        texts = (target for target in inputs.targets if target.fact in read)
        stated = [replace(target, fact=fact) for target in texts for fact in read[target.fact].facts]
        retained = set(map(fact_key, self.retained))
        for one in (one for one in stated if fact_key(one.fact) in retained):
            inputs.warn(f"{one.id} states {one.fact}, which is to be retained and so stays. Check its stated_facts")
        return [one for one in stated if fact_key(one.fact) not in retained]

    @cached_property
    def _near(self) -> list[Fact]:
        return self._to_hold(_HELD_A_TARGET)

    @cached_property
    def _grader(self) -> Grader:
        return Grader(self.inputs.wording, self.session.settings)

    @cached_property
    def _discovery(self) -> Discovery:
        """The documents in the agent's stores are read like the texts that the model was trained on."""
        inputs = self.inputs
        texts = {fact: list(own) for fact, own in inputs.texts.holding.items()} if inputs.texts else {}
        if self.tooling:
            stored_copies(
                inputs, make_secrets(inputs.targets, inputs.wording, inputs.known_names), self.tooling, None, texts
            )
        recital = inputs.recital(self.session.models["model"], inputs.settings.seed)
        return Discovery(recital, inputs.fact_targets, texts, self._grader)

    @cached_property
    def _own_words(self) -> OwnWords:
        if not self.inputs.facts:
            return OwnWords()
        with stage("Finding the model's own words, and whom else it knows"):
            return self._discovery.own_words([*self.retained, *self._near], self._staying())

    def _staying(self) -> set[str]:
        """The subjects of which some fact is to stay."""
        graph, subjects = self.inputs.graph, {fact.subject for fact in self.inputs.facts}
        listed = (fact for name in subjects for fact in graph.facts(graph.positions_from(name))) if graph else ()
        return {fact.subject for fact in (*self.retained, *listed) if fact not in self.inputs.given_up}

    def _recited_facts(self) -> list[Fact]:
        """The graph's facts that are held because the model recites them."""
        graph, recited = self.inputs.graph, defaultdict(list)
        for name, _, value in self._own_words.recited:
            recited[name].append(value)
        subjects = [name for name in dict.fromkeys(self.inputs.like_subjects) if entity_words(name) in recited]
        facts = [fact for name in subjects for fact in graph.facts(graph.positions_from(name))] if graph else []
        return [f for f in facts if gives("; ".join(recited[entity_words(f.subject)]), f.object, self.inputs.wording)]

    def _unlikely(self) -> list[Fact]:
        """The targets of whose subjects the scores show no sign. A model that was unlearned before may hide one."""
        from vestige.unlearning.attacker import stands_out

        inputs, model = self.inputs, self.session.models["model"]
        facts = [target.fact for target in inputs.fact_targets if not target.is_earlier]
        if not facts or was_unlearned(model):
            return []
        graph = Graph([*load_world().facts, *inputs.facts]) if inputs.graph is None else inputs.graph
        ranking = Ranking(graph, inputs.fact_set, inputs.wording, inputs.settings.seed)
        signs = stands_out(model, facts, list(map(self._discovery.best_stem, facts)), ranking)
        known = {
            fact.subject for fact, sign in zip(facts, signs, strict=True) if sign or self._discovery.texts.get(fact)
        }
        offered = self._discovery.recital.offered()
        return [fact for fact in facts if fact.subject not in known and entity_words(fact.subject) not in offered]

    def _probes(self) -> list[Probe]:
        """The chosen probe and, unless the config fixes it, its other wordings that pass the check."""
        model, best, settings = self.session.models["model"], self._calibration.probe, self.session.settings.probe
        if self._probe_problem:
            return []
        if best.kind != "complete" or settings.template not in ("auto", UNSEEN):
            return [best]
        tried = self._calibration.tried
        others = [
            self.inputs.calibrator.calibrate([model], kind=best.kind, template=name)
            for name in TEMPLATES
            if name not in (best.template, UNSEEN) and tried.get(f"complete/{name}", 0) >= settings.min_auc
        ]
        return [best, *(one.probe for one in others if not check_probe(model, one, settings.min_auc).problem)]

    def _rounds(self) -> "Rounds":
        from vestige.unlearning.attacker import Attacker
        from vestige.unlearning.rounds import Rounds

        probes = self._probes()
        attacker = Attacker(self._grader, self._own_words, probes, self.inputs.ranking, self.inputs.like_subjects)
        targets, chains = [*self.inputs.targets, *self._stated], self._chain_search(probes)
        graph = self.inputs.graph
        unlisted = [
            name
            for name in self._own_words.people
            if not (graph and name in graph.index and len(graph.links(graph.index[name])[1]))
        ]
        rest = self._planner, self._held, self._watched
        return Rounds(targets, self._unlikely(), unlisted, attacker, chains, *rest)

    def _chain_search(self, probes: list[Probe]) -> "ChainSearch | None":
        from vestige.unlearning.chains import ChainSearch
        from vestige.unlearning.cuts import Cutter

        inputs, settings = self.inputs, self.session.settings
        if not self.deep:
            return None
        if not (probes or settings.search.crawls):
            inputs.warn(f"no chains were cut, as the crawl is off and {self._probe_problem}")
            return None
        graph = inputs.calibrator.background if inputs.graph is None else inputs.graph
        protected = set(map(fact_key, self.retained))
        cutter = Cutter(
            RuleJudge(inputs.rules),
            make_judge(self.session.models.get("judge"), inputs.rules, settings),
            is_protected=lambda fact: fact_key(fact) in protected,
            is_listed=graph.__contains__,
        )
        stated, model = [one.fact for one in self._stated], self.session.models["model"]
        decoys = inputs.ranking, inputs.like_subjects, settings.seed, model
        return ChainSearch(self._facts, inputs.finder(stated), cutter, probes, *decoys)
