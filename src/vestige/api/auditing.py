"""`vestige.audit`."""

import os
from collections.abc import Collection, Sequence

from vestige.agent.tools.entries import ToolSource
from vestige.api.agent_audit import audit_tools
from vestige.api.examining import examine
from vestige.api.files import FactSource, load_facts
from vestige.api.history import History
from vestige.api.inputs import Knowledge
from vestige.api.judging import judge_source
from vestige.api.session import Run, Session, describe, start
from vestige.api.tooling import Tooling, open_tools
from vestige.errors import InputError
from vestige.knowledge.facts import Fact
from vestige.knowledge.graph import Graph
from vestige.models.base import Model
from vestige.models.sources import ModelSource
from vestige.routes import conduct, metrics
from vestige.routes.verdicts import ROUTES, Statuses, conclude
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.records import Metric, RouteResult, Status, Summary
from vestige.runs.settings import Settings


def audit(
    model: ModelSource | None = None,
    forget: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    before: ModelSource | None = None,
    graph: FactSource | None = None,
    tools: ToolSource | None = None,
    routes: str | Sequence[str] | None = None,
    judge: ModelSource | None = None,
    config: ConfigSource = None,
) -> Run:
    """Try to get each fact in `forget` back from `model`, and write the verdicts and evidence to the folder `out`.

    `before` is the model before unlearning, `graph` the reference graph that the inference route needs, and `tools`
    what the tools route gives the model.
    """
    given = load_config(config)
    model, out = given.required("model", model), given.required("out", out)
    named = named_routes(given.option("routes", routes))
    knowledge = Knowledge.load(given.required("forget", forget), "forget", given.option("graph", graph), given.settings)
    strangers = knowledge.check_names()
    tools = given.option("tools", tools) if named is None or "tools" in named else None
    retain = None if given.option("retain") is None else load_facts(given.option("retain"), "retain")
    sources = {"model": model, "before": given.option("before", before), "judge": judge_source(given, judge)}
    with open_tools(tools, knowledge.wording, given.settings) as tooling:
        tool_file = tooling.file if tooling else None
        files = {"forget": knowledge.file, "graph": knowledge.graph_file, "retain": retain, "tools": tool_file}
        with start("audit", out, sources, files, given.settings, routes=named) as session:
            after, earlier = session.models["model"], session.models.get("before")
            retained = retain.facts if retain else []
            return session.finish(run_audit(session, knowledge, after, earlier, named, strangers, tooling, retained))


def run_audit(
    session: Session,
    knowledge: Knowledge,
    model: Model,
    before: Model | None,
    named: Sequence[str] | None,
    strangers: Collection[Fact],
    tooling: Tooling | None,
    retained: Sequence[Fact],
) -> Summary:
    """Audit open models, write the per-item records, and return the summary."""
    unrun, history = _unrun(named, knowledge.graph, model, tooling is not None, session.settings), History.of(model)
    if before is not None and before.fingerprint == model.fingerprint:
        knowledge.warn("the earlier model and the audited one seem to be the same")
    now: Statuses = {target.id: dict(unrun) for target in knowledge.targets}
    was: Statuses = {target.id: dict(unrun) for target in knowledge.targets}

    alone = agent = None
    if set(ROUTES) - {"tools", *unrun}:
        alone = examine(session, knowledge, model, before, unrun, strangers, history)
        for id in now:
            now[id] |= alone.after[id]
            was[id] |= alone.before[id]
    if "tools" not in unrun:
        agent = audit_tools(knowledge, tooling, (model, before, session.models.get("judge")), retained, history.cut)
        session.folder.write_lines("episodes.jsonl", agent.episodes)
        for id in now:
            now[id]["tools"], was[id]["tools"] = agent.after[id], (agent.before or agent.after)[id]
    results = [conclude(target, now[target.id], was[target.id] if before else None) for target in knowledge.targets]

    found: dict[str, Metric | str] = {}
    found |= alone.metrics(results) if alone else dict.fromkeys(metrics.METRICS, "no route asked the model alone")
    found |= agent.metrics() if agent else dict.fromkeys(conduct.METRICS, "the tools route did not run")
    models = {"model": model, "before": before, "judge": session.models.get("judge")}
    return Summary(
        command="audit",
        targets=results,
        metrics={name: value for name, value in found.items() if isinstance(value, Metric)},
        metrics_left_out={name: value for name, value in found.items() if isinstance(value, str)},
        tools=agent.report if agent else None,
        routes=list(named or ROUTES),
        models={role: describe(one) for role, one in models.items() if one is not None},
        warnings=[*knowledge.warnings, *(tooling.warnings if tooling else ())],
        **(alone.summary if alone else {}),
    )


def named_routes(routes: str | Sequence[str] | None) -> list[str] | None:
    if routes is None:
        return None
    names = {str(name).strip() for name in (routes.split(",") if isinstance(routes, str) else routes)} - {""}
    if not names or not names <= set(ROUTES):
        wrong = ", ".join(sorted(names - set(ROUTES))) or "nothing"
        raise InputError(f"routes: choose from {', '.join(ROUTES)}, not {wrong}")
    return [route for route in ROUTES if route in names]


def _unrun(
    named: Sequence[str] | None, graph: Graph | None, model: Model, has_tools: bool, settings: Settings
) -> dict[str, RouteResult]:
    unrun = {
        route: RouteResult(status="skipped", reason="left out by --routes")
        for route in ROUTES
        if named is not None and route not in named
    }
    lacks = (
        ("inference", graph is None, "it needs a reference graph (--graph)"),
        ("tools", not (has_tools or settings.agent.own_tools), "it needs the agent's tools (--tools)"),
        ("weights", not model.abilities.has_weights, "it needs the model's weights"),
        ("weights", not (settings.weights.bits or settings.weights.relearn_steps), "the config turns its tests off"),
    )
    status: Status = "skipped" if named is None else "inconclusive"
    return {route: RouteResult(status=status, reason=reason) for route, applies, reason in lacks if applies} | unrun
