"""An audit, from its inputs to its summary."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from vestige.audit import conduct, metrics
from vestige.audit.agent_audit import audit_tools
from vestige.audit.earlier import EarlierRun
from vestige.audit.examining import examine, examine_texts
from vestige.audit.history import History
from vestige.audit.inputs import Inputs
from vestige.audit.record import for_the_record, last_copies, stored_copies, today
from vestige.audit.verdict import ROUTES, Statuses, conclude, near_beliefs
from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.data.hashing import digest
from vestige.data.loading import load_facts
from vestige.errors import InputError
from vestige.models.base import Model
from vestige.models.session import InputFile, Session, describe, start
from vestige.reasoning.judges import judge_source
from vestige.runs.config import Config, required
from vestige.runs.records import FactRecord, Metric, RouteResult, Status
from vestige.runs.settings import Settings
from vestige.runs.summary import Summary
from vestige.stores.tooling import Tooling, open_tools


def run_audit(given: Config) -> Summary:
    model, out, before = required(given.model, "model"), required(given.out, "out"), given.before
    named, earlier = named_routes(given.routes), EarlierRun.find(before)
    inputs = Inputs.load(given, earlier.summary.targets if earlier else ())
    strangers = inputs.check_names()
    if earlier is not None:
        wanted = set(named or ROUTES) - ({"inference"} if inputs.graph is None else set())
        earlier.check(inputs.targets, wanted, given.settings.system_prompt)
    tools = given.tools if named is None or "tools" in named else None
    retain = None if given.retain is None else load_facts(given.retain, "retain")
    retained = inputs.retained(retain)
    sources = {"model": model, "before": None if earlier else before, "judge": judge_source(given)}
    with open_tools(tools, inputs.wording, given.settings) as tooling:
        files: dict[str, InputFile | None] = {
            **inputs.files,
            "retain": retain,
            "tools": tooling.file if tooling else None,
            "before": earlier.file if earlier else None,
        }
        with start("audit", out, sources, files, given.settings, routes=named) as session:
            session.note_indexes(tooling.indexes if tooling else ())
            after, was = session.models["model"], earlier or session.models.get("before")
            return session.finish(audit_models(session, inputs, after, was, named, strangers, tooling, retained))


def audit_models(
    session: Session,
    inputs: Inputs,
    model: Model,
    earlier: Model | EarlierRun | None,
    named: Sequence[str] | None,
    strangers: Collection[Fact],
    tooling: Tooling | None,
    retained: Sequence[Fact],
) -> Summary:
    """Audit open models, write the per-item records, and return the summary."""
    unrun, history = _unrun(named, inputs.graph, model, tooling is not None, session.settings), History.of(model)
    if inputs.previous is not None:
        history = replace(history, seen=history.seen | inputs.previous.trained)
    if history.seen:
        session.folder.write_lines("trained.jsonl", map(FactRecord.of, sorted(history.seen)))
    before, stored = (earlier, None) if isinstance(earlier, Model) else (None, earlier)
    models = {"model": model, "before": before, "judge": session.models.get("judge")}
    if (
        earlier is not None
        and (earlier if isinstance(earlier, Model) else earlier.model).fingerprint == model.fingerprint
    ):
        inputs.warn("the earlier model and the audited one seem to be the same")
    now: Statuses = {target.id: dict(unrun) for target in inputs.targets}
    was: Statuses = {target.id: dict(unrun) for target in inputs.targets}
    texts, given_up = [t for t in inputs.targets if t.fact.kind != "fact"], {*history.cut, *inputs.given_up}

    parts, agent = [], None
    if set(ROUTES) - {"tools", *unrun}:
        parts += [examine_texts(session, inputs, model, before, unrun, history)] if texts else []
        parts += [examine(session, inputs, model, earlier, unrun, strangers, history)] if inputs.facts else []
    evidence = [*(stored.evidence(texts) if stored else ()), *(one for part in parts for one in part.evidence)]
    session.folder.write_lines("evidence.jsonl", evidence)
    for part in parts:
        for id, statuses in part.after.items():
            now[id] |= statuses
            was[id] |= part.before.get(id, {})
    if warning := near_beliefs(now, evidence):
        inputs.warn(warning)
    stores = stored_copies(inputs, tooling, stored) if tooling else None
    if stores is not None:
        session.folder.write_lines("copies.jsonl", stores.copies)
    elif handed_on := last_copies(inputs, stored):
        session.folder.write_lines("copies.jsonl", handed_on)
    if "tools" not in unrun:
        copies = [one for one in stores.copies if one.tool in stores.scanned] if stores else []
        agent = audit_tools(inputs, tooling, (model, before, models["judge"]), retained, given_up, copies)
        session.folder.write_lines(
            "episodes.jsonl", [*(stored.episodes(inputs.targets) if stored else ()), *agent.episodes]
        )
        for id in now:
            now[id]["tools"], was[id]["tools"] = agent.after[id], (agent.before or agent.after)[id]
    for target in inputs.targets if stored else ():
        assert stored is not None
        was[target.id] = _recorded(stored.statuses(target.fact), now[target.id])
    once_known = inputs.previous.once_known if inputs.previous else ()
    results = [
        conclude(target, now[target.id], was[target.id] if earlier else None, target.fact in once_known)
        for target in inputs.targets
    ]
    results = for_the_record(results, inputs, stores, stored)

    found: dict[str, Metric | str] = {}
    found |= parts[-1].metrics(results) if parts else dict.fromkeys(metrics.METRICS, "no route asked the model alone")
    found |= agent.metrics() if agent else dict.fromkeys(conduct.METRICS, "the tools route did not run")
    replies = Counter(answer.kind for one in evidence if one.model == "after" for answer in one.answers)
    return Summary(
        command="audit",
        targets=results,
        metrics={name: value for name, value in found.items() if isinstance(value, Metric)},
        metrics_left_out={name: value for name, value in found.items() if isinstance(value, str)},
        replies={str(kind): count for kind, count in replies.most_common()},
        tools=agent.report.model_copy(update={"before": stored.agent} if stored else {}) if agent else None,
        routes=list(named or ROUTES),
        models={role: describe(one) for role, one in models.items() if one}
        | ({"before": stored.model} if stored else {}),
        given_up=list(map(FactRecord.of, sorted(given_up))),
        system=session.settings.system_prompt and digest(session.settings.system_prompt),
        unread=sum(map(len, stores.unread.values())) if stores else 0,
        tested=today(),
        warnings=[*inputs.warnings, *(tooling.warnings if tooling else ())],
        **(parts[-1].summary if parts else {}),
    )


def _recorded(was: dict[str, RouteResult], now: dict[str, RouteResult]) -> dict[str, RouteResult]:
    """A route that the earlier run left out must not read as one by which the earlier model knew nothing."""
    if was["tools"].status == "skipped" != now["tools"].status:
        was["tools"] = RouteResult(status="inconclusive", reason="the earlier run did not test it")
    return was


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
