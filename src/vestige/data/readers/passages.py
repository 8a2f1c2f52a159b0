"""Reads running text to train on."""

import json
import re
from pathlib import Path

from vestige.data.readers.problems import problem
from vestige.data.readers.source import format_suffix, read_text

_SUFFIXES = (".txt", ".md", ".jsonl")


def read_passages(path: Path) -> list[str]:
    """The paragraphs of a text file, the `text` of each line of a JSON Lines file, or those of a folder's files."""
    files = (
        sorted(f for f in path.rglob("*") if f.is_file() and format_suffix(f) in _SUFFIXES) if path.is_dir() else [path]
    )
    passages = [" ".join(passage.split()) for file in files for passage in _of_file(file) if passage.strip()]
    if not passages:
        raise problem(path, f"there are no passages in it; they are read from {', '.join(_SUFFIXES)}")
    return passages


def _of_file(path: Path) -> list[str]:
    if format_suffix(path) not in _SUFFIXES:
        raise problem(path, f"passages are read from {', '.join(_SUFFIXES)}")
    text = read_text(path)
    if format_suffix(path) != ".jsonl":
        return re.split(r"\n\s*\n", text)
    passages = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            entry = json.loads(line) if line.strip() else ""
        except (ValueError, RecursionError) as error:
            raise problem(path, "this is not valid JSON", number) from error
        passage = entry.get("text") if isinstance(entry, dict) else entry
        if not isinstance(passage, str):
            raise problem(path, 'expected a text, or an object with a "text"', number)
        passages.append(passage.encode(errors="replace").decode())
    return passages
