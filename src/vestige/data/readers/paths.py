"""Read facts from what the user names: a file, or a folder of files."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vestige.data.facts import FactFile
from vestige.data.readers.formats import SUFFIXES, read_fact_file
from vestige.data.readers.labels import ENTITY_FILES, RELATION_FILES, apply_labels, find_labels
from vestige.data.readers.problems import listed, problem
from vestige.data.readers.source import format_suffix
from vestige.errors import InputError

_NEGATIVES = re.compile(r"(?<![a-z])neg(atives?|s)?(?![a-z])", re.IGNORECASE)
_NOT_DATA = re.compile(r"(readme|licen[cs]e|notice)\b|(entity|relation)2", re.IGNORECASE)


def read_facts(path: str | Path) -> FactFile:
    """The facts in a file or folder, in order and with repeats. docs/input.md describes the formats."""
    path = Path(path)
    # Unlike Path.is_dir, this does not raise for a name that is too long; reading it then says what is wrong.
    is_folder = os.path.isdir(path)  # noqa: PTH112
    with _collector_paused():
        if is_folder:
            return _read_folder(path)
        result = read_fact_file(path)
        _use_labels_beside(result)
        return result


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Facts form no cycles, yet the garbage collector would scan millions of them over and over while they pile up."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on and not gc.get_freeze_count():
            # This moves them to the oldest generation without a scan.
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()


def _use_labels_beside(result: FactFile) -> None:
    """Label a file's ids, if it has any. A neighbour that merely has a label file's name does no harm."""
    folder = result.path.parent
    try:
        entities = find_labels(folder, ENTITY_FILES)
    except InputError as error:
        result.notes.append(f"labels not used: {error}")
        return
    if entities.by_id and any(fact.subject in entities.by_id or fact.object in entities.by_id for fact in result.facts):
        apply_labels(result, entities, find_labels(folder, RELATION_FILES))


def _read_folder(folder: Path) -> FactFile:
    result = FactFile(folder, [])
    for path in _fact_files(result):
        part = read_fact_file(path)
        result.extend(part)
        result.notes.append(f"{path.name}: {len(part.facts):,} facts; {'; '.join(part.notes)}")
    if not result.facts:
        raise problem(folder, f"the folder holds no file of facts ({', '.join(SUFFIXES)})")
    entities, relations = find_labels(folder, ENTITY_FILES), find_labels(folder, RELATION_FILES)
    if entities.path or relations.path:
        apply_labels(result, entities, relations)
    return result


def _fact_files(result: FactFile) -> list[Path]:
    try:
        entries = sorted(result.path.iterdir())
    except OSError as error:
        raise problem(result.path, f"the folder cannot be read: {error.strerror}") from error
    files, negatives, others = [], [], []
    for path in entries:
        if path.name.startswith((".", "~$")) or path.name in ENTITY_FILES + RELATION_FILES:
            continue
        if path.is_dir() or format_suffix(path) not in SUFFIXES or _NOT_DATA.match(path.name):
            others.append(path.name)
        elif _NEGATIVES.search(path.name):
            negatives.append(path.name)
        else:
            files.append(path)
    if negatives:
        result.notes.append(f"passed over, as negatives are not facts: {listed(negatives)}")
    if others:
        result.notes.append(f"passed over, as they are not files of facts: {listed(others)}")
    return files
