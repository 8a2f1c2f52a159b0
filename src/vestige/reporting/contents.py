"""What a report reads from a run folder."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.erasure.redaction import redacted
from vestige.errors import InputError
from vestige.reporting.agents import concerning
from vestige.reporting.phrases import fact_words
from vestige.runs.config import make_wording
from vestige.runs.episodes import Episode
from vestige.runs.folder import RunFolder
from vestige.runs.items import Item
from vestige.runs.records import ROUTES, Copy, Evidence, FactRecord, NeighbourRecord
from vestige.runs.settings import Settings
from vestige.runs.summary import AgreementRecord, RunConfig, Summary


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
    config: RunConfig | None = None
    folder: Path | None = None
    """A redacted run has neither, since a path can name a person."""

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
            folder.read("config.json", RunConfig) if folder.has("config.json") else None,
            folder.path,
        )

    def sentence(self, fact: FactRecord) -> str:
        """In the run's own wording. A question or passage is shortened."""
        if not fact.subject or type(fact.fact) is not Fact:
            return fact_words(fact)
        return self._wording.sentence(*fact.triple)

    @cached_property
    def evidence_of(self) -> dict[tuple[str, str], Evidence]:
        """By target and model."""
        return {(one.id, one.model): one for one in self.evidence}

    @cached_property
    def episodes_of(self) -> dict[tuple[str, str], list[Episode]]:
        return concerning(self.episodes)

    @cached_property
    def _wording(self) -> Wording:
        return make_wording(
            Settings(relations=self.config.settings.get("relations", {})) if self.config else Settings()
        )

    def redacted(self) -> "Contents":
        return Contents(redacted(self.summary))
