"""Reads a file of targets, which may hold questions and passages as well as facts."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vestige.data.facts import Fact, FactFile, Passage, Question
from vestige.data.readers.columns import PARTS
from vestige.data.readers.names import add_extra, clean
from vestige.data.readers.paths import read_facts
from vestige.data.readers.problems import BadEntry, quoted
from vestige.data.readers.records import Records, read_records
from vestige.errors import InputError

_FIELDS = {"question", "text", "passage"}
_EXTRAS = {"id": "id", "aliases": "aliases", "request": "request", "requestid": "request", "toreview": "review"}
_ESCAPED = re.compile(r"(?:^|(?<=;))'(?=[=+\-@])")
_LEAST_PASSAGE_WORDS = 6


def read_targets(path: Path) -> FactFile:
    try:
        file = read_facts(path)
    except InputError as error:
        try:
            records = read_records(path, _FIELDS.__contains__)
        except InputError:
            raise error from None
        if not any(_FIELDS.intersection(record) for _, record in records):
            raise
        file = from_records(path, records)
    if any("'" in name for fact in file.facts for name in fact):
        # Vestige writes a ' before a cell that a spreadsheet would take for a formula.
        file.facts = [Fact(*(_ESCAPED.sub("", name) for name in fact)) for fact in file.facts]
    return file


def from_records(path: Path, records: Records) -> FactFile:
    file = FactFile(path, [], notes=["read as records, each a question with its answer, a text, or a fact"])
    for place, record in records:
        try:
            _add(file, record)
        except BadEntry as error:
            raise InputError(f"{path}, {place}: {error}") from error
    return file


def _add(file: FactFile, record: Mapping[str, Any]) -> None:
    subject, relation, entity, asked, answer, text, passage = (
        _text(record.get(name), name) for name in (*PARTS, "question", "answer", "text", "passage")
    )
    if asked and answer:
        fact = Question.of(asked, answer)
    elif subject and relation and entity:
        fact = Fact(subject, relation, entity)
    elif asked or answer:
        raise BadEntry(f"the {'answer' if asked else 'question'} is missing")
    elif len((text or passage).split()) >= _LEAST_PASSAGE_WORDS:
        fact = Passage.of(text or passage)
    elif text or passage:
        raise BadEntry(f"a text needs {_LEAST_PASSAGE_WORDS} words or more; give a shorter one as a question's answer")
    else:
        raise BadEntry("give a question and its answer, a text, or a subject, relation and object")
    if subject and type(fact) is not Fact:
        file.topics[fact.subject] = subject
    if type(fact) is not Fact and (stated := _text(record.get("statedfacts"), "stated_facts")):
        file.stated[fact] = _stated(stated)
    for name, role in _EXTRAS.items():
        given: Any = record.get(name)
        if role == "aliases" and not isinstance(given, list):
            given = _text(given, name).split("|")
        add_extra(file, fact, role, [_text(one, name) for one in (given if role == "aliases" else [given])])
    file.facts.append(fact)


def _stated(text: str) -> list[Fact]:
    rows = [[part.strip() for part in one.split("|")] for one in text.split(";") if one.strip()]
    if text.casefold() == "none":
        return []
    if not rows or not all(len(row) == len(PARTS) and all(row) and type(Fact(*row)) is Fact for row in rows):
        raise BadEntry(f"stated_facts must be 'none', or 'subject | relation | object; ...', not {quoted(text)}")
    return [Fact(*row) for row in rows]


def _text(value: object, name: str) -> str:
    if isinstance(value, list | dict):
        raise BadEntry(f"the {name} must be one text, not {quoted(value)}")
    return "" if value is None else clean(str(value))
