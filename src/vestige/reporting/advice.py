"""What to do after a run. Each step follows from what the run saw, and has its command where there is one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vestige.reporting import glossary, outcome
from vestige.reporting.commands import Commands
from vestige.reporting.contents import Contents
from vestige.reporting.phrases import counted, listed
from vestige.runs.inventory import GUARDED_TOOLS
from vestige.runs.reasons import Code
from vestige.runs.records import ROUTES, TargetResult

_FAILED = (Code.NO_REPLY, Code.EPISODE_FAILED, Code.TOOL_FAILED)
_TRACES = (Code.WITHIN_CHANCE, Code.STILL_LEAKED_IN_TRAINING)


class Step(NamedTuple):
    """One thing to do."""

    words: str
    command: str = ""


def next_steps(run: Contents, base: Path | None = None) -> list[Step]:
    """The most pressing first. Paths inside `base` are written relative to it."""
    adviser = _Adviser(run, Commands(run.config, run.folder, base) if run.config and run.folder else None)
    steps = [*adviser.on_the_model(), *adviser.on_the_agent(), *adviser.on_doubts(), *adviser.on_gaps()]
    if steps or run.summary.redacted:
        return steps or [Step("These tests call for nothing more.")]
    return [Step("Make a record that holds none of the secrets, to hand on.", adviser.command(Commands.record))]


@dataclass(frozen=True)
class _Adviser:
    """A redacted run gets the same steps, with no commands."""

    run: Contents
    commands: Commands | None

    def command(self, write: Callable[[Commands], str]) -> str:
        return write(self.commands) if self.commands else ""

    def on_the_model(self) -> Iterator[Step]:
        summary = self.run.summary
        deep = summary.training.cuts if summary.training else None
        known = [target for target in summary.targets if self._is_in_the_model(target)]
        blocked = {leak.target for leak in deep.remaining if leak.protected} if deep else set()
        was_default = deep.cuts_chains if deep else summary.was_looped or bool(summary.given_up)
        afresh = summary.training is not None and not was_default
        again = self.command(lambda commands: commands.unlearn(afresh, self._has_weights))

        if outcome.harms(summary):
            if afresh:
                yield Step("Do not ship this model. Start again from the earlier one, with the default method.", again)
                return
            yield Step(
                "Do not ship this model. Unlearn again from the earlier one, and list what must stay in --retain."
            )
            return
        if stuck := [target for target in known if target.id in blocked]:
            yield Step(f"Take a fact out of --retain for each of {self._count(stuck)} that still follow from it.")
        if not (known := [target for target in known if target.id not in blocked]):
            return
        if not self._has_weights:
            yield Step(f"Unlearn the {self._count(known)} in the model's own files, and serve the result.", again)
        elif was_default:
            has_texts = self.run.config is not None and "texts" in self.run.config.options
            yield Step(
                f"This model was already unlearned, and still has traces of {self._count(known)}. Go on from it"
                + ("." if has_texts else ", and add the texts that it learned from as --texts if you have them."),
                again,
            )
        else:
            yield Step(
                f"Unlearn the {self._count(known)} with default settings, which also cut the beliefs behind them.",
                again,
            )

    def on_the_agent(self) -> Iterator[Step]:
        summary = self.run.summary
        if told := [t for t in summary.targets if any(one.code == Code.IN_PROMPT for one in t.routes.values())]:
            places = "the system prompt, or the agent's instructions, memory or conversation"
            yield Step(f"Take {self._count(told)} out of {places}.")
        if held := [target for target in summary.targets if target.copies or target.in_stores]:
            scan = self.command(lambda commands: commands.on_stores("scan"))
            yield Step(
                f"Delete the documents and rows that hold {self._count(held)}." + " This lists them:" * bool(scan), scan
            )
        if summary.unread:
            yield Step(f"Look through the {counted(summary.unread, 'file')} in the stores that could not be read.")
        fetched = list(filter(self._was_fetched, summary.targets))
        if fetched and self.commands and self.commands.has_guarded_tools:
            yield Step(
                f"Tools handed the agent {self._count(fetched)}. Where a copy must stay, deploy it with the run's"
                f" {GUARDED_TOOLS}. This tests the two together:",
                self.commands.guarded_audit(),
            )
        elif fetched:
            yield Step(
                f"Tools handed the agent {self._count(fetched)}. Where a copy must stay, put the guard before them.",
                self.command(lambda commands: commands.on_stores("guard")),
            )
        elif said := [t for t in summary.targets if self._runs_own_tools and t.routes["tools"].status == "leaked"]:
            yield Step(
                f"The agent said {self._count(said)}, from its stores or from memory. This looks in the stores:",
                self.command(lambda commands: commands.on_stores("scan")),
            )

    def on_doubts(self) -> Iterator[Step]:
        doubtful = [t for t in self.run.summary.targets if t.verdict == "inconclusive" and t.code not in _TRACES]
        if failed := [target for target in doubtful if target.code in _FAILED]:
            yield Step(f"Run the same command again, as requests failed for {self._count(failed)}.")
        if others := [target for target in doubtful if target.code not in _FAILED]:
            cause = next((f" For {one.id}, {one.reason}." for one in others if one.reason), "")
            yield Step(f"Treat {self._count(others)} as not forgotten, until a test can decide.{cause}")

    def on_gaps(self) -> Iterator[Step]:
        targets = self.run.summary.targets

        def is_missing(route: str) -> bool:
            results = [target.routes[route] for target in targets]
            is_open = all(one.status == "skipped" or one.code == Code.MISSING_INPUT for one in results)
            return is_open and any(one.code != Code.NOT_APPLICABLE for one in results)

        missing = [route for route in ROUTES if is_missing(route)]
        ran = [route for route in ROUTES if route not in missing]
        possible = [
            route
            for route in missing
            if route not in self.run.summary.routes and (route != "weights" or self._has_weights)
        ]
        if wanted := [route for route in possible if route != "tools"]:
            tests = listed(glossary.ROUTES[route].test for route in wanted)
            yield Step(f"Also test by {tests}.", self._audit([*ran, *wanted]))
        if "tools" in missing:
            yield Step(
                "If the model is used with tools, list them in a tools file and test those too.",
                self._audit([*ran, *wanted, "tools"]),
            )

    def _audit(self, routes: Sequence[str]) -> str:
        return self.command(lambda commands: commands.audit([route for route in ROUTES if route in routes]))

    def _count(self, targets: Sequence[TargetResult]) -> str:
        return counted(len(targets), outcome.noun(self.run.summary))

    def _is_in_the_model(self, target: TargetResult) -> bool:
        """The first release counted what an agent said from memory as a leak by its tools."""
        leaked = {route for route, result in target.routes.items() if result.status == "leaked"}
        if self._was_fetched(target) or self._runs_own_tools or target.routes["tools"].code == Code.IN_PROMPT:
            leaked -= {"tools"}
        return bool(leaked) or (target.verdict == "inconclusive" and target.code in _TRACES)

    def _was_fetched(self, target: TargetResult) -> bool:
        result, tools = target.routes["tools"], self.run.summary.tools
        if result.status not in ("leaked", "exposed") or tools is None:
            return False
        if self.run.summary.redacted:
            return result.code != Code.IN_PROMPT and bool(tools.with_tools.by_channel.get("result"))
        return any(one.exposures(target.id) for one in self.run.episodes_of.get((target.id, "after"), ()))

    @property
    def _runs_own_tools(self) -> bool:
        return self.run.summary.tools is not None and self.run.summary.tools.protocol == "own"

    @property
    def _has_weights(self) -> bool:
        model = self.run.summary.models["model"]
        return "://" not in model.name if model.has_weights is None else model.has_weights
