"""The documents, databases, MCP servers and functions behind an agent's tools."""
