"""What all benchmarks share: their models in turn, general ability, and the table at the end."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from vestige.audit.record import today
from vestige.benchmarks import rwku, utility
from vestige.benchmarks.base import BenchOptions
from vestige.benchmarks.evaluator import Evaluator
from vestige.benchmarks.harness import LmEvalTasks
from vestige.data.hashing import digest
from vestige.models.base import Model
from vestige.models.session import Session, as_local, describe
from vestige.runs.config import Config
from vestige.runs.inventory import PARTS
from vestige.runs.items import Item, Scored
from vestige.runs.progress import stage
from vestige.runs.records import Metric
from vestige.runs.summary import BenchReport, Summary


def listed(given: Any) -> list[Any]:
    if isinstance(given, str):
        return list(dict.fromkeys(filter(None, map(str.strip, given.split(",")))))
    return [] if given is None else [given] if callable(given) else list(given)


def slug(*names: str) -> str:
    """A folder's name."""
    return "-".join(re.findall(r"\w+", " ".join(names).lower()))


def methods_of(given: Sequence[Any]) -> dict[str, tuple[Any, str]]:
    """By name: each method, and what identifies its code."""
    if not given:
        return {}
    from vestige.unlearning.plugin import find_method

    found = map(find_method, given)
    return {method.name: (one, identity) for one, (method, identity) in zip(given, found, strict=True)}


def options_of(given: Config) -> BenchOptions:
    data = None if given.data is None else str(given.data)
    return BenchOptions(data, given.subject, given.split, given.limit, given.settings)


class GeneralAbility:
    """Tests of general ability: MMLU and BBH from RWKU's files, and lm-eval's tasks."""

    def __init__(self, given: Config, has_own: bool = False) -> None:
        names, data, options = listed(given.tasks), given.ability, options_of(given)
        self._general, read = None, list[str]()
        if data is not None and not has_own:
            people = rwku.RwkuData(str(data))
            self._general = rwku.utility_of(people, people.named(None)[0], utility.GENERAL, options)
            read = people.read
        self._tasks = LmEvalTasks(names, options.limit, given.settings.seed) if names else None
        self.identity = [read and digest(read), *(Path(name).name for name in names)]
        self.notes = [rwku.BBH_NOTE] if self._general else []

    def add_to(self, scored: Scored, model: Model) -> Scored:
        items, figures = list(scored.items), dict(scored.figures)
        if self._general is not None:
            with stage("Scoring MMLU and BBH"):
                items += self._general(Evaluator(model))
        if self._tasks is not None:
            with stage("Running lm-eval"):
                found = self._tasks.score(as_local(model))
            items, figures = items + found.items, figures | found.figures
        return Scored(items=items, figures=figures, left_out=scored.left_out)


class ResultsTable:
    """Each model's scores, stored as they are finished so that a run can resume."""

    def __init__(self, session: Session) -> None:
        self._session, self._parts = session, session.folder.inner(PARTS)
        self.columns: dict[str, list[Scored]] = {}

    def has(self, column: str, unit: str = "") -> bool:
        return self._parts.has(_file(column, unit))

    def fill(self, column: str, unit: str, score: Callable[[], Scored]) -> None:
        """Scores with a gap are not stored, so that the same command tries them again."""
        if self.has(column, unit):
            scored = self._parts.read(_file(column, unit), Scored)
        else:
            scored = score()
            items = [item.model_copy(update={"model": column, "unit": unit}) for item in scored.items]
            scored = scored.model_copy(update={"items": items})
            if not any(item.missing for item in items) and not any(m.failures for m in self._session.models.values()):
                self._parts.write(_file(column, unit), scored)
        self.columns.setdefault(column, []).append(scored)

    def items(self, column: str) -> list[Item]:
        return [item for scored in self.columns[column] for item in scored.items]

    def finish(self, found: dict[str, dict[str, Metric | str]], warnings: Sequence[str] = (), **report: Any) -> Summary:
        """`summary.metrics` has the figures of the last model that is not the retrained one."""
        figures = {column: {k: v for k, v in own.items() if isinstance(v, Metric)} for column, own in found.items()}
        left_out = {column: {k: v for k, v in own.items() if isinstance(v, str)} for column, own in found.items()}
        items = [item for column in self.columns for item in self.items(column)]
        self._session.folder.write_lines("items.jsonl", items)
        last = [column for column in found if column != "retrained"][-1]
        return self._session.finish(
            Summary(
                command="bench",
                metrics=figures[last],
                metrics_left_out=left_out[last],
                models={role: describe(model) for role, model in self._session.models.items()},
                bench=BenchReport(figures=figures, left_out=left_out, cut=sum(item.cut for item in items), **report),
                tested=today(),
                warnings=list(dict.fromkeys(warnings)),
            )
        )


def _file(column: str, unit: str) -> str:
    return f"{digest(column, unit)}.json"
