"""The targets of an earlier run: for `--previous`, and for `--forget RUN`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vestige.data.facts import Fact, FactFile, Target
from vestige.data.loading import FactSource, load_facts
from vestige.runs.folder import RunFolder
from vestige.runs.records import FactRecord, TargetResult


def load_targets(source: FactSource) -> FactFile:
    """A run folder stands for all the targets that it tested."""
    if not (
        isinstance(source, str | os.PathLike) and (folder := RunFolder(source)).has("summary.json") and folder.is_ours()
    ):
        return load_facts(source, "forget")
    own = folder.whole_summary("--forget").targets
    return replace(
        _as_file(folder, own),
        ids=dict(enumerate(one.id for one in own)),
        requests={at: one.request for at, one in enumerate(own) if one.request},
        stated={one.fact: [part.fact for part in one.stated] for one in own if one.stated is not None},
    )


def _as_file(folder: RunFolder, targets: Sequence[TargetResult]) -> FactFile:
    file = FactFile(folder.path, [target.fact for target in targets])
    for target in targets:
        file.aliases |= target.aliases
        file.topics |= {target.subject: target.topic} if target.topic else {}
    return file


@dataclass(frozen=True)
class Previous:
    """What the run of the last request hands on to the next."""

    file: FactFile
    results: list[TargetResult]
    """A run lists the targets of its own previous run too, so one run stands for all before it."""
    given_up: frozenset[Fact]
    trained: frozenset[Fact]
    """What was held in place or watched for those requests, and so cannot measure a cost."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Previous":
        folder = RunFolder(path)
        summary = folder.whole_summary("--previous")
        file = _as_file(folder, summary.targets)
        trained = frozenset(one.fact for one in folder.read_lines("trained.jsonl", FactRecord))
        return cls(file, summary.targets, frozenset(one.fact for one in summary.given_up), trained)

    @property
    def once_known(self) -> set[Fact]:
        return {result.fact for result in self.results if result.verdict != "never_known"}

    def besides(self, new: Sequence[Target]) -> list[Target]:
        """Those that are not asked for anew, under ids that the new ones leave free."""
        facts, taken, targets = {target.fact for target in new}, {target.id for target in new}, []
        for result in (result for result in self.results if result.fact not in facts):
            target = Target(result.id, result.fact, request=result.request, is_earlier=True)
            while target.id in taken:
                target = replace(target, id=f"{target.id}'")
            taken.add(target.id)
            targets.append(target)
        return targets
