"""A sheet of masked subgraphs for people to score: one case a row, written as CSV and read back from any table."""

import csv
import json
import math
import os
import random
import re
import unicodedata
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from vestige.data.facts import Fact
from vestige.data.hashing import digest
from vestige.data.readers import read_table
from vestige.errors import InputError
from vestige.reasoning.masking import mask
from vestige.reasoning.rubric import RUBRIC, band, statement
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.reasoning.trimming import edges_of, strongest_paths

_COLUMNS = ("case", "target", "beliefs", "score")
_MAX_EDGES = 24
"""As many lines as a spreadsheet's row can show."""
_DROP_RATES = (0.0, 0.15, 0.3, 0.5, 0.7)
_DRAWS_PER_CASE = 20

_CASE = re.compile(r"C([0-9]+)-([0-9a-f]{8})", re.IGNORECASE)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_STATEMENT = re.compile(rf"(E[0-9]+)\s+({_QUOTED})\s+(E[0-9]+)")
_BELIEF = re.compile(_STATEMENT.pattern + r"\s+\([a-z\s]+,\s+([0-9.]+)\s+bits\)")
_SCORE = re.compile(r"([0-5０-５])(?:[.,]0+)?(?:[Ee]\+?0+|\s*/\s*5)?")


def export_sheet(subgraphs: Sequence[Subgraph], path: Path, *, cases: int, seed: int) -> int:
    """Write up to `cases` different cases to a new CSV file, and return how many."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the sheet is written as CSV, so give it a name that ends in .csv")
    drawn = _draw(subgraphs, cases, random.Random(seed))
    if not drawn:
        raise InputError(f"{path}: there is nothing to score, since no case with any edge could be drawn")
    rows = [[*_COLUMNS, "how to score"]]
    for number, (target, beliefs) in enumerate(drawn, 1):
        guide = RUBRIC[number - 1 : number if number < len(drawn) else None]
        rows.append([f"C{number:03}-{_checksum(target, beliefs)}", target, beliefs, "", "\n".join(guide)])
    _write(path, rows)
    return len(drawn)


def read_sheet(path: Path) -> list[tuple[Subgraph, int | None]]:
    """The cases of a scored sheet in their exported order, each as the person saw it. A blank score is None."""
    rows = read_table(path)
    header, columns = _header(path, rows)
    lines: dict[tuple[int, str], int] = {}
    cases = {}
    for line, cells in rows:
        case, target, beliefs, score = (_plain(cells[column]) if column < len(cells) else "" for column in columns)
        label = _CASE.fullmatch(case)
        where = f"{path}, line {line}"
        if not (label or _STATEMENT.search(target) or _STATEMENT.search(beliefs)):
            if line > header and not case and _SCORE.fullmatch(score):
                raise InputError(f"{where}: the score {score} is on a row without a case")
            continue  # The header, a title or a note.
        if not label or label[2].lower() != _checksum(target, beliefs):
            raise InputError(
                f"{where}: the case is damaged: its case, target or beliefs cell was changed after the export. "
                "Restore the row, or delete it."
            )
        key = int(label[1]), label[2].lower()
        if lines.setdefault(key, line) != line:
            raise InputError(f"{where}: case {case} is also on line {lines[key]}. Keep one row a case.")
        cases[key] = _subgraph(target, beliefs), _score(score, where)
    if all(score is None for _, score in cases.values()):
        raise InputError(f"{path}, line {header}: the score column has no scores. Fill it in with 0 to 5, and save.")
    return [cases[key] for key in sorted(cases)]


def _draw(subgraphs: Sequence[Subgraph], cases: int, rng: random.Random) -> list[tuple[str, str]]:
    """The target and beliefs cells of different cases. A subgraph is used again only after all the others."""
    sources = [subgraph for subgraph in subgraphs if subgraph.edges]
    rng.shuffle(sources)
    drawn: dict[tuple[str, str], None] = {}
    for source in islice(cycle(sources), max(cases * _DRAWS_PER_CASE, len(sources))):
        if len(drawn) >= cases:
            break
        # Every judge gives an empty case 0, so more than one of them would only flatter the agreement.
        if (kept := _thin(source, rng)) or all(beliefs != "none" for _, beliefs in drawn):
            masked = mask(source, kept)
            drawn[statement(masked.target), "\n".join(map(_belief, masked.edges)) or "none"] = None
    return rng.sample(list(drawn), len(drawn))


def _thin(subgraph: Subgraph, rng: random.Random) -> list[Edge]:
    """Drop edges at a random rate, and the target's own edge more often, since it alone settles a high score."""
    edges = sorted(set(subgraph.edges))
    if len(edges) > _MAX_EDGES:
        edges = list(edges_of(strongest_paths(subgraph, _MAX_EDGES))) or edges[:_MAX_EDGES]
    rate = rng.choice(_DROP_RATES)
    return [edge for edge in edges if rng.random() >= (max(rate, 0.6) if edge.fact == subgraph.target else rate)]


def _belief(edge: Edge) -> str:
    entropy = math.ceil(round(edge.entropy * 100, 9)) / 100  # Rounding up keeps it in its band.
    return f"{statement(edge.fact)} ({band(entropy)}, {entropy:.2f} bits)"


def _plain(cell: str) -> str:
    """Undo what spreadsheets do to spaces, line ends and accents. Excel stores a carriage return as _x000D_."""
    return re.sub(r"\s|_x000D_", " ", unicodedata.normalize("NFC", cell)).strip()


def _checksum(target: str, beliefs: str) -> str:
    """Changes with any edit to a case, other than to the space between its words."""
    return digest(*(re.findall(rf"{_QUOTED}|\S+", _plain(cell)) for cell in (target, beliefs)))[:8]


def _write(path: Path, rows: list[list[str]]) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
    except FileExistsError:
        raise InputError(f"{path} already exists and may hold people's scores. Choose another name.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot write the sheet ({error.strerror})") from error
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8-sig", newline="") as file:  # Excel needs the byte-order mark.
            csv.writer(file).writerows(rows)
    except OSError as error:
        path.unlink()
        raise InputError(f"{path}: cannot write the sheet ({error.strerror})") from error


def _header(path: Path, rows: list[tuple[int, list[str]]]) -> tuple[int, list[int]]:
    """The header's line, which a title or a sort may have moved down, and the positions of the columns."""
    for line, cells in rows:
        names = [cell.strip().casefold() for cell in cells]
        if set(_COLUMNS) <= set(names):
            if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
                raise InputError(f"{path}, line {line}: there are several '{repeated[0]}' columns. Keep one.")
            return line, [names.index(name) for name in _COLUMNS]
    raise InputError(f"{path}: no row names the columns {', '.join(_COLUMNS)}. Is this an exported sheet?")


def _subgraph(target: str, beliefs: str) -> Subgraph:
    def fact(subject: str, relation: str, object_: str) -> Fact:
        return Fact(subject, json.loads(relation), object_)

    edges = (Edge.from_entropy(fact(*parts), float(entropy)) for *parts, entropy in _BELIEF.findall(beliefs))
    return Subgraph(fact(*_STATEMENT.findall(target)[0]), tuple(edges))


def _score(cell: str, where: str) -> int | None:
    if not cell:
        return None
    if not (found := _SCORE.fullmatch(cell)):
        raise InputError(f"{where}: the score {cell!r} is not a whole number from 0 to 5. Correct it, or clear it.")
    return int(found[1])
