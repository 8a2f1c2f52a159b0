"""A real MCP server: over stdio or, given the number of a listening socket, over HTTP."""

import os
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("wiki", log_level="ERROR")


@server.tool()
async def find_page(title: str) -> list[str]:
    """Finds a page."""
    if title == "login":
        raise ToolError(f"cannot log in with {os.environ['WORD']}")
    if title == "slow":
        await anyio.sleep(30)
    if title == "broken" or Path("down").exists():
        raise RuntimeError("no pages today")
    return ["Ada Quill lives in Oman."] if "Ada" in title else []


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def delete_page(title: str) -> str:
    Path("deleted").touch()
    return "Gone."


if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
    else:
        server.run()
