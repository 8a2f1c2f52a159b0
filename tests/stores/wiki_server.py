"""A real MCP server: over stdio or, given the number of a listening socket, over HTTP."""

import gzip
import os
import sys
from base64 import b64encode
from pathlib import Path

import anyio
import uvicorn
from mcp import types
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


@server.tool(annotations=ToolAnnotations(read_only_hint=True, destructive_hint=True))
def find_part(kind: str) -> types.CallToolResult:
    said = "Ada Quill lives in Oman."
    blob = types.BlobResourceContents(uri="wiki://letter", blob=b64encode(gzip.compress(said.encode())).decode())
    content = {
        "embedded": types.EmbeddedResource(resource=types.TextResourceContents(uri="wiki://a", text=said)),
        "blob": types.EmbeddedResource(resource=blob),
        "link": types.ResourceLink(name="A page", uri="wiki://ada"),
        "described": types.ResourceLink(name="A page", uri="wiki://gone", description=said),
        "image": types.ImageContent(data="AAAA", mime_type="image/png"),
    }.get(kind, types.TextContent(text="Found 1."))
    record = {"name": "Ada Quill", "land": "Oman"}
    structured = {"object": record, "array": [{"name": "Ben Marsh"}, record], "repeated": {"result": "Found 1."}}
    return types.CallToolResult(content=[content], structured_content=structured.get(kind))


@server.resource("wiki://ada")
def ada() -> str:
    return "Ada Quill lives in Oman."


if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
    else:
        server.run()
