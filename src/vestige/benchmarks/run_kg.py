"""`vestige.bench` for a knowledge graph: Table 1 of Wei et al."""

import shutil
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from vestige.audit.inputs import Inputs
from vestige.audit.pipeline import run_audit
from vestige.audit.selection import named_routes
from vestige.beliefs.calibration import check_probe
from vestige.benchmarks import figures, kg
from vestige.benchmarks.table import GeneralAbility, ResultsTable, listed, methods_of, options_of, slug
from vestige.data.facts import Fact, FactFile
from vestige.data.loading import load_facts
from vestige.errors import InputError, ModelError
from vestige.models.session import Session, start
from vestige.reasoning.judges import judge_source
from vestige.reasoning.search import Searcher
from vestige.runs import distributed
from vestige.runs.config import Config, required
from vestige.runs.folder import RunFolder
from vestige.runs.items import Scored
from vestige.runs.progress import log, stage
from vestige.runs.records import FactRecord, Metric
from vestige.runs.settings import Settings
from vestige.runs.summary import Summary
from vestige.stores.graph import load_graph
from vestige.unlearning.pipeline import run_unlearning

TARGETS = "targets.jsonl"
_CACHE = "cache.sqlite"


def bench_graph(given: Config) -> Summary:
    protocol, deep, graph = given.protocol or "vestige", bool(given.deep), _graph(given)
    if protocol not in ("vestige", "paper"):
        raise InputError(f"protocol: choose vestige or paper, not {protocol}")
    as_paper, named = protocol == "paper", listed(given.method)
    if as_paper and (deep or "level" in named or judge_source(given) is None):
        raise InputError("--protocol paper needs a language model as --judge, and takes neither --deep nor level")
    usual = () if deep or given.before is not None else kg.PAPER_METHODS if as_paper else kg.METHODS
    methods, ability = methods_of(named or usual), GeneralAbility(given)
    files = {
        role: None if source is None else load_facts(source, role)
        for role, source in {"forget": given.forget, "retain": given.retain, "neighbours": given.neighbours}.items()
    }
    routes = ["inference"] if as_paper else named_routes(given.routes) or ["recall", "inference"]
    identity = [protocol, given.limit, *(one for _, one in methods.values()), *ability.identity]
    sources = {"before": given.before, "model": required(given.model, "model"), "judge": judge_source(given)}
    options = {"bench": identity, "deep": deep, "routes": routes}
    with start("bench", given, sources, {**files, "graph": graph}, **options) as session:
        grid = _Grid(session, given, as_paper, ability)
        targets = grid.targets(files["forget"], graph)
        grid.run(
            methods,
            deep,
            {**files, "forget": targets, "graph": graph, "routes": routes, "judge": session.models.get("judge")},
        )
        found: dict[str, dict[str, Metric | str]] = {
            row: {**scored.figures, **scored.left_out, **figures.summed_up(scored.items)}
            for row, [scored] in grid.table.columns.items()
        }
        changed = kg.departures(given.settings) if as_paper else []
        note = "Not comparable with the paper: this is Vestige's own protocol. --protocol paper runs the paper's."
        if as_paper:
            note = (
                f"Not comparable with the paper: the config sets {', '.join(changed)}."
                if changed
                else "The paper's protocol."
            )
        setting = f"{len(targets.facts)} targets of {len({fact.relation for fact in targets.facts})} relation(s)"
        first = {key: value for key, value in next(iter(found.values())).items() if isinstance(value, Metric)}
        report = {
            "name": "kg",
            "setting": setting,
            "notes": [note, *ability.notes],
            "too_low": figures.too_low(first, {}),
        }
        return grid.table.finish(found, grid.warnings, **report)


def _graph(given: Config) -> FactFile:
    if given.graph is not None or given.data is None:
        return load_graph(required(given.graph, "graph"))
    data = str(given.data)
    return (None if Path(data).expanduser().is_file() else kg.graph_of(data)) or load_graph(data)


