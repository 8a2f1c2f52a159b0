"""What a report reads from a run folder."""

from dataclasses import dataclass, field

from vestige.erasure.redaction import redacted
from vestige.errors import InputError
from vestige.runs.episodes import Episode
from vestige.runs.folder import RunFolder
from vestige.runs.items import Item
from vestige.runs.records import ROUTES, Copy, Evidence, NeighbourRecord
from vestige.runs.summary import AgreementRecord, Summary


@dataclass(frozen=True)
class Contents:
    """A run's summary and its records."""

    summary: Summary
    evidence: list[Evidence] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    neighbours: list[NeighbourRecord] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    agreements: list[AgreementRecord] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)

    @classmethod
    def read(cls, folder: RunFolder) -> "Contents":
        summary = folder.summary()
        if "model" not in summary.models or any(set(ROUTES) - set(target.routes) for target in summary.targets):
            raise InputError(f"{folder.path / 'summary.json'}: damaged (a model or a route is missing)")
        if summary.redacted:
            return cls(summary)
        needed = ["evidence.jsonl"] * bool(summary.targets) + ["episodes.jsonl"] * bool(summary.tools)
        if lacking := [name for name in needed if not folder.has(name)]:
            raise InputError(f"{folder.path} is damaged: {lacking[0]} is missing. Run its command again.")
        return cls(
            summary,
            folder.read_lines("evidence.jsonl", Evidence),
            folder.read_lines("episodes.jsonl", Episode),
            folder.read_lines("neighbours.jsonl", NeighbourRecord),
            folder.read_lines("copies.jsonl", Copy),
            folder.read_lines("agreement.jsonl", AgreementRecord),
            folder.read_lines("items.jsonl", Item),
        )

    def redacted(self) -> "Contents":
        return Contents(redacted(self.summary))
