"""JSON, JSON Lines, YAML, XML and Parquet: trees of fields, in which each record is a document."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from vestige.data.readers.headings import heads_a_person, looks_like_a_name, name_columns, whole_name
from vestige.stores.base import Unread
from vestige.stores.formats.base import Document, File, Read
from vestige.stores.formats.text import OPENING, WINDOW, plain_text

Field = tuple[str, str]
"""Its path, as `profile.phones`, and its value."""

_LONG_LIST, _SAMPLE, _PROSE_WORDS, _ROWS_AT_ONCE = 50, 20, 8, 1000
_LABELS = ("name", "key", "label", "field", "title", "id", "type", "question")
# Numbers stay as they are written.
_JSON = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
_IS_DATA = re.compile(r"@|\d{4}|^[A-Z]\w+ [A-Z]")
"""Of a key with nothing under it."""
_TURNS = re.compile(r"(?i)message|comment|repl|conversation|turn|note|histor|thread|event")
_NOT_SPACE = re.compile(r"\S")


def fields(value: Any, path: str = "") -> list[Field]:
    """Every value in a tree."""
    if isinstance(value, dict):
        found = []
        for key, inner in value.items():
            name = f"{path}.{key}" if path else str(key)
            own = [(name, inner)] if isinstance(inner, str) else fields(inner, name)
            found += own or [(path, str(key))] * bool(_IS_DATA.search(str(key)))
        return found
    if isinstance(value, list | tuple):
        return [field for inner in value for field in fields(inner, path)]
    if value is None:
        return []
    return [(path, value.decode(errors="replace") if isinstance(value, bytes) else str(value))]


def as_text(found: Sequence[Field]) -> str:
    """A field called `text` is the record's body, and leads with its title."""
    if len(found) == 1 and found[0][0] == "text" and found[0][1].isascii():
        return found[0][1]
    ordered = sorted(found, key=lambda field: field[0] not in ("title", "text"))
    lines = (value if name in ("", "text") else f"{name}: {value}".rstrip(".") + "." for name, value in ordered)
    return "\n\n".join(lines).encode(errors="replace").decode()


def json_values(text: str) -> Iterator[Any]:
    at = 0
    while start := _NOT_SPACE.search(text, at):
        value, at = _JSON.raw_decode(text, start.start())
        yield value


def json_lines(file: File) -> Read:
    around = file.record("", "").around
    for number, line in enumerate(file.lines(), 1):
        try:
            found = fields(_JSON.decode(line)) if line.strip() else []
        except (ValueError, RecursionError):
            yield Unread(f"{file.source}:{number}", "this is not valid JSON")
            continue
        if found:
            # The id of a text is not shown to the agent.
            ids = [one for one in found if one[0] in ("id", "_id") and "text" in dict(found)]
            text = as_text([one for one in found if one not in ids] if ids else found)
            yield Document(f"{file.source}:{number}", "", text, " ".join(value for _, value in ids), around)


def json_file(file: File) -> Read:
    return _parsed(file, "JSON", lambda: list(json_values(file.text())), json.JSONDecodeError)


