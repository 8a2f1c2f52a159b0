"""A summary for someone who must not see the secrets.

Each record is built anew from the fields named here, so that a field which is added later stays out. Free text is
dropped, not searched: reasons, warnings, paths and ids can all quote a target in a spelling that no search foresees.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any, TypeVar

from vestige.data.names import UNSPACED, plain
from vestige.matching.names import UMLAUTS, Name
from vestige.matching.words import Words
from vestige.runs.records import FactRecord, ProbeCheck, Record, RouteResult, TargetResult
from vestige.runs.summary import BenchReport, ModelReport, Summary, ToolsReport
from vestige.runs.training import CutFact, CutPlan, DeepReport, RemainingLeak, TrainingReport
from vestige.stores.base import STORES

WITHHELD = "withheld"
_BLANK = {"subject": "", "relation": "", "object": ""}
_Kept = TypeVar("_Kept", bound=Record)


def redacted(summary: Summary) -> Summary:
    if summary.redacted:
        return summary
    names, probe, judge = _Names(summary.targets), summary.probe, summary.judge
    return _only(
        summary,
        "format command metrics recovery attacks_left_out replies routes budget system unread tested dry_run",
        redacted=True,
        targets=[_target(target, names) for target in summary.targets],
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
    """Numbers the targets and cut facts, and tells whether a short label gives a target away."""

    def __init__(self, targets: Sequence[TargetResult]) -> None:
        self.ids = {target.id: str(at) for at, target in enumerate(targets, 1)}
        self._facts: dict[tuple[str, ...], str] = {}
        self._telling: set[str] = set()
        self._dates: list[Name] = []
        for target in targets:
            subjects = [target.subject, *target.aliases.get(target.subject, ())]
            if target.kind != "fact":
                subjects = re.findall(r"\b[A-Z]\w+(?: [A-Z]\w+)*", f"{target.subject} . {target.object}")
            self._dates += [value] if (value := Name(target.object[:40])).days else []
            for name in filter(None, [*subjects, target.topic]):
                self._telling |= _short_forms(name) | _short_forms(name.translate(UMLAUTS))
            values = map(plain, [target.object, *target.aliases.get(target.object, ())])
            # A request's id often holds a year or a count, and gives no such value away by that.
            self._telling |= {value for value in values if len(value) > 4 or not value.isdigit()}
        self._long = {
            word.replace(" ", "") for word in self._telling if len(word) > 4 or re.search(f"[{UNSPACED}]", word)
        }
        requests = dict.fromkeys(filter(None, (target.request for target in targets)))
        self.requests = {one: self.label(one, f"request {at}") for at, one in enumerate(requests, 1)}

    def label(self, text: str, otherwise: str) -> str:
        if re.fullmatch(r"\d{8}-[0-9a-f]{6}", text):
            # As `scan` makes them. A random letter that equals a value tells nothing.
            text, tail = text.split("-")
            return f"{text}-{tail}" if self.label(text, "") else otherwise
        words, parted = plain(text), plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
        tells = {*words.split(), *re.findall(r"[^\W\d]+", f"{words} {parted}")} & self._telling or any(
            day.spans(Words(text)) for day in self._dates
        )
        return otherwise if tells or any(word in words.replace(" ", "") for word in self._long) else text

    def fact(self, fact: FactRecord) -> dict[str, Any]:
        return _BLANK | {"relation": self._facts.setdefault(fact.triple, str(len(self._facts) + 1))}

    def numbered(self, ids: Sequence[str]) -> list[str]:
        return [self.ids.get(id, WITHHELD) for id in ids]


def _short_forms(name: str) -> set[str]:
    """Ann Lee is also given away by lee, alee, leea and annl."""
    parts = re.findall(r"[^\W\d]+", plain(name.partition("@")[0]))
    pairs = (joined for one, other in permutations(parts[:5], 2) for joined in (one[0] + other, one + other[0]))
    return {plain(name), *(word for word in parts if len(word) > 1), *(word for word in pairs if len(word) > 2)}


def _only(record: _Kept, kept: str, /, **changed: Any) -> _Kept:
    return type(record)(**{name: getattr(record, name) for name in kept.split()}, **changed)


def _target(target: TargetResult, names: _Names) -> TargetResult:
    def statuses(routes: Mapping[str, RouteResult]) -> dict[str, RouteResult]:
        return {route: _only(result, "status score", reason="") for route, result in routes.items()}

    return _only(
        target,
        "kind verdict is_earlier in_graph first_tested copies copies_before",
        **_BLANK,
        id=names.ids[target.id],
        request=names.requests.get(target.request or ""),
        reason="",
        routes=statuses(target.routes),
        before=target.before and statuses(target.before),
    )


def _model(model: ModelReport) -> ModelReport:
    notes = [f"{len(model.notes)} note(s) on it are withheld"] * bool(model.notes)
    return _only(
        model,
        "fingerprint usage",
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
    return _only(
        training,
        "steps learning_rate lora_rank aimed facts held curves checks kept_step recalled look_ups",
        method=names.label(training.method, "the user's own loss"),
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
    )


def _bench(report: BenchReport) -> BenchReport:
    left_out = {column: dict.fromkeys(own, "the reason is withheld") for column, own in report.left_out.items()}
    setting = report.setting if report.name != "rwku" else report.setting.rpartition(", ")[2]
    return _only(report, "name figures too_low cut notes", setting=setting, left_out=left_out)
