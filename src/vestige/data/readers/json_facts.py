"""Find the facts in JSON and JSON Lines."""

from vestige.data.facts import Fact, FactFile
from vestige.data.readers.columns import PARTS, Columns, find_columns, is_header, missing_parts, plain
from vestige.data.readers.json_text import JsonText, Place
from vestige.data.readers.names import Names, add_extra
from vestige.data.readers.problems import BadEntry, listed, quoted
from vestige.data.readers.source import format_suffix
from vestige.data.readers.subgraphs import parse_target

LINE_SUFFIXES = (".jsonl", ".ndjson")
_LIST_KEYS = ("facts", "triples", "triplets", "positive", "targets", "data")
_SHAPES = 'write a fact as ["Munich", "country", "Germany"], or as an object with subject, relation and object'


def add_json(result: FactFile, document: JsonText) -> None:
    values = document.values(numbers_as_text=True)
    result.notes.insert(0, "JSON" if len(values) == 1 else "JSON Lines")
    whole = values[0] if len(values) == 1 else None
    if isinstance(whole, dict) and whole and all(key.lstrip().startswith("(") for key in whole):
        result.notes.append("a subgraph file: its keys are the facts, and the edges under them are passed over")
        result.facts.extend(parse_target(document, key) for key in whole)
        return
    place, items = _find_items(result, document, values)
    reader = _Items(result)
    for index, item in enumerate(items):
        try:
            reader.add(item)
        except BadEntry as error:
            raise document.problem((*place, index), f"item {index + 1}: {error}") from error
    if reader.ignored:
        result.notes.append(f"keys ignored: {listed(reader.ignored)}")


def _find_items(result: FactFile, document: JsonText, values: list[object]) -> tuple[Place, list[object]]:
    """The list that holds the facts, and its place."""
    whole = values[0] if len(values) == 1 else None
    if isinstance(whole, list):
        # Three bare names are a fact as the only line of JSON Lines. Elsewhere they may be a list of subjects.
        is_line = format_suffix(document.path) in LINE_SUFFIXES and whole and isinstance(whole[0], str)
        return ((), values) if is_line else ((0,), whole)
    if not isinstance(whole, dict) or is_header(list(whole)):
        return (), values
    keys = [key for key, value in whole.items() if plain(key) in _LIST_KEYS and isinstance(value, list)]
    if len(keys) > 1:
        raise document.problem((0, keys[1]), f"the facts could be under any of {listed(keys)}; keep one")
    if not keys:
        cause = f"no facts among the keys ({listed(whole)})"
        raise document.problem((0,), f'{cause}; put a list under "facts", and {_SHAPES}')
    result.notes.append(f"the facts are the list under {keys[0]!r}")
    if others := [key for key in whole if key != keys[0]]:
        result.notes.append(f"passed over: {listed(others)}")
    return (0, keys[0]), whole[keys[0]]


class _Items:
    """Turns the items of a JSON list into facts, one at a time."""

    def __init__(self, result: FactFile) -> None:
        self.result = result
        self.names = Names()
        self.ignored: dict[str, None] = {}
        self.layouts: dict[tuple[str, ...], Columns] = {}
        self.header: tuple[str, ...] = ()

    def add(self, item: object) -> None:
        if isinstance(item, dict):
            self._add_named(tuple(item), list(item.values()))
        elif not isinstance(item, list):
            raise BadEntry(f"{quoted(item)} is not a fact; {_SHAPES}")
        elif not self.result.facts and not self.header and is_header(keys := tuple(map(str, item))):
            self.header = keys
            self.result.notes.append(f"the first item is a header: {listed(keys)}")
        elif len(item) != (width := len(self.header) or 3):
            raise BadEntry(f"{quoted(item)} has {len(item)} values, not {width}; {_SHAPES}")
        elif self.header:
            self._add_named(self.header, item)
        else:
            self.result.facts.append(Fact(*map(self._part, item, PARTS)))

    def _add_named(self, keys: tuple[str, ...], values: list[object]) -> None:
        columns = self.layouts.get(keys) or self._learn(keys)
        parts = (values[columns.subject], values[columns.relation], values[columns.object])
        fact = Fact(*map(self._part, parts, PARTS))
        for role, place in columns.extras.items():
            given, label = values[place], "alias" if role.endswith("aliases") else role
            if label == "alias" and not isinstance(given, list):
                given = self._name(given, label).split("|")
            listed_values = given if label == "alias" and isinstance(given, list) else [given]
            add_extra(self.result, fact, role, [self._name(one, label) for one in listed_values])
        self.result.facts.append(fact)

    def _learn(self, keys: tuple[str, ...]) -> Columns:
        if missing := missing_parts(keys):
            raise BadEntry(f"no {' and no '.join(missing)} among the keys ({listed(keys)}); {_SHAPES}")
        columns = self.layouts[keys] = find_columns(keys)
        self.ignored.update((key, None) for place, key in enumerate(keys) if place not in columns.used)
        return columns

    def _part(self, value: object, role: str) -> str:
        if name := self._name(value, role):
            return name
        raise BadEntry(f"the {role} is empty; fill it in, or delete the item")

    def _name(self, value: object, role: str) -> str:
        if isinstance(value, str):
            return self.names[value]
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, list | dict):
            raise BadEntry(f"the {role} must be one name, not {quoted(value)}")
        return ""  # null, or the NaN that Python writes for a missing value
