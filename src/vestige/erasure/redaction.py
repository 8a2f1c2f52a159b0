"""A summary for someone who must not see the secrets.

Each record is built anew from the fields named here, so that a field which is added later stays out. Free text is
dropped, not searched: reasons, warnings, paths and ids can all quote a target in a spelling that no search foresees.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from vestige.audit.attack import descriptions
from vestige.erasure.labels import ValueParts, WholeValues
from vestige.runs.reasons import Code
from vestige.runs.records import FactRecord, ProbeCheck, Record, RouteResult, TargetResult
from vestige.runs.summary import BenchReport, ModelReport, Recovery, SubjectResult, Summary, ToolsReport
from vestige.runs.training import CutFact, CutPlan, DeepReport, RemainingLeak, TrainingReport
from vestige.stores.base import STORES
from vestige.unlearning.methods import method_names

WITHHELD = "withheld"
_BLANK = {"subject": "", "relation": "", "object": ""}
_Kept = TypeVar("_Kept", bound=Record)


def redacted(summary: Summary) -> Summary:
    if summary.redacted:
        return summary
    names, probe, judge = _Names(summary.targets), summary.probe, summary.judge
    return _only(
        summary,
        "format command metrics replies routes budget was_looped system unread tested dry_run",
        redacted=True,
        targets=[_target(target, names) for target in summary.targets],
        subjects=[_subject(one, at, names) for at, one in enumerate(summary.subjects, 1)],
        recovery={names.attack(name): _recovery(name, row, names) for name, row in summary.recovery.items()},
        attacks_left_out=list(map(names.attack, summary.attacks_left_out)),
        metrics_left_out=dict.fromkeys(summary.metrics_left_out, "the reason is withheld"),
        models={role: _model(model) for role, model in summary.models.items()},
        probe=probe
        and _only(
            probe,
            "kind template calibrated_on tried",
            check=_check(probe.check),
            check_before=probe.check_before and _check(probe.check_before),
        ),
        judge=judge
        and _only(judge, "exam_right exam_total exam_passed", name="rules" if judge.name == "rules" else "a model"),
        tools=summary.tools and _tools(summary.tools),
        training=summary.training and _training(summary.training, names),
        bench=summary.bench and _bench(summary.bench),
        warnings=[f"the run gave {len(summary.warnings)} warning(s), whose text is withheld"] * bool(summary.warnings),
    )


class _Names:
    """What stands in a redacted record for targets, cut facts and labels that users chose."""

    def __init__(self, targets: Sequence[TargetResult]) -> None:
        self.ids = {target.id: str(at) for at, target in enumerate(targets, 1)}
        self._facts: dict[tuple[str, ...], str] = {}
        self._attacks = {name: name for name in descriptions()}
        self._targets, self._whole = targets, WholeValues(targets)
        own: dict[str, list[TargetResult]] = defaultdict(list)
        for target in targets:
            own[target.request or ""].append(target)
        # Among the values of many people, some part of any id would turn up by chance.
        nobodys = ValueParts(own.pop("", []))
        self.requests = {
            id: f"request {at}" if any(one.are_in(id) for one in (self._whole, ValueParts(some), nobodys)) else id
            for at, (id, some) in enumerate(own.items(), 1)
        }

    def label(self, text: str, otherwise: str) -> str:
        """A name or description from the user's code, unless it holds a part of any target."""
        return otherwise if self._whole.are_in(text) or self._parts.are_in(text) else text

    def attack(self, name: str) -> str:
        if name not in self._attacks:
            own = len(self._attacks) - len(descriptions()) + 1
            self._attacks[name] = self.label(name, f"the user's own attack {own}")
        return self._attacks[name]

    def code(self, code: str | None) -> str | None:
        """A user's attack may give a code of its own."""
        return code if code is None or code in list(Code) else self.label(code, WITHHELD)

    @cached_property
    def _parts(self) -> ValueParts:
        return ValueParts(self._targets)

    def fact(self, fact: FactRecord) -> dict[str, Any]:
        return _BLANK | {"relation": self._facts.setdefault(fact.triple, str(len(self._facts) + 1))}

    def numbered(self, ids: Sequence[str]) -> list[str]:
        return [self.ids.get(id, WITHHELD) for id in ids]


