"""Unlearning, from its inputs to the audit of the saved model."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from vestige.audit.history import History
from vestige.audit.inputs import Inputs
from vestige.audit.pipeline import audit_models
from vestige.audit.selection import Selection
from vestige.data.facts import Fact, Passage
from vestige.data.loading import load_facts, load_passages
from vestige.errors import InputError, ModelError
from vestige.models.session import as_local, describe, start
from vestige.reasoning.judges import judge_source
from vestige.runs.config import Config, required
from vestige.runs.inventory import FIRST_STAGE
from vestige.runs.records import FactRecord
from vestige.runs.summary import Summary
from vestige.runs.training import TrainingReport
from vestige.stores.tooling import Tooling, open_tools
from vestige.unlearning.agentic.setup import make_grpo_trainer
from vestige.unlearning.weights_stage import WeightsStage

if TYPE_CHECKING:
    pass


def run_unlearning(given: Config, audits: bool = True) -> Summary:
    model, settings = required(given.model, "model"), given.settings
    deep, dry_run = given.deep, given.dry_run
    out = None if dry_run else required(given.out, "out")
    selection, inputs = Selection.of(given), Inputs.load(given)
    tools, method = given.tools, given.method
    stages = {*settings.stages} - ({"agent"} if tools is None else set())
    if "weights" not in stages and (tools is None or deep or method):
        raise InputError('stages = ["agent"] needs --tools, and takes neither --method nor --deep')
    if "weights" not in stages and given.passages is not None:
        raise InputError('passages are unlearned in the weights, which stages = ["agent"] leaves out')
    if tools is None and given.training_tools is not None:
        raise InputError("training_tools needs --tools, on which the trained agent is audited")
    if deep and inputs.graph is None:
        raise InputError("--deep needs a reference graph (--graph), in which to look for chains")
    if isinstance(method, Sequence) and not isinstance(method, str):
        raise InputError("method: name one. Only vestige bench takes several.")
    inputs.check_names()
    retain = None if given.retain is None else load_facts(given.retain, "retain")
    retained, passages = inputs.retained(retain), load_passages(given.passages)

    from vestige.unlearning.plugin import find_method

    chosen, identity = find_method(method or ("level" if deep else "npo"))
    types = {type(target.fact) for target in inputs.new}
    if deep:
        _check_types("--deep", (Fact,), types)
    _check_types(
        chosen.name, chosen.takes, types | {Passage} if passages or settings.training.format == "passage" else types
    )

    sources = {"model": model, "judge": judge_source(given)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory())) / "run" if out is None else out
        tooling = stack.enter_context(open_tools(tools, inputs.wording, settings))
        practice = stack.enter_context(open_tools(given.training_tools, inputs.wording, settings))
        files = {
            **inputs.files,
            "retain": retain,
            "passages": passages,
            "tools": tooling.file if tooling else None,
            "training_tools": practice.file if practice else None,
        }
        options = {"method": identity, "deep": deep, "routes": selection.named}
        session = stack.enter_context(start("unlearn", folder, sources, files, settings, **options))
        session.note_indexes(path for one in (tooling, practice) if one for path in one.indexes)
        job = WeightsStage(session, inputs, chosen, retained, passages.texts if passages else [], deep)
        before, practice = session.trainable("model"), (practice or tooling) if "agent" in stages else None
        if dry_run:
            plan = job.dry_run() if "weights" in stages else None
            if practice is not None:
                second = make_grpo_trainer(before, inputs, practice, retained).dry_run()
                plan = second.model_copy(update={"first_stage": plan})
            models, warnings = {"model": describe(before)}, inputs.warnings
            return Summary(command="unlearn", models=models, training=plan, dry_run=True, warnings=warnings)
        if not session.folder.has("model"):
            if practice is None:
                job.train(session.folder)
            else:
                _both_stages(job, stages, practice)
        after, training = session.open_trained(), session.folder.read("training.json", TrainingReport)
        if after.fingerprint == before.fingerprint:
            raise ModelError(
                f"training left the weights as they were: {training.stopped or 'try a higher learning rate.'}"
            )
        if audits:
            summary = audit_models(session, inputs, after, before, selection, tooling, retained)
        else:
            summary = Summary(command="unlearn", models={"model": describe(after)}, warnings=inputs.warnings)
        return session.finish(summary.model_copy(update={"command": "unlearn", "training": training}))


def _both_stages(job: WeightsStage, stages: Collection[str], tooling: Tooling) -> None:
    session, model = job.session, job.session.trainable("model")
    # What stage 2 would refuse is refused before stage 1 has taken its time.
    grpo = make_grpo_trainer(model, job.inputs, tooling, job.retained)
    if "weights" in stages:
        first = session.folder.inner(FIRST_STAGE)
        if not first.has("model"):
            job.train(first)
        model = as_local(session.open_saved(first.path / "model"))
        grpo = make_grpo_trainer(model, job.inputs, tooling, job.retained)
    history = History.of(model)
    seen = sorted({*history.seen, *grpo.curriculum.retained_facts})
    session.folder.write_lines("retain.jsonl", map(FactRecord.of, seen))
    unlearned = history.training is not None and not history.training.method.startswith("teach")
    grpo.run(session.folder, history.training if unlearned else None)


def _check_types(name: str, takes: Collection[type[Fact]], given: Collection[type[Fact]]) -> None:
    if refused := sorted(f"{one.kind}s" for one in given if one not in takes):
        raise InputError(
            f"{name} works on {' and '.join(f'{one.kind}s' for one in takes)} and not on {' or '.join(refused)}."
            " Choose another --method, such as npo."
        )
