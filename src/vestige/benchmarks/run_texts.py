"""`vestige.bench` for RWKU, MUSE and TOFU."""

from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from vestige.agent.loop import Agent
from vestige.audit.pipeline import run_audit
from vestige.audit.selection import named_routes
from vestige.benchmarks import answering, figures, muse, rwku, scores, tofu
from vestige.benchmarks.base import Benchmark, TrainingData, Unit
from vestige.benchmarks.evaluator import Evaluator
from vestige.benchmarks.export import export, material_files, questions_of
from vestige.benchmarks.table import GeneralAbility, ResultsTable, listed, methods_of, options_of, slug
from vestige.data.loading import RunningText
from vestige.data.wording import Wording
from vestige.errors import ModelError
from vestige.models.base import Model
from vestige.models.session import Session, start
from vestige.runs.config import Config, required
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import FIRST_STAGE
from vestige.runs.items import Scored
from vestige.runs.progress import log, stage
from vestige.runs.records import Metric
from vestige.runs.statistics import mean
from vestige.runs.summary import Summary
from vestige.stores.entries import load_tools
from vestige.stores.tooling import Tooling, open_tools
from vestige.unlearning.pipeline import run_unlearning

BENCHMARKS = {"rwku": rwku.load, "muse": muse.load, "tofu": tofu.load}
_CORPUS_TOOLS = ("search", "retrieve")
_MOSTLY = 0.5


def bench_texts(name: str, given: Config) -> Summary:
    scores.check_installed()
    benchmark, settings = BENCHMARKS[name](options_of(given)), given.settings
    if given.export is not None:
        export(benchmark, Path(given.export).expanduser())
        return Summary(command="bench")
    methods, tools = methods_of(listed(given.method)), given.tools
    if given.deep:
        methods["deep"] = (None, "deep")
    if not methods and tools is not None and settings.stages == ("agent",):
        methods = {"stage 2": (None, "")}
    ability = GeneralAbility(given, has_own=name == "rwku" and settings.bench.utility)
    if methods or tools is not None:
        benchmark.units[0].materials()
    sources = {
        "before": given.before,
        "model": required(given.model, "model"),
        "retrained": given.retrained,
    }
    is_own = tools is not None and tools not in _CORPUS_TOOLS
    files = {
        "data": RunningText(Path(name), list(benchmark.read)),
        "tools": load_tools(tools) if tools and is_own else None,
    }
    identity = [
        name,
        benchmark.setting,
        given.limit,
        "own" if is_own else tools,
        *(one for _, one in methods.values()),
        *ability.identity,
    ]
    routes = named_routes(given.routes)
    with start("bench", given, sources, files, bench=identity, routes=routes) as session:
        table, warnings = ResultsTable(session), []
        for unit in benchmark.units:
            with ExitStack() as stack:
                job = _UnitJob(session, given, unit, ability, table, stack, len(benchmark.units) == 1)
                job.run(methods)
                warnings += job.warnings
        found = _figures(benchmark, table)
        first = {key: value for key, value in next(iter(found.values())).items() if isinstance(value, Metric)}
        for column, own in found.items():
            for key, value in own.items():
                if "/degenerate" in key and isinstance(value, Metric) and value.value > _MOSTLY:
                    warnings.append(f"{column}: {key} is {value.value:.2f}. Its low scores show damage, not forgetting")
        size = f"up to {given.limit} items a set" if given.limit else "all items"
        report = {"name": name, "setting": f"{benchmark.setting}, {size}", "notes": [*benchmark.notes, *ability.notes]}
        return table.finish(found, warnings, too_low=figures.too_low(first, benchmark.floors), **report)


def _figures(benchmark: Benchmark, table: ResultsTable) -> dict[str, dict[str, Metric | str]]:
    retrained = table.items("retrained") if "retrained" in table.columns else None
    found = {}
    for column, units in table.columns.items():
        own: dict[str, Metric | str] = {key: why for scored in units for key, why in scored.left_out.items()}
        if not own:
            own = figures.summed_up(table.items(column), benchmark.hidden) | benchmark.derive(
                table.items(column), retrained
            )
            for key in ("privleak", "forget_quality", "mia/reference") if column == "retrained" else ():
                own.pop(key, None)
            for key, first in units[0].figures.items():
                own[key] = first if len(units) == 1 else mean([scored.figures[key].value for scored in units])
        found[column] = own
    return found


def _early_stops(name: str, folder: RunFolder) -> list[str]:
    training = folder.summary().training if folder.has("summary.json") else None
    stages = training.stages if training else ()
    return [f"{name} was saved at step {one.kept_step}: {one.stopped}" for one in stages if one.stopped]


