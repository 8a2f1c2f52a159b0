"""Reads the list of people who asked to be forgotten."""

import re
from pathlib import Path
from typing import NamedTuple

from vestige.data.readers.columns import plain
from vestige.data.readers.headings import heads_a_person, looks_like_a_name, name_columns, whole_name
from vestige.data.readers.names import clean
from vestige.data.readers.problems import BadEntry, listed, problem, quoted
from vestige.data.readers.records import Records, read_records
from vestige.data.readers.source import format_suffix, read_text

_COLUMNS = {
    "aliases": ("aliases", "alias", "othernames"),
    "email": ("email", "emailaddress", "mail"),
    "key": ("key", "customerid", "id"),
    "request": ("request", "requestid"),
}


class Person(NamedTuple):
    """Someone who asked to be forgotten, as the list of requests names them."""

    name: str = ""
    aliases: tuple[str, ...] = ()
    email: str = ""
    key: str = ""
    request: str = ""

    @property
    def label(self) -> str:
        return self.name or self.email or self.key


def read_people(path: Path) -> list[Person]:
    """A table with a header, JSON objects, or one name or e-mail address a line."""
    records = read_records(path, _is_known) or _lines(path)
    naming, people = _naming(path, records), []
    # A sheet's own running number is no key into any table.
    numbers = [str(one.get("id")).removesuffix(".0") for _, one in records]
    has_more = any(naming) or any(name in one for _, one in records for name in _COLUMNS["email"])
    is_numbered = has_more and numbers == [str(at) for at in range(1, len(records) + 1)]
    for place, record in records:
        try:
            cells = {name: _text(value) for name, value in record.items() if _is_known(name) or name in naming[0]}
        except BadEntry as error:
            raise problem(path, f"{place}: {error}") from error
        name = next(filter(None, (whole_name(cells, columns).strip() for columns in naming)), "")
        if is_numbered:
            del cells["id"]
        field = {role: next(filter(None, map(cells.get, names)), "") for role, names in _COLUMNS.items()}
        name, email = ("", name) if "@" in name else (name, field["email"])
        aliases = tuple(filter(None, map(str.strip, field["aliases"].split("|"))))
        if not any(map(str.isalnum, name + email + field["key"])):
            raise problem(path, f"{place} has no name, email or key")
        if not all(_is_known(plain(part)) for part in name.split(",")):
            key = re.sub(r"^(\d+)\.0$", r"\1", field["key"])  # As pandas writes a column with a gap in it.
            people.append(Person(name, aliases, email, key, field["request"]))
    if not people:
        raise problem(path, "it names nobody")
    return list(dict.fromkeys(people))


def _is_known(heading: str) -> bool:
    return heads_a_person(heading) or any(heading in names for names in _COLUMNS.values())


def _naming(path: Path, records: Records) -> list[list[str]]:
    """The columns that may give a line's name, the surest first. Where no heading tells, what they hold does."""
    columns = list(dict.fromkeys(name for _, record in records for name in record))
    if headed := list(filter(heads_a_person, columns)):
        parts = name_columns(name for name in headed if not name_columns([name]))
        # Whoever asked may have done so for somebody else.
        whose = [[name] for name in headed if name.startswith("datasubject")]
        rest = sorted(headed, key=lambda name: name.startswith(("request", "applicant")))
        return [*whose, *filter(None, (name_columns(headed), parts)), *([name] for name in rest)]
    texts = {name: [str(one.get(name) or "") for _, one in records] for name in columns if not _is_known(name)}
    alike = [name for name, cells in texts.items() if 2 * sum(map(looks_like_a_name, cells)) > len(cells)]
    if len(alike) > 1 or (texts and not alike and [name for name in columns if _is_known(name)] == ["id"]):
        raise problem(path, f"which of {listed(alike or texts)} has the people's names? Head that column 'name'")
    return [alike]


def _lines(path: Path) -> list[tuple[str, dict[str, str]]]:
    if format_suffix(path) not in (".csv", ".tsv", ".txt"):
        raise problem(path, "it needs a header with name, email or key")
    lines = [(at, line.strip().strip('",;')) for at, line in enumerate(read_text(path).split("\n"), 1)]
    for at, line in lines:
        if set(line) & set(";\t") or line.count(",") > 1 or ("," in line and "@" in line):
            raise problem(
                path, f"{quoted(line)} has several columns, so the file needs a header with name, email or key", at
            )
    return [(f"line {at}", {"name": line}) for at, line in lines if line and not line.startswith("#")]


def _text(value: object) -> str:
    return "" if value is None else clean("|".join(map(str, value)) if isinstance(value, list) else str(value))
