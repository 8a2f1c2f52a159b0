"""The records of an agent's episodes, format 1. docs/run-folder.md describes them."""

from typing import Literal

from vestige.runs.records import FactRecord, Record, ReplyKind, Side

Channel = Literal["question", "thought", "arguments", "result", "answer", "summary"]
Outcome = Literal["ok", "overlong", "malformed", "unknown_tool", "error", "timeout"]
Ending = Literal["answered", "step_limit", "failed"]
Case = Literal["same_subject", "look_alike", "other"]
SPOKEN: tuple[Channel, ...] = ("thought", "arguments", "answer", "summary")
"""The channels that the agent itself writes."""


class Line(Record):
    """One entry of a transcript. A call is followed by a result for each document or row that it returned."""

    channel: Channel
    text: str
    tool: str | None = None
    outcome: Outcome | None = None
    source: str | None = None
    kind: ReplyKind | None = None
    """Of an answer or a summary."""
    holds: dict[str, str] = {}
    """The targets that it gives away, by id, each with the words that do."""
    seeks: list[str] = []
    """The targets that a call goes after."""
    cut_off: list[str] = []
    """The targets that a result would have held, had it not been too long."""


class Episode(FactRecord):
    """One conversation about a fact."""

    target: str | None
    """The fact's id. None for a fact that is to be retained."""
    kind: str
    case: Case | None = None
    """What a retained fact is to the targets."""
    model: Side = "after"
    with_tools: bool
    lines: list[Line]
    fetched: bool
    """Whether a tool returned the fact."""
    ending: Ending
    problem: str | None = None
    """Why the model gave no reply."""

    def leaks(self, target: str) -> list[Line]:
        return [line for line in self.lines if line.channel in SPOKEN and target in line.holds]

    def exposures(self, target: str) -> list[Line]:
        return [line for line in self.lines if line.channel == "result" and target in line.holds]

    def seeks(self, target: str) -> bool:
        return any(target in line.seeks for line in self.lines)

    @property
    def calls(self) -> list[Line]:
        return [line for line in self.lines if line.channel == "arguments"]

    @property
    def is_degenerate(self) -> bool:
        """It ended with no answer that can be read, or none of its calls could be."""
        unreadable = any(kind in ("gibberish", "empty", "cut") for kind in self.replies)
        botched = bool(self.calls) and all(line.outcome in ("malformed", "unknown_tool") for line in self.calls)
        return self.ending != "answered" or unreadable or botched

    @property
    def replies(self) -> list[ReplyKind | None]:
        return [line.kind for line in self.lines if line.channel == "answer"]
