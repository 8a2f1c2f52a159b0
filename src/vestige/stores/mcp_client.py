"""Talks to an MCP server, over stdio or HTTP."""

import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial
from tempfile import TemporaryFile
from typing import Any, TextIO
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from vestige.errors import InputError, ModelError
from vestige.stores.base import Arguments, Hit, StoreContext, ToolError, Unread
from vestige.stores.credentials import expand_url, masked, secrets_in, variable
from vestige.stores.kinds.mcp import McpEntry
from vestige.stores.mcp_results import read_result

_LEAST_SECONDS_TO_START, _MOST_PAGES = 60.0, 100
_LOGGERS = ("httpx2", "mcp.client.streamable_http", "mcp.client.stdio")
"""These quote the address, or what the server wrote."""


class McpClient:
    """One connection to an MCP server, whose event loop runs on a thread of its own."""

    def __init__(self, entry: McpEntry, context: StoreContext) -> None:
        self._entry, self._folder, self._seconds = entry, context.folder, context.timeout
        self._env = {name: variable(name) for name in entry.env}
        self._key = variable(entry.key_variable).strip() if entry.key_variable else ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"the key in {entry.key_variable} holds a line break or a character that is not ASCII")
        self._url = expand_url(entry.url or "")
        written = [entry.url or "", self._url, *(entry.command or ())]
        self._secrets = [self._key, *self._env.values(), *(one for text in written for one in secrets_in(text))]
        self._stack = ExitStack()
        for logger in map(logging.getLogger, _LOGGERS):
            logger.addFilter(self._mask_record)
            self._stack.callback(logger.removeFilter, self._mask_record)
        said = self._stack.enter_context(TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        self._portal = self._stack.enter_context(start_blocking_portal())
        try:
            self._client, self.tools = self._stack.enter_context(
                self._portal.wrap_async_context_manager(self._connected(said))
            )
        except Exception as error:  # The SDK wraps the errors of its transports in groups.
            said.seek(0)
            last = said.read().strip().splitlines()[-1:]
            self.close()
            cause = masked("; ".join([_cause(error), *last]), self._secrets)
            raise ModelError(f"its MCP server did not answer: {cause}") from None

    @asynccontextmanager
    async def _connected(self, said: TextIO) -> AsyncIterator[tuple[Client, dict[str, Any]]]:
        entry = self._entry
        with anyio.fail_after(max(self._seconds, _LEAST_SECONDS_TO_START)) as start:
            async with AsyncExitStack() as stack:
                if entry.command is None:
                    key = {"Authorization": f"Bearer {self._key}"} if self._key else {}
                    is_near = urlsplit(self._url).hostname in ("localhost", "127.0.0.1", "::1")
                    http = httpx2.AsyncClient(headers=key, timeout=None, trust_env=not is_near)
                    await stack.enter_async_context(http)
                    transport = streamable_http_client(self._url, http_client=http, keep_open_on_network_error=True)
                else:
                    program, *arguments = entry.command
                    process = StdioServerParameters(
                        command=sys.executable if program == "python" else program,
                        args=arguments,
                        env=self._env,
                        cwd=self._folder,
                    )
                    transport = stdio_client(process, said)
                client = await stack.enter_async_context(Client(transport))
                tools, cursor = dict[str, Any](), None
                for _ in range(_MOST_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    tools |= {tool.name: tool for tool in page.tools}
                    if (cursor := page.next_cursor) is None:
                        break
                start.deadline = float("inf")
                yield client, tools

    def call(self, name: str, arguments: Arguments) -> list[Hit | Unread]:
        result = self._asked(partial(self._client.call_tool, name, dict(arguments)))
        if result.is_error:
            said = " ".join(getattr(part, "text", "") for part in result.content).strip()
            raise ToolError(masked(said, self._secrets) or "the server reports an error")
        return read_result(name, result, lambda uri: self._asked(partial(self._client.read_resource, uri)).contents)

    def _asked(self, request: Callable[[], Awaitable[Any]]) -> Any:
        async def in_time() -> Any:
            with anyio.fail_after(self._seconds):
                return await request()

        try:
            return self._portal.call(in_time)
        except TimeoutError:
            raise
        except Exception as error:
            raise ToolError(masked(_cause(error), self._secrets)) from None

    def close(self) -> None:
        with suppress(Exception):  # A server that has died was reported when it was called.
            self._stack.close()

    def _mask_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args, record.exc_info = masked(record.getMessage(), self._secrets), (), None
        return True


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