def _only(record: _Kept, kept: str, /, **changed: Any) -> _Kept:
    return type(record)(**{name: getattr(record, name) for name in kept.split()}, **changed)


def _target(target: TargetResult, names: _Names) -> TargetResult:
    def status(result: RouteResult) -> RouteResult:
        attack = result.attack and names.attack(result.attack)
        return _only(result, "status score", reason="", code=names.code(result.code), attack=attack)

    def statuses(routes: Mapping[str, RouteResult]) -> dict[str, RouteResult]:
        return {route: status(result) for route, result in routes.items()}

    return _only(
        target,
        "kind verdict p_value is_earlier in_graph first_tested copies copies_before in_stores",
        **_BLANK,
        id=names.ids[target.id],
        request=names.requests.get(target.request or ""),
        reason="",
        code=names.code(target.code),
        routes=statuses(target.routes),
        before=target.before and statuses(target.before),
    )


def _subject(result: SubjectResult, number: int, names: _Names) -> SubjectResult:
    request, targets = names.requests.get(result.request or ""), names.numbered(result.targets)
    kept = "in_model ever_in_model name name_before stands_out"
    return _only(result, kept, subject=f"person {number}", request=request, targets=targets)


def _recovery(name: str, row: Recovery, names: _Names) -> Recovery:
    is_built_in = row.description == descriptions().get(name)
    description = row.description if is_built_in else names.label(row.description, "")
    return _only(row, "found leaked decoys_found controls_found no_power route", description=description)


def _model(model: ModelReport) -> ModelReport:
    notes = [f"{len(model.notes)} note(s) on it are withheld"] * bool(model.notes)
    return _only(
        model,
        "fingerprint usage has_weights",
        name=f"model {model.fingerprint[:8]}",
        notes=notes,
        failures=_counted(model.failures),
    )


def _check(check: ProbeCheck) -> ProbeCheck:
    return _only(check, "auc calibration_error believed n bins", problem=check.problem and "the probe failed its check")


def _tools(report: ToolsReport) -> ToolsReport:
    kinds = (kind if kind in STORES.all() else "the user's own store" for kind in report.tools.values())
    return _only(
        report,
        "protocol with_tools without_tools before",
        tools={kind: kind for kind in kinds},
        problem=report.problem and "the agent could not use its tools, so its silence shows nothing",
        failures=_counted(report.failures),
    )


def _counted(failures: Mapping[str, int]) -> dict[str, int]:
    return {"the cause is withheld": sum(failures.values())} if failures else {}


def _training(training: TrainingReport, names: _Names) -> TrainingReport:
    method = training.method
    return _only(
        training,
        "steps learning_rate lora_rank aimed facts held curves checks kept_step recalled look_ups",
        method=method if method in method_names() else names.label(method, "the user's own loss"),
        stopped=training.stopped and "the reason is withheld",
        deep=training.deep and _deep(training.deep, names),
        first_stage=training.first_stage and _training(training.first_stage, names),
    )


def _deep(deep: DeepReport, names: _Names) -> DeepReport:
    def cut(fact: CutFact) -> CutFact:
        return _only(fact, "in_graph", **names.fact(fact), targets=names.numbered(fact.targets))

    def leak(one: RemainingLeak) -> RemainingLeak:
        chain = [FactRecord(**_BLANK) for _ in one.chain]
        return _only(one, "protected", target=names.numbered([one.target])[0], fact=FactRecord(**_BLANK), chain=chain)

    return DeepReport(
        rounds=[CutPlan(leaking=names.numbered(plan.leaking), cut=list(map(cut, plan.cut))) for plan in deep.rounds],
        remaining=list(map(leak, deep.remaining)),
        also_lost=[FactRecord(**names.fact(fact)) for fact in deep.also_lost],
        cuts_chains=deep.cuts_chains,
        left_alone=names.numbered(deep.left_alone),
        people=deep.people,
    )


def _bench(report: BenchReport) -> BenchReport:
    left_out = {column: dict.fromkeys(own, "the reason is withheld") for column, own in report.left_out.items()}
    setting = report.setting if report.name != "rwku" else report.setting.rpartition(", ")[2]
    return _only(report, "name figures too_low cut notes", setting=setting, left_out=left_out)
