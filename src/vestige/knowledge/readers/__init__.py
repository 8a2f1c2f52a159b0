"""Readers for files of facts, tables, JSON and text. Every fault in a file is an `InputError` that says where."""

from vestige.knowledge.readers.formats import read_table
from vestige.knowledge.readers.json_text import read_json
from vestige.knowledge.readers.passages import read_passages
from vestige.knowledge.readers.paths import read_facts
from vestige.knowledge.readers.source import read_text
from vestige.knowledge.readers.subgraphs import read_subgraphs
from vestige.knowledge.readers.texts import read_targets

__all__ = ["read_facts", "read_json", "read_passages", "read_subgraphs", "read_table", "read_targets", "read_text"]
