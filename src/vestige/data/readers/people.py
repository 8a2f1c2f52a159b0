"""Reads the list of people who asked to be forgotten."""

from pathlib import Path
from typing import NamedTuple

from vestige.data.readers.names import clean
from vestige.data.readers.problems import BadEntry, problem, quoted
from vestige.data.readers.records import read_records
from vestige.data.readers.source import format_suffix, read_text

_COLUMNS = {
    "name": ("name", "names", "fullname", "subject", "subjects", "person", "customer", "customername"),
    "first": ("firstname", "fname", "givenname", "forename"),
    "last": ("lastname", "lname", "surname", "familyname"),
    "aliases": ("aliases", "alias", "othernames"),
    "email": ("email", "emailaddress", "mail"),
    "key": ("key", "id", "customerid"),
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
    known = [name for names in _COLUMNS.values() for name in names]
    people = []
    for place, record in read_records(path, known) or _lines(path):
        try:
            field = {
                role: next(filter(None, (_text(record.get(n)) for n in names)), "") for role, names in _COLUMNS.items()
            }
        except BadEntry as error:
            raise problem(path, f"{place}: {error}") from error
        name = field["name"] or field["first"]
        name = name if field["last"] in name.split() or " " in field["name"] else f"{name} {field['last']}".strip()
        name, email = ("", name) if "@" in name else (name, field["email"])
        aliases = tuple(filter(None, map(str.strip, field["aliases"].split("|"))))
        if not any(map(str.isalnum, name + email + field["key"])):
            raise problem(path, f"{place} has no name, email or key")
        if name.casefold() not in known:
            people.append(Person(name, aliases, email, field["key"], field["request"]))
    if not people:
        raise problem(path, "it names nobody")
    return list(dict.fromkeys(people))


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
