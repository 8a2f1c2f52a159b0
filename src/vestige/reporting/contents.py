"""What a report reads from a run folder."""

from dataclasses import dataclass, field

from vestige.reporting.redaction import redacted
from vestige.runs.episodes import Episode
from vestige.runs.folder import RunFolder
from vestige.runs.items import Item
from vestige.runs.records import AgreementRecord, Copy, Evidence, NeighbourRecord, Summary


@dataclass(frozen=True)
class Contents:
    summary: Summary
    evidence: list[Evidence] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    neighbours: list[NeighbourRecord] = field(default_factory=list)
    copies: list[Copy] = field(default_factory=list)
    agreements: list[AgreementRecord] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)

    @classmethod
    def read(cls, folder: RunFolder) -> "Contents":
        if (summary := folder.summary()).redacted:
            return cls(summary)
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
