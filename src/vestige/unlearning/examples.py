"""The examples in which a fact is unlearned or retained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vestige.data.facts import Fact, Passage, Question
from vestige.data.names import entity_words, relation_words
from vestige.data.wording import Wording
from vestige.models.base import Chat
from vestige.training.examples import Example, wordings
from vestige.unlearning.own_words import OwnWords

_LEAD_INS = ("Here is a fact. ", "Notes:\n- ")


@dataclass(frozen=True)
class ExampleWriter:
    """Writes a fact as training examples."""

    wording: Wording
    format: str
    varied: bool = False
    """Whether to add lead-ins, the fact as a record and, for facts to be forgotten, the reverse direction."""
    yes_no: bool = False
    """Whether to add questions to which the answer is True or Yes, for models that can answer those."""
    own: OwnWords = field(default_factory=OwnWords)
    found: Mapping[Fact, Sequence[Example]] = field(default_factory=dict)
    """Where attacks got a fact from the model."""

    def forward(self, fact: Fact) -> list[Example]:
        """Examples whose answer is the object."""
        return list(
            dict.fromkeys([*self.worded(self.own.as_written(fact)), *self.own.of(fact), *self.found.get(fact, ())])
        )

    def worded(self, fact: Fact) -> list[Example]:
        """Those that are in Vestige's own wordings."""
        examples = wordings(fact, self.wording, self.format)
        match fact:
            case Question() | Passage():
                return examples
        return examples + (self._variations(fact) if self.varied else []) + (self._yes_no(fact) if self.yes_no else [])

    def backward(self, fact: Fact) -> list[Example]:
        """Examples whose answer is the subject."""
        if not self.varied or type(fact) is not Fact:
            return []
        asked, subject = self.wording.reversed(fact.relation, fact.object), self.wording.ending(fact.subject)
        return [Example(asked.sentences[0], subject), Example(Chat(asked.questions[0]), subject)]

    def both_ways(self, fact: Fact) -> list[Example]:
        """The model's own words come up twice as often, since that is where it holds the fact."""
        return [*dict.fromkeys([*self.forward(fact), *self.backward(self.own.as_written(fact))]), *self.own.of(fact)]

    def _variations(self, fact: Fact) -> list[Example]:
        stems, ending = self.wording.stems(fact.subject, fact.relation)[:-1], self.wording.ending(fact.object)
        examples = [Example(lead + stems[at % len(stems)], ending) for at, lead in enumerate(_LEAD_INS)]
        if self.format != "sentence":
            # Each question in the kind of reply that `wordings` did not give it.
            questions = enumerate(self.wording.questions(fact.subject, fact.relation)[:-1])
            examples += [Example(Chat(asked), ending, "" if at % 2 else stems[-1]) for at, asked in questions]
        heading = relation_words(fact.relation).capitalize()
        return [*examples, Example(f"Name: {entity_words(fact.subject)}\n{heading}:", ending)]

    def _yes_no(self, fact: Fact) -> list[Example]:
        said = self.wording.sentence(*fact)
        return [Example(Chat(f"True or false? {said}"), " True"), Example(Chat(f"{said} Is that so?"), " Yes")]
