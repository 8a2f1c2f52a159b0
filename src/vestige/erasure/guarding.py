"""Wraps an agent's tools so that their results lack the targets."""

import inspect
import keyword
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

from vestige.erasure.targets import load_secrets
from vestige.errors import ModelError, missing_extra
from vestige.models.conversations import Call, Signature
from vestige.runs.config import Config, required
from vestige.runs.progress import log
from vestige.stores.base import Arguments, Hit
from vestige.stores.filter import ResultFilter
from vestige.stores.tooling import Tooling, open_tools

_SECONDS_BETWEEN_REFRESHES = 30.0


_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class Guard:
    """Tools that withhold the targets. Close it, or use it in a `with` block."""

    def __init__(self, tooling: Tooling, filter_: ResultFilter, stack: ExitStack) -> None:
        self._toolbox, self._filter, self._stack = tooling.toolbox, filter_, stack
        self._refreshed, self._lock = time.monotonic(), threading.Lock()
        self.tools: dict[str, Callable[..., list[str]]] = {
            name: self._function(tool.signature) for name, tool in self._toolbox.tools.items()
        }
        """A plain function for each tool. It returns a text for each document or row."""

    def serve(self, port: int | None = None) -> None:
        """Serve the tools over MCP: on stdio, or at http://127.0.0.1:`port`/mcp."""
        try:
            from vestige.erasure.mcp_server import serve
        except ModuleNotFoundError as error:
            raise missing_extra("mcp", "serving tools") from error
        serve([tool.signature for tool in self._toolbox.tools.values()], self._call, port)

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, name: str, arguments: Arguments) -> list[Hit]:
        with self._lock:
            if time.monotonic() - self._refreshed > _SECONDS_BETWEEN_REFRESHES:
                for tool in self._toolbox.tools.values():
                    tool.prepare()
                self._refreshed = time.monotonic()
        return self._filter.results(arguments, partial(self._unguarded, name))

    def _unguarded(self, name: str, arguments: Arguments) -> list[Hit]:
        result = self._toolbox.call_afresh(Call(name, dict(arguments)))
        if result.problem:
            # An error may quote the value that caused it.
            said = self._filter.filter([Hit("", result.problem)])
            raise ModelError(said[0].text if said else "the call failed.")
        return [hit._replace(text=hit.unseen or hit.text) for hit in result.hits]

    def _function(self, signature: Signature) -> Callable[..., list[str]]:
        properties, required = signature.parameters.get("properties") or {}, signature.parameters.get("required", ())
        parameters = [
            inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty if name in required else None,
                annotation=_TYPES.get(str(properties[name].get("type")), Any),
            )
            for name in sorted(properties, key=lambda name: name not in required)
            if name.isidentifier() and not keyword.iskeyword(name)
        ]

        def function(*values: Any, **named: Any) -> list[str]:
            given = dict(zip((one.name for one in parameters), values, strict=False)) | named
            return [hit.text for hit in self._call(signature.name, {k: v for k, v in given.items() if v is not None})]

        function.__name__, function.__doc__ = signature.name, signature.description
        function.__qualname__ = f"guarded {signature.name}"
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        function.__annotations__ = {one.name: one.annotation for one in parameters}
        return function


def open_guard(given: Config) -> Guard:
    _, wording, secrets = load_secrets(required(given.forget, "forget"), given.settings)
    with ExitStack() as stack:
        tooling = stack.enter_context(open_tools(required(given.tools, "tools"), wording, given.settings))
        assert tooling is not None
        for warning in dict.fromkeys(filter(None, (kind.guard_warning for kind in tooling.file.kinds.values()))):
            log.warning("%s", warning)
        return Guard(tooling, ResultFilter(secrets), stack.pop_all())
