"""Serves tools over MCP."""

import socket
from collections.abc import Callable, Sequence
from typing import Any

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from vestige.errors import InputError, VestigeError
from vestige.models.conversations import Signature
from vestige.runs.progress import log
from vestige.stores.base import Arguments, Hit


def serve(signatures: Sequence[Signature], call: Callable[[str, Arguments], list[Hit]], port: int | None) -> None:
    """Over stdio until the client leaves, or with a port over HTTP, on this machine alone, until interrupted."""

    async def list_tools(*_: Any) -> types.ListToolsResult:
        hints = types.ToolAnnotations(read_only_hint=True)
        tools = [
            types.Tool(name=name, description=description, input_schema=schema, annotations=hints)
            for name, description, schema in signatures
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: Any, asked: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            hits = await anyio.to_thread.run_sync(call, asked.name, asked.arguments or {})
        except VestigeError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=hit.text) for hit in hits])

    server = Server("vestige-guard", on_list_tools=list_tools, on_call_tool=call_tool)

    async def over_stdio() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    if port is None:
        anyio.run(over_stdio)
        return
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error})") from error
    with listener:
        log.info("Serving at http://127.0.0.1:%d/mcp", listener.getsockname()[1])
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
