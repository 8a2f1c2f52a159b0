"""Label files, which give names to the ids in the fact files beside them."""

from dataclasses import dataclass, field
from pathlib import Path

from vestige.data.facts import Fact, FactFile
from vestige.data.readers.json_text import JsonText
from vestige.data.readers.names import add_aliases, clean, distinct_names, keep_shared_labels
from vestige.data.readers.problems import BadEntry, listed, quoted
from vestige.data.readers.source import read_text

ENTITY_FILES = ("entities.json", "entities.json.gz")
RELATION_FILES = ("relations.json", "relations.json.gz")
_SHAPE = 'labels are written {"Q64": {"label": "Berlin"}} or {"Q64": "Berlin"}'


@dataclass
class Labels:
    """The names and aliases that a label file gives to ids."""

    path: Path | None = None
    by_id: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)


def find_labels(folder: Path, file_names: tuple[str, ...]) -> Labels:
    """The labels in the first of these files that the folder has, or none."""
    path = next((folder / name for name in file_names if (folder / name).is_file()), None)
    labels = Labels(path)
    if path is None:
        return labels
    document = JsonText(path, read_text(path))
    content = document.value()
    if not isinstance(content, dict):
        raise document.problem((0,), f"not a file of labels; {_SHAPE}")
    for key, entry in content.items():
        try:
            _add_entry(labels, clean(key), entry)
        except BadEntry as error:
            raise document.problem((0, key), f"under {quoted(key)}: {error}") from error
    return labels


def _add_entry(labels: Labels, key: str, entry: object) -> None:
    fields = entry if isinstance(entry, dict) else {"label": entry}
    label, aliases = fields.get("label") or "", fields.get("aliases") or []
    if not isinstance(label, str):
        raise BadEntry(f"{quoted(label)} is not a label; {_SHAPE}")
    if not isinstance(aliases, list) or not all(isinstance(alias, str) for alias in aliases):
        raise BadEntry("aliases must be a list of names")
    if name := clean(label):
        labels.by_id[key] = name
    if aliases:
        labels.aliases[key] = [clean(alias) for alias in aliases]


def apply_labels(result: FactFile, entities: Labels, relations: Labels) -> None:
    """Replace ids by labels. An id gets the same name in every file that is read with these labels."""
    entity_ids = dict.fromkeys(name for fact in result.facts for name in (fact.subject, fact.object))
    relation_ids = dict.fromkeys(fact.relation for fact in result.facts)
    known = distinct_names(entities.by_id)
    names = {key: known.get(key, key) for key in entity_ids}
    result.facts = [
        Fact(names[subject], relations.by_id.get(relation, relation), names[value])
        for subject, relation, value in result.facts
    ]
    for labels, ids in ((entities, entity_ids), (relations, relation_ids)):
        if labels.path:
            result.notes.append(f"ids replaced by the labels in {labels.path.name}")
            if unlabelled := [key for key in ids if key not in labels.by_id]:
                result.notes.append(f"no label in {labels.path.name}, so kept as written: {listed(unlabelled)}")
    given, result.aliases = result.aliases, {}
    keep_shared_labels(result, ((name, entities.by_id.get(key, key)) for key, name in names.items()))
    for key, name in names.items():
        add_aliases(result, name, given.get(key, []) + entities.aliases.get(key, []))