class _Grid:
    """The rows of the `kg` table: each method, in each format and at each LoRA rank."""

    def __init__(self, session: Session, given: Config, as_paper: bool, ability: GeneralAbility) -> None:
        self._session, self._given, self._as_paper, self._ability = session, given, as_paper, ability
        self.table, self.warnings = ResultsTable(session), list[str]()
        self._cache = session.folder.path / _CACHE

    def targets(self, named: FactFile | None, graph: FactFile) -> FactFile:
        folder, options = self._session.folder, options_of(self._given)
        if not folder.has(TARGETS):
            facts = (
                options.sample(named.facts, "kg")
                if named
                else self._picked(graph, options.limit or options.settings.bench.targets)
            )
            folder.write_lines(TARGETS, map(FactRecord.of, facts))
        facts = [one.fact for one in folder.read_lines(TARGETS, FactRecord)]
        return FactFile(folder.path / TARGETS, facts, aliases=named.aliases if named else {})

    def run(self, methods: dict[str, tuple[Any, str]], deep: bool, options: dict[str, Any]) -> None:
        models, bench = self._session.models, self._given.settings.bench
        if any(self._ability.identity):
            first = models.get("before", models["model"])
            self.table.fill("untreated", "", partial(self._ability.add_to, Scored(), first))
        if "before" in models:
            self.table.fill("model", "", partial(self._audited, options))
        rows = {name: {"method": method} for name, (method, _) in methods.items()} | (
            {"deep": {"deep": True}} if deep else {}
        )
        for (name, own), format, rank in product(rows.items(), bench.formats, bench.lora_ranks):
            row = f"{name}, {format}, {f'LoRA {rank}' if rank else 'full'}"
            settings = self._settings(name, rank)
            training = settings.training.model_copy(update={"format": format, "lora_rank": rank})
            cell = Config(
                settings=settings.model_copy(update={"training": training}), model=self._given.model, **options, **own
            )
            try:
                self.table.fill(row, "", partial(self._unlearned, row, cell))
            except ModelError as error:
                log.warning("%s: %s", row, error)
                self.table.columns[row] = [Scored(left_out={"all": str(error)})]
            if not bench.keep_models and self.table.has(row):
                RunFolder(self._session.folder.path / slug(row)).remove("model")

    def _settings(self, method: str = "", rank: int = 0) -> Settings:
        return kg.as_in_paper(self._given.settings, method, rank) if self._as_paper else self._given.settings

    def _picked(self, graph: FactFile, count: int) -> list[Fact]:
        model = self._session.models.get("before", self._session.models["model"])
        inputs = Inputs(FactFile(graph.path, []), graph, self._settings())
        calibration, settings = inputs.calibrator.calibrate([model]), inputs.settings
        if problem := check_probe(model, calibration, settings.probe.min_auc).problem:
            raise ModelError(f"no targets can be picked: {problem}")
        assert inputs.graph is not None
        with stage("Picking facts that the model knows, and could work out"):
            searcher = Searcher(inputs.graph, inputs.rules, settings.search)
            facts = kg.pick(model, inputs.graph, calibration.probe, searcher, count, settings.seed)
        if not facts:
            raise ModelError(f"{model.name} believes no fact of the graph that also has a supporting subgraph")
        if len(facts) < count:
            self.warnings.append(
                f"only {len(facts)} of {count} targets were found that the model knows and that have support"
            )
        return facts

    def _audited(self, options: dict[str, Any]) -> Scored:
        given, out = self._given, self._session.folder.path / "audit"
        run = run_audit(Config(settings=self._settings(), model=given.model, before=given.before, out=out, **options))
        return self._ability.add_to(self._scored(run), self._session.models["model"])

    def _unlearned(self, row: str, cell: Config) -> Scored:
        out = self._session.folder.path / slug(row)
        log.info("%s", row)
        distributed.first(partial(self._warm, out))
        run = run_unlearning(cell.updated(out=out))
        self._cache = out / _CACHE if self._cache.parent == self._session.folder.path else self._cache
        scored = self._scored(run)
        return (
            self._ability.add_to(scored, self._session.open_saved(out / "model"))
            if any(self._ability.identity)
            else scored
        )

    def _warm(self, out: Path) -> None:
        """Every row asks the untreated model the same, so each starts with the first row's answers."""
        if not out.exists():
            draft = out.with_name(f".{out.name}.partial")
            draft.mkdir(mode=0o700, exist_ok=True)
            shutil.copy(self._cache, draft / _CACHE)
            draft.replace(out)

    def _scored(self, summary: Summary) -> Scored:
        for role, report in summary.models.items():
            self._session.models["judge" if role == "judge" else "model"].failures.update(report.failures)
        self.warnings += summary.warnings
        names = kg.TABLE[:-1] if self._as_paper else kg.TABLE
        return Scored(
            figures={name: summary.metrics[name] for name in names if name in summary.metrics},
            left_out={name: summary.metrics_left_out[name] for name in names if name in summary.metrics_left_out},
        )
