"""Read the subgraph files of arXiv 2506.05735."""

import ast
import sys
import warnings
from pathlib import Path

from vestige.data.facts import Fact
from vestige.data.readers import limits
from vestige.data.readers.json_text import JsonText
from vestige.data.readers.names import clean
from vestige.data.readers.problems import BadEntry, quoted
from vestige.data.readers.source import read_text

Edge = tuple[Fact, float, float | None]
"""A fact, the entropy of the model's answer to it, and the probability of yes if the file gives it."""

_KEY = "\"('subject', 'relation', 'object')\""
_EDGE = "[head, relation, tail, entropy], optionally followed by p_yes, p_no and p_unknown"
_ROUNDING = 1e-6


def read_subgraphs(path: str | Path) -> list[tuple[Fact, list[Edge]]]:
    """Each target with the edges of its subgraph, in file order."""
    document = JsonText(Path(path), read_text(path))
    content = document.value()
    if not isinstance(content, dict) or not content:
        raise document.problem((0,), f"no subgraphs: expected an object with keys like {_KEY}, each a list of edges")
    return [(parse_target(document, key), _edges(document, key, entries)) for key, entries in content.items()]


def parse_target(document: JsonText, key: str) -> Fact:
    """The fact that a key spells as a Python tuple."""
    if len(key) > limits.MAX_FIELD:
        raise document.problem((0, key), limits.FIELD_TOO_LONG)
    try:
        with warnings.catch_warnings(action="ignore"):  # a backslash in a name is no cause for a warning
            return _fact(ast.literal_eval(key.strip()))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError) as error:
        raise document.problem((0, key), f"the key {quoted(key)} is not of the form {_KEY}") from error


def _edges(document: JsonText, key: str, entries: object) -> list[Edge]:
    if not isinstance(entries, list):
        raise document.problem((0, key), f"under {quoted(key)}: expected a list of edges, each {_EDGE}")
    edges = []
    for index, entry in enumerate(entries):
        try:
            edges.append(_edge(entry))
        except BadEntry as error:
            raise document.problem((0, key, index), f"under {quoted(key)}, edge {index + 1}: {error}") from error
    return edges


def _edge(entry: object) -> Edge:
    if not isinstance(entry, list) or not 4 <= len(entry) <= 7:
        raise BadEntry(f"{quoted(entry)} is not {_EDGE}")
    fact = _fact(entry[:3])
    entropy = _number(entry[3], sys.float_info.max, "the entropy must be a finite number, 0 or more")
    chances = [
        None if value is None else min(1.0, _number(value, 1 + _ROUNDING, "a probability must be a number from 0 to 1"))
        for value in entry[4:]
    ]
    return fact, entropy, chances[0] if chances else None


def _fact(parts: object) -> Fact:
    if isinstance(parts, list | tuple) and len(parts) == 3 and all(isinstance(part, str) for part in parts):
        fact = Fact(*map(clean, parts))
        if all(fact):
            return fact
    raise BadEntry(f"{quoted(parts)} is not three names")


def _number(value: object, highest: float, rule: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= highest:
        raise BadEntry(f"{rule}, not {quoted(value)}")
    return float(value)
