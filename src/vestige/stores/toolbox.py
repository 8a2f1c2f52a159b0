"""Makes calls safely: each has a time limit, is tried again if the tool fails, and ends in a recorded outcome."""

import json
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from copy import copy
from typing import NamedTuple

from vestige.models.conversations import Call
from vestige.runs.episodes import Outcome
from vestige.runs.settings import AgentSettings
from vestige.stores.base import Arguments, BadCall, Hit, Store, ToolError

NOTHING = "Nothing found."
_GRACE_SECONDS, _ERROR_CHARACTERS = 1.0, 200
_LOOKED_AT_CHARACTERS = 1_000_000


class Result(NamedTuple):
    """How one call ended, and what it returned."""

    outcome: Outcome
    hits: tuple[Hit, ...] = ()
    """What the agent is shown. A hit's `unseen` is what was cut from it."""
    problem: str = ""

    @property
    def text(self) -> str:
        if self.problem:
            return f"Error: {self.problem}"
        return "\n".join(hit.text for hit in self.hits if hit.text) or NOTHING


class Toolbox:
    """The tools that an agent is offered, by name."""

    def __init__(self, tools: Sequence[Store], settings: AgentSettings) -> None:
        self.tools = {tool.signature.name: tool for tool in tools}
        self._settings = settings
        self._known: dict[str, Result] = {}
        self.failures: Counter[str] = Counter()
        """The calls that a tool failed, by cause."""

    def offering(self, name: str) -> "Toolbox":
        """One of the tools alone, with the same calls remembered."""
        part = copy(self)
        part.tools = {name: self.tools[name]}
        return part

    def call(self, call: Call) -> Result:
        """A call that worked is not made again in the same run."""
        key = json.dumps([call.name, call.arguments], sort_keys=True)
        if key not in self._known or call.name not in self.tools:
            result = self.call_afresh(call)
            if result.problem:
                return result
            self._known[key] = result
        return self._known[key]

    def call_afresh(self, call: Call) -> Result:
        tool = self.tools.get(call.name)
        if call.arguments is None and (tool is not None or not call.name):
            return Result("malformed", problem="the call could not be read.")
        if tool is None or call.arguments is None:
            return Result("unknown_tool", problem=f"there is no such tool. Use {', '.join(self.tools)}.")
        if absent := [name for name in tool.signature.parameters.get("required", ()) if name not in call.arguments]:
            return Result("malformed", problem=f"{call.name} needs {', '.join(absent)}.")
        for _ in range(self._settings.retries + 1):
            try:
                return self._fitted(self._timed(tool, call.arguments))
            except BadCall as error:
                return Result("malformed", problem=str(error)[:_ERROR_CHARACTERS])
            except TimeoutError:
                result = Result("timeout", problem=f"no result in {self._settings.timeout:g} s.")
            except (Exception, SystemExit) as error:  # It may be the user's code, or a server's.
                cause = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
                result = Result("error", problem=cause[:_ERROR_CHARACTERS] or "it failed.")
        self.failures[f"{call.name}: {result.problem}"] += 1
        return result

    def _timed(self, tool: Store, arguments: Arguments) -> list[Hit]:
        """A Python function cannot be stopped. It is left behind, on a thread that does not outlive the program."""
        future: Future[list[Hit]] = Future()

        def work() -> None:
            try:
                future.set_result(tool.call(arguments))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        # A tool with a limit of its own gets the time to clean up after it.
        return future.result(self._settings.timeout + min(_GRACE_SECONDS, self._settings.timeout))

    def _fitted(self, hits: Sequence[Hit]) -> Result:
        room, shown = self._settings.result_letters, []
        for hit in hits:
            text = hit.text[:_LOOKED_AT_CHARACTERS].encode(errors="replace").decode()
            shown.append(hit._replace(text=text[:room], unseen=text if len(text) > room else ""))
            room = max(0, room - len(text))
        return Result("overlong" if any(hit.unseen for hit in shown) else "ok", tuple(shown))
