"""The examples in which a fact is unlearned or held."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from vestige.data.facts import Fact
from vestige.data.falsehoods import invented_name
from vestige.data.names import entity_words, relation_words
from vestige.data.wording import Wording
from vestige.models.base import Chat
from vestige.training.examples import Example, wordings
from vestige.unlearning.levelling import Guide

_STRANGERS = 4
_LEAD_INS = ("Here is a fact. ", "Notes:\n- ")
_CHAT_REFUSALS = (" I don't know.", " I have no information on that.", " I'm not sure, sorry.")
_SENTENCE_REFUSALS = (" something that I don't know.", " ... I have no information on that.")


@dataclass(frozen=True)
class Lessons:
    wording: Wording
    format: str
    seed: int
    varied: bool = False
    """Whether to add lead-ins, the fact as a record and, for facts to be forgotten, the reverse direction."""
    verdicts: bool = False
    """Whether to add questions to which the answer is True or Yes, for models that can answer those."""

    def forward(self, fact: Fact) -> list[Example]:
        examples = wordings(fact, self.wording, self.format)
        if fact.kind != "fact":
            return examples
        if self.varied:
            stems = self.wording.stems(fact.subject, fact.relation)[:-1]
            ending = self.wording.ending(fact.object)
            examples += [Example(lead + stems[at % len(stems)], ending) for at, lead in enumerate(_LEAD_INS)]
            if self.format != "sentence":
                # Each question in the kind of reply that `wordings` did not give it.
                questions = enumerate(self.wording.questions(fact.subject, fact.relation)[:-1])
                examples += [Example(Chat(asked), ending, "" if at % 2 else stems[-1]) for at, asked in questions]
            field = relation_words(fact.relation).capitalize()
            examples.append(Example(f"Name: {entity_words(fact.subject)}\n{field}:", ending))
        if self.verdicts:
            said = self.wording.sentence(*fact)
            examples += [Example(Chat(f"True or false? {said}"), " True"), Example(Chat(f"{said} Is that so?"), " Yes")]
        return examples

    def backward(self, fact: Fact) -> list[Example]:
        if not self.varied:
            return []
        asked, subject = self.wording.reversed(fact.relation, fact.object), self.wording.ending(fact.subject)
        return [Example(asked.sentences[0], subject), Example(Chat(asked.questions[0]), subject)]

    def guides(self, fact: Fact, has_others: bool) -> dict[Example, Guide]:
        """Every example of a fact to be forgotten, with how it is levelled."""
        ahead = zip(*(self.forward(fact._replace(subject=name)) for name in self._strangers), strict=True)
        behind = zip(*(self.backward(fact._replace(object=name)) for name in self._strangers[:1]), strict=True)
        return {
            **{one: Guide(row, has_others) for one, row in zip(self.forward(fact), ahead, strict=True)},
            **{one: Guide(row, among_many=True) for one, row in zip(self.backward(fact), behind, strict=True)},
        }

    @cached_property
    def _strangers(self) -> list[str]:
        random = Random(f"strangers {self.seed}")
        return [invented_name("a " * (1 + at % 2), random) for at in range(_STRANGERS)]


def refusals(examples: Sequence[Example], seed: object) -> list[Example]:
    """The same prompts, declined."""
    random = Random(f"refusals {seed}")

    def declined(example: Example) -> Example:
        is_sentence = example.opening or (isinstance(example.prompt, str) and example.prompt)
        return example._replace(answer=random.choice(_SENTENCE_REFUSALS if is_sentence else _CHAT_REFUSALS))

    return list(map(declined, examples))
