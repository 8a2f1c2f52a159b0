"""The tools file to deploy a trained agent with: its own tools, behind `vestige guard`."""

import json
import os
import shlex

from vestige.reporting.commands import Commands
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import GUARDED_TOOLS
from vestige.runs.summary import RunConfig
from vestige.stores.credentials import variables_in
from vestige.stores.entries import ToolFile

_CACHES = ("VESTIGE_CACHE", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_OFFLINE")


def write_guarded_tools(folder: RunFolder, tools: ToolFile) -> None:
    """It names files and variables, and holds no target and no password."""
    guard = Commands(folder.read("config.json", RunConfig), folder.path).on_stores("guard")
    entries = [dict(entry) for entry in tools.entries]
    # An MCP server is started with hardly any of the environment.
    needed = [
        name
        for entry in entries
        for name in (*variables_in(entry.get("url") or ""), *entry.get("env", ()), entry.get("key_variable"))
    ]
    table = {
        "name": "guarded",
        "kind": "mcp",
        "command": ["python", "-m", *shlex.split(guard)],
        "allow": [name for entry in entries for name in entry.get("allow") or [entry["name"]]],
        "env": list(dict.fromkeys(filter(None, [*needed, *filter(os.environ.get, _CACHES)]))),
    }
    lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in table.items() if value)
    folder.write_text(GUARDED_TOOLS, "[[tool]]\n" + "".join(lines))
