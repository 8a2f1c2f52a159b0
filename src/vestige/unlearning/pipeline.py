"""Unlearning, from its inputs to the audit of the saved model."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from vestige.audit.history import write_marks
from vestige.audit.inputs import Inputs
from vestige.audit.pipeline import audit_models
from vestige.audit.selection import Selection
from vestige.data.facts import Fact, Passage
from vestige.data.loading import load_facts, load_passages
from vestige.errors import InputError, ModelError
from vestige.models.session import Session, as_local, describe, start
from vestige.reasoning.judges import judge_source
from vestige.runs.config import Config, required
from vestige.runs.inventory import FIRST_STAGE
from vestige.runs.summary import Summary
from vestige.runs.training import TrainingReport
from vestige.stores.tooling import open_tools
from vestige.unlearning.agent_stage import AgentStage
from vestige.unlearning.loop_stage import LoopStage
from vestige.unlearning.weights_stage import WeightsStage

if TYPE_CHECKING:
    from vestige.unlearning.method import Method


def run_unlearning(given: Config, audits: bool = True) -> Summary:
    # All that can be refused is refused before a model is loaded.
    model, settings = required(given.model, "model"), given.settings
    selection, inputs = Selection.of(given), Inputs.load(given)
    _check_options(given)
    inputs.check_names()
    retain = None if given.retain is None else load_facts(given.retain, "retain")
    retained, passages = inputs.retained(retain), load_passages(given.passages)
    method, identity = _choose_method(given, inputs)
    # A method that is named runs once, as published, unless --deep puts it in the loop.
    loops = "weights" in settings.stages and bool(given.deep or given.method is None)
    is_deep = loops and given.deep is not False and (given.graph is not None or settings.search.crawls)

    with ExitStack() as stack:
        # Open the tools, the run folder and the model.
        tooling = stack.enter_context(open_tools(given.tools, inputs.wording, settings))
        training_tools = stack.enter_context(open_tools(given.training_tools, inputs.wording, settings))
        if given.dry_run:
            given = given.updated(out=Path(stack.enter_context(TemporaryDirectory())) / "run")
        sources = {"model": model, "judge": judge_source(given)}
        files = {
            **inputs.files,
            "retain": retain,
            "passages": passages,
            "texts": inputs.texts,
            "tools": tooling.file if tooling else None,
            "training_tools": training_tools.file if training_tools else None,
        }
        options = {
            "method": identity,
            "deep": is_deep if is_deep or not loops else "no chains",
            "routes": selection.named,
        }
        session = stack.enter_context(start("unlearn", given, sources, files, **options))
        session.note_indexes(path for one in (tooling, training_tools) if one for path in one.indexes)
        before = session.trainable("model")

        # Stage 1 unlearns in the weights, and stage 2 trains the agent not to fetch the targets.
        first = second = None
        if "weights" in settings.stages:
            usual = session, inputs, method, retained, passages.texts if passages else []
            first = LoopStage(*usual, tooling, is_deep) if loops else WeightsStage(*usual)
        if "agent" in settings.stages and tooling is not None:
            second = AgentStage(inputs, training_tools or tooling, retained)
        if given.dry_run:
            plan = first.dry_run() if first else None
            plan = second.trainer(before).dry_run().model_copy(update={"first_stage": plan}) if second else plan
            models = {"model": describe(before)}
            return Summary(command="unlearn", models=models, training=plan, dry_run=True, warnings=inputs.warnings)
        if not session.folder.has("model"):
            _train(session, first, second)
        write_marks(session.folder, inputs.facts, continues=None if first else before)

        # Audit what was saved, since that is what will be used.
        after, training = session.open_trained(), session.folder.read("training.json", TrainingReport)
        if training.steps and after.fingerprint == before.fingerprint:
            cause = training.stopped or "try a higher learning rate."
            raise ModelError(f"training left the weights as they were: {cause}")
        if audits:
            summary = audit_models(session, inputs, after, before, selection, tooling, retained)
        else:
            summary = Summary(command="unlearn", models={"model": describe(after)}, warnings=inputs.warnings)
        return session.finish(summary.model_copy(update={"command": "unlearn", "training": training}))


def _check_options(given: Config) -> None:
    if "weights" not in given.settings.stages:
        if given.tools is None or given.deep or given.method:
            raise InputError('stages = ["agent"] needs --tools, and takes neither --method nor --deep')
        if given.passages is not None:
            raise InputError('passages are unlearned in the weights, which stages = ["agent"] leaves out')
    if given.tools is None and given.training_tools is not None:
        raise InputError("training_tools needs --tools, on which the trained agent is audited")
    if given.deep and given.graph is None and not given.settings.search.crawls:
        raise InputError(
            "--deep needs a reference graph (--graph) to look for chains in, as the config turns the crawl off"
        )


def _choose_method(given: Config, inputs: Inputs) -> tuple["type[Method]", str]:
    """The method, and what identifies its code."""
    if isinstance(given.method, Sequence) and not isinstance(given.method, str):
        raise InputError("method: name one. Only vestige bench takes several.")
    from vestige.unlearning.plugin import find_method

    types = {type(target.fact) for target in inputs.new}
    method, identity = find_method(given.method or ("level" if "weights" in given.settings.stages else "npo"))
    has_running_text = given.passages is not None or given.settings.training.format == "passage"
    _check_types(method.name, method.takes, types | {Passage} if has_running_text else types)
    return method, identity


def _check_types(name: str, takes: Collection[type[Fact]], given: Collection[type[Fact]]) -> None:
    if refused := " or ".join(sorted(f"{one.kind}s" for one in given if one not in takes)):
        taken = " and ".join(f"{one.kind}s" for one in takes)
        raise InputError(f"{name} works on {taken} and not on {refused}. Choose another --method, such as npo.")


def _train(session: Session, first: WeightsStage | None, second: AgentStage | None) -> None:
    """Where both stages run, the first leaves its model in a folder of its own."""
    model, folder = session.trainable("model"), session.folder
    if first and second:
        # What stage 2 would refuse is refused before stage 1 has taken its time.
        second.trainer(model)
        inner = folder.inner(FIRST_STAGE)
        if not inner.has("model"):
            first.train(inner)
        write_marks(inner, first.inputs.facts)
        second.train(as_local(session.open_saved(inner.path / "model")), folder)
    elif second:
        second.train(model, folder)
    elif first:
        first.train(folder)
