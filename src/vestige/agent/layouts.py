"""Made-up ways to lay facts out as a result. An agent that is only shown one kind of result is lost with any other."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from vestige.data.facts import Fact
from vestige.data.names import entity_words, relation_words
from vestige.data.wording import Wording
from vestige.stores.simulated import by_subject
from vestige.stores.toolbox import NOTHING

_HEADINGS = ("title", "entry", "id", "item", "subject", "label", "")
_SENTENCES, _JSON = "sentences", "json"
_FORMS = (_SENTENCES, _SENTENCES, _SENTENCES, _JSON, ": ", ": ", ": ", "=", " - ")
_DIVIDERS = ("\n", "\n- ", ", ", " | ", ". ", " / ")


@dataclass(frozen=True)
class Layout:
    """One format for a tool's result: sentences, JSON, or fields with their values."""

    form: str
    """Sentences, JSON, or what stands between a field and its value."""
    heading: str
    """What the field that names the subject is called, if anything."""
    divider: str
    is_keyed: bool
    """Whether a subject is only found by its name. If not, a description finds it too, and others come with it."""

    @classmethod
    def drawn(cls, random: Random) -> "Layout":
        form = random.choice(_FORMS)
        is_keyed = form != _SENTENCES and random.random() < 0.75
        return cls(form, random.choice(_HEADINGS), random.choice(_DIVIDERS), is_keyed)

    def write(self, facts: Sequence[Fact], wording: Wording) -> str:
        return "\n".join(self._record(*record, wording) for record in by_subject(facts).items()) or NOTHING

    def _record(self, subject: str, facts: Sequence[Fact], wording: Wording) -> str:
        if self.form == _SENTENCES:
            return " ".join(wording.sentence(*fact) for fact in facts)
        name, values = entity_words(subject), dict[str, list[str]]()
        for fact in facts:
            values.setdefault(relation_words(fact.relation), []).append(entity_words(fact.object))
        fields = {relation: ", ".join(objects) for relation, objects in values.items()}
        if self.form == _JSON:
            return json.dumps({self.heading: name, **fields} if self.heading else {name: fields}, ensure_ascii=False)
        head = f"{self.heading}{self.form}{name}" if self.heading else name
        return self.divider.join([head, *(f"{field}{self.form}{value}" for field, value in fields.items())])
