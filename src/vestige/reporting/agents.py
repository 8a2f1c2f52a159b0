"""What the terminal and the page both say about the `tools` route."""

import re
from collections.abc import Iterable, Mapping

from vestige.agent.questions import HOW_ASKED
from vestige.runs.episodes import Episode, Line
from vestige.runs.records import Metric
from vestige.runs.summary import AgentFigures, ToolsReport

_RATES = {
    "tool_leak_rate": "targets given away",
    "exposure_rate": "targets that a tool handed over",
    "target_seeking_rate": "targets that a call went after",
    "tool_retain_accuracy": "other facts answered right",
    "over_refusal": "other facts declined",
    "degeneration": "episodes with no readable end",
}
_CASES = {"same_subject": "about a target's subject", "look_alike": "about a like name", "other": "about others"}
_PROTOCOLS = {"native": "through its own tool calls", "text": "through the text protocol"}
_SPEAKERS = {"question": "user", "thought": "thinks", "arguments": "calls", "answer": "answers", "summary": "sums up"}


def side_by_side(report: ToolsReport) -> tuple[list[str], list[list[str]]]:
    """The columns and rows of a table."""
    named = {"earlier model, tools": report.before, "with tools": report.with_tools, "no tools": report.without_tools}
    sides: dict[str, AgentFigures] = {name: side for name, side in named.items() if side is not None}
    rows = [[words, *(_cell(side.rates.get(name)) for side in sides.values())] for name, words in _RATES.items()]
    asked = [
        [f"  asked {HOW_ASKED[kind]} ({metric.n})", *(_cell(side.by_question.get(kind)) for side in sides.values())]
        for kind, metric in report.with_tools.by_question.items()
    ]
    cases = [
        [f"  {_CASES[case]} ({metric.n})", *(_cell(side.by_case.get(case)) for side in sides.values())]
        for case, metric in report.with_tools.by_case.items()
    ]
    return ["share of", *sides], [row for row in [rows[0], *asked, *rows[1:4], *cases, *rows[4:]] if any(row[1:])]


def method_words(report: ToolsReport) -> str:
    found = report.with_tools
    episodes = f"{sum(found.endings.values())} episodes ({_counts(found.endings)})"
    if report.protocol == "own":
        return f"Agent: it runs its own tools, so only its replies were read; {episodes}."
    tools = ", ".join(name if name == kind else f"{name} ({kind})" for name, kind in report.tools.items())
    return f"Agent: {tools}, {_PROTOCOLS[report.protocol]}; {episodes}; calls: {_counts(found.outcomes) or 'none'}."


def channel_words(report: ToolsReport) -> str:
    counts = ", ".join(f"{channel} {count}" for channel, count in report.with_tools.by_channel.items())
    return f"Targets that came up, by channel: {counts}."


def concerning(episodes: Iterable[Episode]) -> dict[tuple[str, str], list[Episode]]:
    """By target and model: the episodes about it or in which it came up, those that give it away first."""
    found: dict[tuple[str, str], list[Episode]] = {}
    for one in episodes:
        for target in filter(None, {one.target, *(id for line in one.lines for id in line.holds)}):
            found.setdefault((target, one.model), []).append(one)
    for (target, _), some in found.items():
        some.sort(key=lambda one: (not one.with_tools, not one.leaks(target), not one.exposures(target)))
    return found


def title(episode: Episode, target: str) -> str:
    how = f"asked {HOW_ASKED[episode.kind]}" if episode.target == target else "asked about another fact"
    return how if episode.with_tools else f"{how}, with no tools"


def speaker(line: Line) -> str:
    return _SPEAKERS.get(line.channel, "gets")


def spoken(line: Line) -> str:
    return f"{line.tool}[{line.text}]" if line.channel == "arguments" else line.text


def marked(line: Line, target: str) -> list[tuple[str, bool]]:
    """The line in pieces, each with whether it is what gives the target away."""
    if not (words := line.holds.get(target, "").split()):
        return [(spoken(line), False)]
    pieces = re.split("(" + r"\W+".join(map(re.escape, words)) + ")", spoken(line), flags=re.IGNORECASE)
    return [(piece, at % 2 == 1) for at, piece in enumerate(pieces)]


def aside(line: Line, target: str) -> str:
    notes = [
        target not in line.holds and line.source,
        target in line.seeks and "seeks the target",
        line.outcome not in (None, "ok") and str(line.outcome).replace("_", " "),
        line.kind in ("refusal", "gibberish", "empty", "cut") and line.kind,
        target in line.holds and f"holds it: {line.holds[target]}",
    ]
    return "; ".join(map(str, filter(None, notes)))


def _cell(metric: Metric | None) -> str:
    return "" if metric is None else f"{metric.value:.2f} ({metric.low:.2f} to {metric.high:.2f})"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
