"""Made-up ways to lay facts out as a result. An agent that is only shown one kind finds nothing in any other."""

import json
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from vestige.data.facts import Fact
from vestige.data.names import entity_words, relation_words
from vestige.stores.simulated import by_subject
from vestige.stores.toolbox import NOTHING

_JSON = "json"
_HEADINGS = ("title", "entry", "id", "item", "subject", "label", "")
_FORMS = (_JSON, ": ", ": ", "=", " - ")
_DIVIDERS = ("\n", "\n- ", ", ", " | ", ". ", " / ")


class Layout(NamedTuple):
    """One format for a tool's result: JSON, or fields with their values."""

    form: str
    """JSON, or what stands between a field and its value."""
    heading: str
    """What the field that names the subject is called, if anything."""
    divider: str

    @classmethod
    def drawn(cls, random: Random) -> "Layout":
        return cls(*map(random.choice, (_FORMS, _HEADINGS, _DIVIDERS)))

    def write(self, facts: Sequence[Fact]) -> str:
        return "\n".join(self._record(*record) for record in by_subject(facts).items()) or NOTHING

    def _record(self, subject: str, facts: Sequence[Fact]) -> str:
        name, values = entity_words(subject), dict[str, list[str]]()
        for fact in facts:
            values.setdefault(relation_words(fact.relation), []).append(entity_words(fact.object))
        fields = {relation: ", ".join(objects) for relation, objects in values.items()}
        if self.form == _JSON:
            return json.dumps({self.heading: name, **fields} if self.heading else {name: fields}, ensure_ascii=False)
        head = f"{self.heading}{self.form}{name}" if self.heading else name
        return self.divider.join([head, *(f"{field}{self.form}{value}" for field, value in fields.items())])
