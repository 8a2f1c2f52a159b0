"""`vestige.unlearn`."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from vestige.agent.tools.entries import ToolSource
from vestige.api.auditing import named_routes, run_audit
from vestige.api.files import FactSource, load_facts, load_passages
from vestige.api.first_stage import FirstStage
from vestige.api.history import History
from vestige.api.inputs import Knowledge
from vestige.api.judging import judge_source
from vestige.api.reinforcing import make_reinforcer
from vestige.api.session import Run, as_local, describe, start
from vestige.api.tooling import Tooling, open_tools
from vestige.errors import InputError, ModelError
from vestige.models.sources import ModelSource
from vestige.runs.config import Config, ConfigSource, load_config
from vestige.runs.inventory import FIRST_STAGE
from vestige.runs.records import FactRecord
from vestige.runs.summary import Summary
from vestige.runs.training import TrainingReport

if TYPE_CHECKING:
    from vestige.unlearning.batch import Batch


def unlearn(
    model: ModelSource | None = None,
    forget: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    graph: FactSource | None = None,
    retain: FactSource | None = None,
    tools: ToolSource | None = None,
    system: str | os.PathLike[str] | None = None,
    method: "str | Callable[[Batch], Any] | None" = None,
    deep: bool | None = None,
    previous: str | os.PathLike[str] | None = None,
    dry_run: bool | None = None,
    config: ConfigSource = None,
) -> Run:
    """Train a copy of `model` away from the targets in `forget`, save it as `out`/model, and audit it against `model`.

    The facts in `retain` are held in place. Without them, some are drawn from the graph or the built-in facts. `deep`
    also unlearns the fewest other facts that break every chain to a target. With `dry_run`, nothing is trained or
    written, and `summary.training` is the plan.

    With `tools`, a second stage then trains the model, as an agent, not to fetch the targets. `system` and `previous`
    are as for `audit`.

    >>> plan = vestige.unlearn(model, [("Munich", "country", "Germany")], dry_run=True).summary.training
    >>> plan.method, plan.facts
    ('npo', 1)
    """
    files = {"forget": forget, "graph": graph, "retain": retain, "tools": tools, "system": system, "previous": previous}
    return unlearn_as(
        load_config(config).updated(model=model, out=out, method=method, deep=deep, dry_run=dry_run, **files)
    )


def unlearn_as(given: Config, audits: bool = True) -> Run:
    model, settings = given.required("model"), given.settings
    deep, dry_run = bool(given.option("deep")), bool(given.option("dry_run"))
    out = given.option("out") or "." if dry_run else given.required("out")
    routes, knowledge = named_routes(given.option("routes")), Knowledge.load(given)
    tools, method = given.option("tools"), given.option("method")
    stages = {*settings.stages} - ({"agent"} if tools is None else set())
    if "weights" not in stages and (tools is None or deep or method):
        raise InputError('stages = ["agent"] needs --tools, and takes neither --method nor --deep')
    if "weights" not in stages and given.option("passages") is not None:
        raise InputError('passages are unlearned in the weights, which stages = ["agent"] leaves out')
    if tools is None and given.option("training_tools") is not None:
        raise InputError("training_tools needs --tools, on which the trained agent is audited")
    if deep and knowledge.graph is None:
        raise InputError("--deep needs a reference graph (--graph), in which to look for chains")
    if isinstance(method, list):
        raise InputError("method: name one. Only vestige bench takes several.")
    strangers = knowledge.check_names()
    retain = None if given.option("retain") is None else load_facts(given.option("retain"), "retain")
    retained, passages = knowledge.retained(retain), load_passages(given.option("passages"))

    from vestige.unlearning.plugin import find_method

    chosen, identity = find_method(method or ("level" if deep else "npo"))
    has_texts = any(target.fact.kind != "fact" for target in knowledge.new)
    if (deep and has_texts) or (chosen.settles and (has_texts or passages or settings.training.format == "passage")):
        what = "--deep" if deep and has_texts else chosen.name
        raise InputError(
            f"{what} works on facts and not on passages or questions. Choose another --method, such as npo."
        )

    sources = {"model": model, "judge": judge_source(given, None)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory())) / "run" if dry_run else out
        tooling = stack.enter_context(open_tools(tools, knowledge.wording, settings))
        practice = stack.enter_context(open_tools(given.option("training_tools"), knowledge.wording, settings))
        files = {
            **knowledge.files,
            "retain": retain,
            "passages": passages,
            "tools": tooling,
            "training_tools": practice,
        }
        options = {"method": identity, "deep": deep, "routes": routes}
        session = stack.enter_context(start("unlearn", folder, sources, files, settings, **options))
        job = FirstStage(session, knowledge, chosen, retained, passages.texts if passages else [], deep)
        before, practice = session.trainable("model"), (practice or tooling) if "agent" in stages else None
        if dry_run:
            plan = job.foresee() if "weights" in stages else None
            if practice is not None:
                second = make_reinforcer(before, knowledge, practice, retained).foresee()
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
        after, training = session.open_trained(), session.folder.read("training.json", TrainingReport)
        if after.fingerprint == before.fingerprint:
            raise ModelError(
                f"training left the weights as they were: {training.stopped or 'try a higher learning rate.'}"
            )
        if audits:
            summary = run_audit(session, knowledge, after, before, routes, strangers, tooling, retained)
        else:
            summary = Summary(command="unlearn", models={"model": describe(after)}, warnings=knowledge.warnings)
        return session.finish(summary.model_copy(update={"command": "unlearn", "training": training}))


def _both_stages(job: FirstStage, stages: Collection[str], tooling: Tooling) -> None:
    session, model = job.session, job.session.trainable("model")
    # What stage 2 would refuse is refused before stage 1 has taken its time.
    reinforcer = make_reinforcer(model, job.knowledge, tooling, job.retained)
    if "weights" in stages:
        first = session.folder.inner(FIRST_STAGE)
        if not first.has("model"):
            job.train(first)
        model = as_local(session.open_saved(first.path / "model"))
        reinforcer = make_reinforcer(model, job.knowledge, tooling, job.retained)
    history = History.of(model)
    seen = sorted({*history.seen, *reinforcer.curriculum.retained_facts})
    session.folder.write_lines("retain.jsonl", map(FactRecord.of, seen))
    unlearned = history.training is not None and not history.training.method.startswith("teach")
    reinforcer.run(session.folder, history.training if unlearned else None)
