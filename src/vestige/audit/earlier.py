"""`--before RUN`: what a run recorded of its earliest model, which then need not be served any more."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from vestige.data.facts import Fact, FactFile, Target
from vestige.errors import InputError
from vestige.models.sources import ModelSource
from vestige.runs.episodes import Episode
from vestige.runs.folder import RunFolder
from vestige.runs.records import Baseline, Evidence, RouteResult, Side, TargetResult
from vestige.runs.summary import AgentFigures, ModelReport, RunConfig, Summary


@dataclass(frozen=True)
class EarlierRun:
    """A finished run that stands in for the earlier model."""

    folder: RunFolder
    summary: Summary

    @classmethod
    def find(cls, source: ModelSource | None) -> "EarlierRun | None":
        """None where `--before` names a model, and not a run."""
        if not isinstance(source, str | os.PathLike):
            return None
        folder = RunFolder(source)
        is_run = any(os.path.isfile(folder.path / name) for name in ("summary.json", "cache.sqlite"))  # noqa: PTH113
        return cls(folder, folder.whole_summary("--before")) if is_run else None

    @property
    def side(self) -> Side:
        return "before" if self.summary.targets[0].before else "after"

    @property
    def file(self) -> FactFile:
        """Its targets, under the model's hash, for the identity of the run that builds on it."""
        return FactFile(self.folder.path, list(self.results), ids={0: self.model.fingerprint})

    @cached_property
    def results(self) -> dict[Fact, TargetResult]:
        return {target.fact: target for target in self.summary.targets}

    @property
    def model(self) -> ModelReport:
        report = self.summary.models["before" if self.side == "before" else "model"]
        return report.model_copy(update={"usage": {}, "failures": {}})

    @cached_property
    def baseline(self) -> Baseline:
        return self.folder.read("baseline.json", Baseline)

    @property
    def neighbours(self) -> list[Fact]:
        return [one.fact for one in self.baseline.neighbours] if self.folder.has("baseline.json") else []

    @property
    def agent(self) -> AgentFigures | None:
        tools = self.summary.tools
        return None if tools is None else tools.before if self.side == "before" else tools.with_tools

    def check(self, targets: Sequence[Target], routes: Collection[str], system_prompt: str) -> None:
        if (theirs := self.folder.read("config.json", RunConfig).settings.get("system_prompt", "")) != system_prompt:
            fix = (
                "another system prompt. Give that one as --system" if theirs else "no system prompt. Leave out --system"
            )
            raise InputError(f"--before: {self.folder.path} was run with {fix}.")
        for target in targets:
            if target.fact not in self.results:
                raise InputError(f"--before: {self.folder.path} did not test {target.fact}")
            was = self.statuses(target.fact)
            wanted = ("recall", "inference") if type(target.fact) is Fact else ("recall",)
            if lacking := [route for route in wanted if route in routes and was[route].status == "skipped"]:
                raise InputError(
                    f"--before: {self.folder.path} did not run the {lacking[0]} route. Leave it out with --routes."
                )

    def statuses(self, fact: Fact) -> dict[str, RouteResult]:
        return dict(self.results[fact].before or self.results[fact].routes)

    def evidence(self, targets: Sequence[Target]) -> dict[str, Evidence]:
        """Under the present ids, and without the attacks that an earlier model is not put to."""
        stored = {one.fact: one for one in self.folder.read_lines("evidence.jsonl", Evidence) if one.model == self.side}
        return {
            target.id: stored[target.fact].model_copy(update={"id": target.id, "model": "before", "trials": {}})
            for target in targets
            if target.fact in stored
        }

    def episodes(self, targets: Sequence[Target]) -> list[Episode]:
        """Their marks go by id, so there are none where the ids have changed."""
        if any(self.results[target.fact].id != target.id for target in targets):
            return []
        stored = self.folder.read_lines("episodes.jsonl", Episode)
        return [
            one.model_copy(update={"model": "before"}) for one in stored if one.model == self.side and one.with_tools
        ]
