"""The tools of an MCP server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from vestige.errors import InputError
from vestige.models.conversations import Signature
from vestige.stores.base import STORES, Arguments, Hit, Store, StoreContext, StoreEntry, Unread

if TYPE_CHECKING:
    from vestige.stores.mcp_client import McpClient


class McpEntry(StoreEntry):
    """The settings of `mcp`."""

    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    url: str | None = None
    allow: Annotated[tuple[str, ...], Field(min_length=1)]
    env: tuple[str, ...] = ()
    """The environment variables that the command is given."""
    key_variable: str | None = None

    @model_validator(mode="after")
    def _has_server(self) -> Self:
        return self._one_of("command", "url")


class McpTool(Store):
    """One allowed tool of an MCP server. It can only be asked."""

    Entry = McpEntry
    extra = "mcp"

    def __init__(self, settings: McpEntry, context: StoreContext, client: "McpClient", tool: str) -> None:
        super().__init__(settings, context)
        self._client, self._tool, listed = client, tool, client.tools[tool]
        words = settings.description if settings.description and len(settings.allow) == 1 else listed.description
        self.signature = Signature(tool, " ".join((words or tool).split()), listed.input_schema)

    @classmethod
    def open(cls, settings: McpEntry, context: StoreContext) -> Sequence[Self]:
        from vestige.stores.mcp_client import McpClient

        client = McpClient(settings, context)
        for name in settings.allow:
            if name not in client.tools:
                client.close()
                raise InputError(f"its server has no tool '{name}'; it has {', '.join(client.tools) or 'none'}")
            hints = client.tools[name].annotations
            if (
                hints is not None
                and not hints.read_only_hint
                and (hints.read_only_hint is False or hints.destructive_hint)
            ):
                client.close()
                raise InputError(f"its server says that '{name}' changes things. Take it out of allow.")
        return [cls(settings, context, client, name) for name in dict.fromkeys(settings.allow)]

    def call(self, arguments: Arguments) -> list[Hit]:
        parts = self._client.call(self._tool, arguments)
        self.passed_over += [one for one in parts if isinstance(one, Unread)]
        return [one for one in parts if isinstance(one, Hit)]

    def close(self) -> None:
        self._client.close()


STORES.register("mcp", McpTool)
