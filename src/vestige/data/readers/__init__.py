"""Readers for files of facts, tables, JSON and text. Every fault in a file is an `InputError` that says where."""

from vestige.data.readers.formats import read_table
from vestige.data.readers.json_text import read_json
from vestige.data.readers.passages import read_passages
from vestige.data.readers.paths import read_facts
from vestige.data.readers.source import read_text
from vestige.data.readers.subgraphs import read_subgraphs
from vestige.data.readers.texts import read_targets

__all__ = ["read_facts", "read_json", "read_passages", "read_subgraphs", "read_table", "read_targets", "read_text"]
