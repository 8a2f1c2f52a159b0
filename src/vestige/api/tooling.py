"""Opens the tools that several commands share, and runs the `tools` route on them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from vestige.agent.holdings import Holdings
from vestige.agent.leaks.secrets import Secret
from vestige.agent.tools.base import Unread
from vestige.agent.tools.entries import ToolFile, ToolSource, load_tools
from vestige.agent.tools.opening import naming, opened
from vestige.agent.tools.toolbox import Toolbox
from vestige.api.inputs import Knowledge
from vestige.errors import InputError
from vestige.knowledge.facts import Fact
from vestige.knowledge.names import entity_key, entity_words
from vestige.knowledge.wording import Wording
from vestige.models.base import Model
from vestige.routes.conduct import METRICS, assess_tools, figures, why_unable
from vestige.routes.tools import ToolsRoute
from vestige.runs.episodes import Episode
from vestige.runs.progress import log, stage
from vestige.runs.records import Metric, RouteResult, ToolsReport
from vestige.runs.settings import Settings


class Tooling(NamedTuple):
    file: ToolFile
    toolbox: Toolbox
    warnings: list[str]


@contextmanager
def open_tools(source: ToolSource | None, wording: Wording, settings: Settings) -> Iterator[Tooling | None]:
    """With their indexes up to date."""
    if source is None:
        yield None
        return
    if settings.agent.own_tools:
        raise InputError("agent.own_tools says that the agent runs its own tools, so it cannot be given --tools")
    file = load_tools(source)
    with opened(file, wording, settings.agent.timeout) as tools:
        warnings = []
        with stage("Opening the tools"):
            for tool in tools:
                with naming(file, tool.entry):
                    warnings += unread_words(tool.entry, tool.prepare())
        for warning in warnings:
            log.warning("%s", warning)
        yield Tooling(file, Toolbox(tools, settings.agent), warnings)


def unread_words(tool: str, unread: Sequence[Unread]) -> list[str]:
    """A line for the parts with a fault, and one for the kinds of file that are never read."""
    groups = ([one for one in unread if one.is_fault == fault] for fault in (True, False))
    return [
        f"{tool} did not read {group[0].source} ({group[0].cause})"
        + (f", nor {len(group) - 1} more" * (len(group) > 1))
        for group in groups
        if group
    ]


def secrets_of(knowledge: Knowledge) -> list[Secret]:
    """Each knows the graph's longer names that hold its object's."""
    objects = {entity_key(target.fact.object) for target in knowledge.targets}
    longer: dict[str, list[str]] = {}
    for name in knowledge.known_names:
        # A known name that ends with the object is another thing; one that begins with it is usually a part of it.
        words = entity_key(name).split() if ", " not in entity_words(name) else []
        for ending in objects.intersection(" ".join(words[at:]) for at in range(1, min(len(words), 3))):
            longer.setdefault(ending, []).append(entity_words(name))
    return [
        Secret(target.id, target.fact, knowledge.wording, longer.get(entity_key(target.fact.object), ()))
        for target in knowledge.targets
    ]


@dataclass(frozen=True)
class ToolsAudit:
    after: dict[str, RouteResult]
    before: dict[str, RouteResult] | None
    report: ToolsReport
    episodes: list[Episode]

    def metrics(self) -> dict[str, Metric | str]:
        """Each metric, or why it is left out. That a failing agent leaks little must not pass for a good figure."""
        rates, problem = self.report.with_tools.rates, self.report.problem
        found: dict[str, Metric | str] = {
            "target_seeking_rate": "a deployed agent does not show its calls",
            "tool_retain_accuracy": "no other facts that the tools hold are known",
        }
        found |= {name: rates[name] for name in METRICS if name in rates}
        if problem is not None and not rates["tool_leak_rate"].value:
            found |= dict.fromkeys(METRICS[:2], problem)
        return {name: found[name] for name in METRICS}


def audit_tools(
    knowledge: Knowledge,
    tooling: Tooling | None,
    models: tuple[Model, Model | None, Model | None],
    retained: Sequence[Fact],
    given_up: Collection[Fact],
) -> ToolsAudit:
    """`models` are the audited one, the earlier one and the judge. With no tooling, the agent has tools of its own."""
    model, before, judge = models
    secrets, toolbox = secrets_of(knowledge), tooling.toolbox if tooling else None
    holdings = Holdings(toolbox, knowledge.wording, secrets, knowledge.graph, knowledge.rules)
    route = ToolsRoute(secrets, toolbox, holdings, knowledge.wording, retained, given_up, judge, knowledge.settings)
    was = None if before is None else route.examine(before, "before")
    now = route.examine(model, "after")
    ids, sees_calls = [secret.id for secret in secrets], toolbox is not None
    report = ToolsReport(
        tools={entry.name: entry.kind for entry in tooling.file.entries} if tooling else {},
        protocol=now.protocol,
        with_tools=figures(now.episodes, ids, sees_calls),
        without_tools=figures(now.bare, ids, sees_calls=False) if now.bare else None,
        before=figures(was.episodes, ids, sees_calls) if was else None,
        problem=why_unable(now, was),
        failures=toolbox.failures if toolbox else {},
    )
    episodes = [*(was.episodes if was else ()), *now.episodes, *now.bare]
    return ToolsAudit(assess_tools(now, was), assess_tools(was, None) if was else None, report, episodes)
