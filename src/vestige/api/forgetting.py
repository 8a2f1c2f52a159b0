"""`vestige.unlearn`."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from vestige.agent.tools.entries import ToolSource
from vestige.api.auditing import named_routes, run_audit
from vestige.api.files import FactSource, load_facts, load_passages
from vestige.api.history import FIRST_STAGE, History
from vestige.api.inputs import Knowledge
from vestige.api.judging import judge_source, make_judge
from vestige.api.reinforcing import make_reinforcer
from vestige.api.session import Run, Session, as_local, describe, start
from vestige.api.tooling import Tooling, open_tools
from vestige.beliefs.calibration import Calibration, check_probe
from vestige.beliefs.complete import TEMPLATES, UNSEEN
from vestige.beliefs.probe import Probe
from vestige.errors import InputError, ModelError
from vestige.inference.rule_judge import RuleJudge
from vestige.inference.search import Searcher
from vestige.knowledge.facts import Fact, FactFile
from vestige.knowledge.names import entity_key, relation_key
from vestige.models.sources import ModelSource, open_model
from vestige.routes.recall import Recall
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.records import DeepReport, FactRecord, Summary, TrainingReport
from vestige.unlearning.retain import Surroundings

if TYPE_CHECKING:
    from vestige.unlearning.batch import Batch
    from vestige.unlearning.deep import Deep
    from vestige.unlearning.methods import Method
    from vestige.unlearning.plans import Planner

_HELD_A_TARGET, _HELD_A_DEEP_TARGET = 8, 20


def unlearn(
    model: ModelSource | None = None,
    forget: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    graph: FactSource | None = None,
    retain: FactSource | None = None,
    tools: ToolSource | None = None,
    method: "str | Callable[[Batch], Any] | None" = None,
    deep: bool | None = None,
    dry_run: bool | None = None,
    config: ConfigSource = None,
) -> Run:
    """Train a copy of `model` away from the facts in `forget`, save it as `out`/model, and audit it against `model`.

    The facts in `retain` are held in place. Without them, some are drawn from the graph or the built-in facts. `deep`
    also unlearns the fewest other facts that break every chain to a target. With `dry_run`, nothing is trained or
    written, and `summary.training` is the plan.

    With `tools`, a second stage then trains the model, as an agent, not to fetch the facts.
    """
    given = load_config(config)
    model, settings = given.required("model", model), given.settings
    deep, dry_run = bool(given.option("deep", deep)), bool(given.option("dry_run", dry_run))
    out = given.option("out", out) or "." if dry_run else given.required("out", out)
    routes = named_routes(given.option("routes"))
    knowledge = Knowledge.load(given.required("forget", forget), "forget", given.option("graph", graph), settings)
    tools, method = given.option("tools", tools), given.option("method", method)
    stages = {*settings.stages} - ({"agent"} if tools is None else set())
    if "weights" not in stages and (tools is None or deep or method):
        raise InputError('stages = ["agent"] needs --tools, and takes neither --method nor --deep')
    if deep and knowledge.graph is None:
        raise InputError("--deep needs a reference graph (--graph), in which to look for chains")
    strangers = knowledge.check_names()
    retain = given.option("retain", retain)
    retain_file = None if retain is None else load_facts(retain, "retain")
    retained = _retained(knowledge, retain_file)
    passages = load_passages(given.option("passages"))

    from vestige.unlearning.plugin import find_method

    chosen, identity = find_method(method or ("level" if deep else "npo"))
    if chosen.settles and (passages or settings.training.format == "passage"):
        raise InputError(f"{chosen.name} works on facts and not on passages. Choose another --method, such as npo.")

    sources = {"model": model, "judge": judge_source(given, None)}
    files = {"forget": knowledge.file, "graph": knowledge.graph_file, "retain": retain_file, "passages": passages}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory())) / "run" if dry_run else out
        tooling = stack.enter_context(open_tools(tools, knowledge.wording, settings))
        practice = stack.enter_context(open_tools(given.option("training_tools"), knowledge.wording, settings))
        opened = {"tools": tooling.file if tooling else None, "training_tools": practice.file if practice else None}
        options = {"method": identity, "deep": deep, "routes": routes}
        session = stack.enter_context(start("unlearn", folder, sources, {**files, **opened}, settings, **options))
        job = _Job(session, knowledge, chosen, retained, passages.texts if passages else [], deep)
        before, practice = session.trainable("model"), (practice or tooling) if "agent" in stages else None
        if dry_run:
            plan = job.foresee() if "weights" in stages else None
            if practice is not None:
                second = make_reinforcer(before, knowledge, practice, retained or []).foresee()
                plan = second.model_copy(update={"first_stage": plan})
            models, warnings = {"model": describe(before)}, knowledge.warnings
            return Run(
                Path(out), Summary(command="unlearn", models=models, training=plan, dry_run=True, warnings=warnings)
            )
        if not session.folder.has("model"):
            if practice is None:
                job.train(session.folder)
            else:
                _both_stages(job, stages, practice)
        after = session.open_trained()
        if after.fingerprint == before.fingerprint:
            stopped = session.folder.read("training.json", TrainingReport).stopped
            raise ModelError(f"training left the weights as they were: {stopped or 'try a higher learning rate.'}")
        summary = run_audit(session, knowledge, after, before, routes, strangers, tooling, retained or [])
        training = session.folder.read("training.json", TrainingReport)
        return session.finish(summary.model_copy(update={"command": "unlearn", "training": training}))


def _both_stages(job: "_Job", stages: Collection[str], tooling: Tooling) -> None:
    session, model = job.session, job.session.trainable("model")
    # What stage 2 would refuse is refused before stage 1 has taken its time.
    reinforcer = make_reinforcer(model, job.knowledge, tooling, job.retained or [])
    if "weights" in stages:
        first = session.folder.inner(FIRST_STAGE)
        if not first.has("model"):
            job.train(first)
        with stage("Loading the result of stage 1"):
            model = as_local(open_model(first.path / "model", session.settings))
        reinforcer = make_reinforcer(model, job.knowledge, tooling, job.retained or [])
    history = History.of(model)
    seen = sorted({*history.seen, *reinforcer.curriculum.retained_facts})
    session.folder.write_lines("retain.jsonl", (FactRecord(**fact._asdict()) for fact in seen))
    unlearned = history.training is not None and not history.training.method.startswith("teach")
    reinforcer.run(session.folder, history.training if unlearned else None)


@dataclass
class _Job:
    session: Session
    knowledge: Knowledge
    method: "Method"
    retained: list[Fact] | None
    passages: list[str]
    deep: bool

    def foresee(self) -> TrainingReport:
        if not self.deep:
            return self._planner.plan(self.knowledge.facts, self._held).report()
        deep = self._deep()
        survey = deep.first_survey
        blocked = [remnant for remnant in survey.remnants if remnant.protected]
        return (
            deep.plan([survey.plan])
            .report()
            .model_copy(update={"deep": DeepReport(rounds=[survey.plan], remaining=blocked)})
        )

    def train(self, folder: RunFolder) -> None:
        from vestige.training.loop import train

        facts = self.knowledge.facts
        folder.write_lines("watched.jsonl", (FactRecord(**fact._asdict()) for fact in self._watched))
        if self.deep:
            self._deep().run(folder)
            return
        folder.write_lines("retain.jsonl", (FactRecord(**fact._asdict()) for fact in self._held))
        plan = self._planner.plan(facts, self._held)
        with stage(f"Unlearning {len(facts)} facts with {self.method.name}, holding {len(self._held)}"):
            train(self._planner.model, plan, folder, self.session.settings)

    @cached_property
    def _calibration(self) -> Calibration:
        """Training is never steered by the wording that is kept for the audit."""
        template = self.session.settings.probe.template
        return self.knowledge.calibrate(
            [self.session.models["model"]], template="auto" if template == UNSEEN else template
        )

    @cached_property
    def _probe_problem(self) -> str | None:
        return check_probe(self.session.models["model"], self._calibration, self.session.settings.probe.min_auc).problem

    @cached_property
    def _surroundings(self) -> Surroundings:
        knowledge, settings = self.knowledge, self.session.settings
        # The probe's control facts stay untrained, or its check on the new model would flatter it.
        controls = [pair.true for pair in knowledge.pairs[len(knowledge.pairs) // 2 :]]
        kept_out = [*controls, *(self.retained or ())]
        return Surroundings(knowledge.background, knowledge.facts, kept_out, settings.search.hops, settings.seed)

    @cached_property
    def _held(self) -> list[Fact]:
        if self.deep:
            return [*(self.retained or ()), *self._surroundings.held(_HELD_A_DEEP_TARGET)]
        return self.retained or self._surroundings.held(_HELD_A_TARGET)

    @cached_property
    def _watched(self) -> list[Fact]:
        if not self.session.settings.training.checks:
            return []
        watched = [] if self._probe_problem else self._surroundings.watched()
        if not watched:
            cause = self._probe_problem or "the graph has no facts to spare"
            self.knowledge.warn(f"training was not watched, so it had no utility floor: {cause}")
        return watched

    @cached_property
    def _planner(self) -> "Planner":
        from vestige.unlearning.lessons import Lessons
        from vestige.unlearning.plans import Planner
        from vestige.unlearning.watch import Watch

        model, knowledge, settings = self.session.trainable("model"), self.knowledge, self.session.settings
        verdicts = self.deep and self._calibration.probe.kind == "verify"
        lessons = Lessons(knowledge.wording, settings.training.format, settings.seed, self.deep, verdicts)
        watch = Watch(self._calibration.probe, model, self._watched, knowledge.facts) if self._watched else None
        return Planner(model, self.method, lessons, knowledge.background, watch, self.passages, settings)

    def _probes(self) -> list[Probe]:
        """The chosen probe and, unless the config fixes it, its other wordings that pass the check."""
        model, best, settings = self.session.models["model"], self._calibration.probe, self.session.settings.probe
        if best.kind != "complete" or settings.template not in ("auto", UNSEEN):
            return [best]
        others = [
            self.knowledge.calibrate([model], kind=best.kind, template=name)
            for name in TEMPLATES
            if name not in (best.template, UNSEEN) and self._calibration.tried[f"complete/{name}"] >= settings.min_auc
        ]
        return [best, *(one.probe for one in others if not check_probe(model, one, settings.min_auc).problem)]

    def _deep(self) -> "Deep":
        from vestige.unlearning.cuts import Cutter
        from vestige.unlearning.deep import Deep

        knowledge, settings, graph = self.knowledge, self.session.settings, self.knowledge.graph
        assert graph is not None
        if self._probe_problem:
            raise ModelError(f"--deep cannot look for chains: {self._probe_problem}")
        protected = set(map(_key, self.retained or ()))
        cutter = Cutter(
            RuleJudge(knowledge.rules),
            make_judge(self.session.models.get("judge"), knowledge.rules, settings),
            is_protected=lambda fact: _key(fact) in protected,
            is_listed=graph.__contains__,
        )
        return Deep(
            knowledge.targets,
            self._probes(),
            Recall(knowledge.wording, settings.audit.answer_tokens, [fact.object for fact in knowledge.facts]),
            Searcher(graph, knowledge.rules, settings.search),
            cutter,
            self._planner,
            self._held,
            self._watched,
        )


def _retained(knowledge: Knowledge, retain: FactFile | None) -> list[Fact] | None:
    if retain is None:
        return None
    targets = set(map(_key, knowledge.facts))
    if both := [fact for fact in retain.facts if _key(fact) in targets]:
        raise InputError(f"{retain.path}: {both[0]} is also to be forgotten. Take it out of one of the two.")
    return list(dict.fromkeys(map(knowledge.vocabulary.respell, retain.facts)))


def _key(fact: Fact) -> tuple[str, ...]:
    return entity_key(fact.subject), relation_key(fact.relation), entity_key(fact.object)