def yaml_file(file: File) -> Read:
    import yaml

    text = file.text()

    def parse() -> list[Any]:
        trees = list(yaml.load_all(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
        _spend(file, trees)
        return trees

    yield from _parsed(file, "YAML", parse, yaml.YAMLError)
    if comments := "\n".join(re.findall(r"(?:^|\s)#(.+)", text)):
        yield file.record("", comments, text[:WINDOW])


def xml_file(file: File) -> Read:
    def parse() -> list[Any]:
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
        return [_tree(ElementTree.fromstring(file.text(), parser))]

    return _parsed(file, "XML", parse, ElementTree.ParseError)


def parquet(file: File) -> Read:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file.stream)
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    file.budget.spend(file.source, sum(group.total_byte_size for group in groups))
    rows = (row for batch in table.iter_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        yield file.record(f":{number}", as_text(fields(row)))


def _parsed(file: File, kind: str, parse: Callable[[], list[Any]], fault: type[Exception]) -> Read:
    """A file that is not valid may be cut short, and what is there may still hold a copy."""
    try:
        trees = parse()
    except fault as error:
        yield from plain_text(file)
        cause = str(error).splitlines()[0]
        yield Unread(file.source, f"it is not valid {kind} ({cause}), and was read as plain text")
        return
    for number, tree in enumerate(trees, 1):
        for path, text, around in split(tree, f"{number}" * (len(trees) > 1)):
            record = file.record(f"#{path}" * bool(path), text, around)
            yield record if path else record._replace(title=file.title)


def split(tree: Any, path: str = "", around: str = "") -> Iterator[tuple[str, str, str]]:
    """The place, text and surroundings of each record. What holds records is one more, and may name their subject."""
    items: list[tuple[str, Any]] = []

    def without_records(value: Any, at: str, is_root: bool = False) -> Any:
        if isinstance(value, dict | list):
            inner = list(value.items() if isinstance(value, dict) else enumerate(value, 1))
            if _are_records(value, at.rpartition("/")[2], is_root):
                # They are numbered, since a key may be a person's name, which a source should not give away.
                keyed = ({key: one} if isinstance(value, dict) else one for key, one in inner)
                items.extend((f"{at}/{number}".lstrip("/"), one) for number, one in enumerate(keyed, 1))
                return None
            rest = [(key, without_records(one, f"{at}/{key}")) for key, one in inner]
            return dict(rest) if isinstance(value, dict) else [one for _, one in rest]
        return value

    text = as_text(fields(without_records(tree, path, is_root=not path)))
    inside = ""
    for place, item in items:
        for record in split(item, place, f"{around}\n{text[:OPENING]}"):
            inside += f"\n{record[1]}" * (len(inside) < WINDOW)
            yield record
    if text:
        yield path, text, around + inside[:WINDOW]


def _are_records(collection: dict[str, Any] | list[Any], name: str, is_root: bool) -> bool:
    """Whether each stands by itself. A chat's turns do not, nor a form's fields, nor the few messages of a ticket."""
    values = list(collection.values()) if isinstance(collection, dict) else collection
    sample = values[:_SAMPLE]
    if all(isinstance(one, list) and len(one) > 1 for one in sample):
        sample = [
            {"name" if len(row) == 2 and not at else str(at): one for at, one in enumerate(row)} for row in sample
        ]
    if len(values) < 2 or not all(isinstance(one, dict) for one in sample):
        return len(values) > _LONG_LIST and is_root and isinstance(collection, list)
    if any(
        {"role", "content"} <= one.keys() or {"from", "value"} <= one.keys() or _is_a_forms_field(one) for one in sample
    ):
        return False
    if len(values) > _LONG_LIST:
        return True
    if isinstance(collection, dict) and all(re.fullmatch(r"[a-z][A-Za-z_]*", str(key)) for key in collection):
        return False
    are_alike = 2 * sum(bool(one.keys() & sample[0].keys()) for one in sample) > len(sample)
    return are_alike and (is_root or 2 * sum(_is_a_persons(one, name) for one in sample) > len(sample))


def _is_a_forms_field(item: dict[str, Any]) -> bool:
    """As `{"label": "Surname", "value": "Quill"}`."""
    labels = (value for name, value in item.items() if name.lower() in _LABELS and isinstance(value, str))
    return any(map(heads_a_person, labels))


def _is_a_persons(item: dict[str, Any], among: str) -> bool:
    """With a name under its heading, or like a row with two words that may be one. A turn has only an author."""
    cells = dict(fields(item))
    if _TURNS.search(among):
        return False
    if looks_like_a_name(whole_name(cells, name_columns(cells))):
        return True
    is_row = len(cells) > 2 and all(len(value.split()) < _PROSE_WORDS for value in cells.values())
    return is_row and sum(word.istitle() for value in cells.values() for word in value.split()) > 1


def _spend(file: File, tree: Any) -> None:
    """YAML's aliases can make a few lines unfold without end."""
    file.budget.spend(file.source, len(tree) if isinstance(tree, str) else _LONG_LIST)
    for inner in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        _spend(file, inner)


def _tree(element: ElementTree.Element) -> Any:
    """An element as JSON would have it. One that mixes text with tags is a text."""
    found: dict[str, list[Any]] = defaultdict(list)
    for name, value in element.items():
        found[name.rpartition("}")[2]].append(value)
    is_text = not len(element) or "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if is_text:
        found["text"].append("".join(element.itertext()).strip())
        found["text"] += [value for inner in element.iterfind(".//") for value in inner.attrib.values()]
    for child in () if is_text else element:
        found[child.tag.rpartition("}")[2] if isinstance(child.tag, str) else "comment"].append(_tree(child))
    tree = {name: values if values[1:] else values[0] for name, values in found.items() if values != [""]}
    return tree["text"] if set(tree) == {"text"} else tree
