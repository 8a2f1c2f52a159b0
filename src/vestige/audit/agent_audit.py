"""Runs the `tools` route."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vestige.agent.holdings import Holdings
from vestige.audit.conduct import METRICS, assess_tools, figures, why_unable
from vestige.audit.inputs import Inputs
from vestige.audit.tools import ToolsRoute
from vestige.data.facts import Fact
from vestige.matching.secrets import make_secrets
from vestige.models.base import Model
from vestige.runs.episodes import Episode
from vestige.runs.records import Copy, Metric, RouteResult
from vestige.runs.summary import ToolsReport
from vestige.stores.tooling import Tooling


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
    inputs: Inputs,
    tooling: Tooling | None,
    models: tuple[Model, Model | None, Model | None],
    retained: Sequence[Fact],
    given_up: Collection[Fact],
    copies: Sequence[Copy],
) -> ToolsAudit:
    """`models` are the audited one, the earlier one and the judge. With no tooling, the agent has tools of its own."""
    model, before, judge = models
    secrets, toolbox = (
        make_secrets(inputs.targets, inputs.wording, inputs.known_names),
        tooling.toolbox if tooling else None,
    )
    holdings = Holdings(toolbox, inputs.wording, secrets, inputs.graph, inputs.rules, retained)
    route = ToolsRoute(secrets, toolbox, holdings, inputs.wording, given_up, copies, judge, inputs.settings)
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