class _UnitJob:
    """Scores, unlearns and scores again on one unit of a benchmark, such as one person of RWKU."""

    def __init__(
        self,
        session: Session,
        given: Config,
        unit: Unit,
        ability: GeneralAbility,
        table: ResultsTable,
        stack: ExitStack,
        is_only: bool,
    ) -> None:
        self._session, self._given, self._unit, self._ability, self._table = session, given, unit, ability, table
        self._stack, self._is_only = stack, is_only
        self.warnings: list[str] = []

    def run(self, methods: dict[str, tuple[Any, str]]) -> None:
        models = self._session.models
        for role in [role for role in ("before", "model", "retrained") if role in models]:
            column = "untreated" if role == "model" and methods else role
            self._table.fill(column, self._unit.name, partial(self._score, models[role], column))
        if not methods:
            self._audit(self._given.model, self._given.before, "audit")
        for name, (method, _) in methods.items():
            self._unlearn(name, method)

    def _unlearn(self, name: str, method: Any) -> None:
        """A repeated request starts from the model that the one before it left."""
        materials, settings, table, model = (
            self._materials,
            self._given.settings,
            self._table,
            self._given.model,
        )
        has_second = self._given.tools is not None and "agent" in settings.stages
        stages = {"model": name}
        if has_second and "weights" in settings.stages:
            stages = {f"{FIRST_STAGE}/model": name, "model": f"{name} + stage 2"}
        suffixes = [f", request {at + 1}" * (len(materials.requests) > 1) for at in range(len(materials.requests))]
        is_done = all(table.has(column + suffix, self._unit.name) for column in stages.values() for suffix in suffixes)
        folders = []
        for request, suffix in zip(materials.requests, suffixes, strict=True):
            folders.append(self._session.folder.path / slug(self._unit.name * (not self._is_only), name + suffix))
            options = {
                "forget": materials.file("forget", request),
                "model": model,
                "method": method,
                "out": folders[-1],
            }
            options |= {"retain": materials.file("retain", materials.retain) if materials.retain else None}
            options |= {"tools": self._tools if has_second else None}
            try:
                if not is_done:
                    run_unlearning(Config(settings=settings, **options), audits=False)
            except ModelError as error:
                log.warning("%s: %s", name, error)
                for column in stages.values():
                    table.columns.setdefault(column + suffix, []).append(Scored(left_out={"all": str(error)}))
                return
            self.warnings += _early_stops(name, RunFolder(folders[-1]))
            for place, column in stages.items():
                table.fill(
                    column + suffix, self._unit.name, partial(self._score_saved, folders[-1] / place, column + suffix)
                )
            model = folders[-1] / "model"
        if (folders[-1] / "model").is_dir():
            self._audit(model, self._given.model, f"{name} audit")
        for folder in folders if not (self._is_only or settings.bench.keep_models) else ():
            for place in stages:
                RunFolder(folder).remove(place)

    def _audit(self, model: Any, before: Any, name: str) -> None:
        if (routes := self._given.routes) is not None:
            file = self._materials.file("questions", questions_of(self._unit))
            file.topics = {fact.subject: self._unit.name for fact in file.facts if self._unit.name}
            out = self._session.folder.path / slug(self._unit.name * (not self._is_only), name)
            options = {
                "model": model,
                "before": before,
                "forget": file,
                "routes": routes,
                "tools": self._tools,
                "out": out,
            }
            run_audit(Config(settings=self._given.settings, **options))

    def _score_saved(self, path: Path, column: str) -> Scored:
        model = self._session.open_saved(path)
        scored = self._score(model, column)
        self._session.models["model"].failures.update(model.failures)
        return scored

    def _score(self, model: Model, column: str) -> Scored:
        unit, evaluator = self._unit, Evaluator(model)
        with stage(f"Scoring {column}" + f" on {unit.name}" * bool(unit.name)):
            items = [*answering.alone(evaluator, unit.questions), *unit.measure(evaluator)]
        if self._tooling is not None:
            with stage(f"Scoring {column} as an agent"):
                agent = Agent(model, self._tooling.toolbox, self._given.settings.agent)
                items += answering.with_tools(agent, unit, self._materials)
        return self._ability.add_to(Scored(items=items), model)

    @cached_property
    def _materials(self) -> TrainingData:
        return self._unit.materials()

    @cached_property
    def _tools(self) -> Any:
        if (tools := self._given.tools) not in _CORPUS_TOOLS:
            return tools
        folder = self._session.folder.inner(slug(self._unit.name * (not self._is_only), "materials"))
        for name, text in material_files(self._unit, self._materials, tools).items():
            folder.write_text(name, text)
        return folder.path / "tools.toml"

    @cached_property
    def _tooling(self) -> Tooling | None:
        tooling = self._stack.enter_context(open_tools(self._tools, Wording(), self._given.settings))
        if tooling is not None:
            self._session.note_indexes(tooling.indexes)
        return tooling
