"""A plain Python function as a tool."""

import inspect
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError, validate_call

from vestige.errors import InputError
from vestige.models.conversations import Signature
from vestige.runs.plugins import load_plugin, split_plugin
from vestige.stores.base import STORES, Arguments, BadCall, Hit, Store, StoreContext, StoreEntry


class FunctionEntry(StoreEntry):
    """The settings of `python`."""

    function: str | Callable[..., Any]


class Function(Store):
    """A user's function. Its signature and docstring describe the tool, and it can only be asked."""

    Entry = FunctionEntry

    def __init__(self, settings: FunctionEntry, context: StoreContext) -> None:
        super().__init__(settings, context)
        function = _found(settings.function, context.folder)
        try:
            schema = TypeAdapter[Any](function).json_schema()  # type: ignore[arg-type]
            self._function = validate_call(function)
        except (PydanticUserError, TypeError, ValueError) as error:
            raise InputError(f"its parameters must be text, numbers, lists or the like ({error})") from error
        if schema.get("type") != "object":
            raise InputError("its parameters must have names")
        summary = (inspect.getdoc(function) or settings.name).partition("\n\n")[0]
        self.signature = Signature(settings.name, settings.description or " ".join(summary.split()), schema)

    def call(self, arguments: Arguments) -> list[Hit]:
        try:
            returned = self._function(**arguments)
        except ValidationError as error:
            raise BadCall("; ".join(f"{one['loc'][0]}: {one['msg']}" for one in error.errors())) from error
        if inspect.iscoroutine(returned):
            import asyncio

            returned = asyncio.run(returned)
        items = returned if isinstance(returned, list | tuple) or inspect.isgenerator(returned) else [returned]
        return [self._hit(item) for item in items if item is not None and item != ""]

    def _hit(self, item: Any) -> Hit:
        if isinstance(item, Mapping) and set(item) == {"source", "text"}:
            return Hit(str(item["source"]), str(item["text"]))
        return Hit("", item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, default=str))


def _found(function: str | Callable[..., Any], folder: Path) -> Callable[..., Any]:
    if callable(function):
        return function
    if (place := split_plugin(function)) is None:
        raise InputError(f"function is written FILE.py:FUNCTION, not {function}")
    loaded: Callable[..., Any] = load_plugin(folder / place[0], place[1], "function")
    return loaded


STORES.register("python", Function)
