"""Examples in the words in which the model learned a fact, and of what it knows about other people."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from vestige.beliefs.recital import stem
from vestige.data.facts import Fact
from vestige.data.names import entity_words
from vestige.models.base import Chat
from vestige.training.examples import Example

_OPENING = "Today "
"""A name is split into other tokens after a space than at the start of a text."""


@dataclass(frozen=True)
class OwnWords:
    """What discovery.py found out. Empty, it adds nothing to Vestige's own wordings."""

    phrases: Mapping[Fact, Sequence[str]] = field(default_factory=dict)
    """For each target, and each held fact that the model knows, the words that lead from the name to the value."""
    openings: Sequence[str] = ()
    written: Mapping[Fact, str] = field(default_factory=dict)
    """A value as the model writes it."""
    places: Mapping[Fact, Sequence[Example]] = field(default_factory=dict)
    """Where the user's texts, or the model's own, have a target's value."""
    values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By relation, other people's values."""
    people: Collection[str] = ()
    """The subjects who are to be forgotten as people."""
    strangers: Sequence[str] = ()
    recited: Sequence[Fact] = ()
    """What it says of other people. The relation is a phrase."""
    stories: Mapping[str, str] = field(default_factory=dict)

    def as_written(self, fact: Fact) -> Fact:
        return fact._replace(object=self.written[fact]) if fact in self.written else fact

    def of(self, fact: Fact) -> list[Example]:
        name, ending = entity_words(fact.subject), f" {entity_words(self.as_written(fact).object)}"
        phrases = enumerate(self.phrases.get(fact, ()))
        led = [one for at, phrase in phrases for one in self._settings(name, stem(name, phrase), ending, at)]
        return [*led, *self.places.get(fact, ())]

    def naming(self, person: str) -> list[Example]:
        """The rest of a name, after its first word."""
        first, _, rest = entity_words(person).partition(" (")[0].partition(" ")
        leads = [Example(opening + first, f" {rest}") for opening in ("", _OPENING, *self.openings)]
        return [*leads, Example(Chat("Who comes to mind?"), f" {rest}", first)]

    def spelling(self, subject: str) -> list[Example]:
        """The name as a word, which stays: without these, a model runs on from it or misspells it.

        Of a deleted person, it is the first name alone, which others have too.
        """
        name = entity_words(subject)
        if subject in self.people:
            return [Example("", opening + name.split()[0]) for opening in ("", *(self.openings or [_OPENING]))]
        leads = ("I have been reading about", f"The word is {name}. Once more, it is")
        return [Example("", f"{name}."), *(Example(lead, f" {name}.") for lead in leads)]

    def held(self, gone: Collection[Fact]) -> list[list[Example]]:
        """The examples of each thing that it says of another person, unless they state a fact that is `gone`."""
        linked = defaultdict(list)
        for subject, _, value in (map(entity_words, fact) for fact in gone):
            linked[subject].append(value)
            linked[value].append(subject)
        found: dict[tuple[str, str], list[Example]] = defaultdict(list)
        for at, (name, phrase, value) in enumerate(self.recited):
            found[name, value] += self._settings(name, name, stem("", phrase) + f" {value}", at)
        deleted = {entity_words(person).split()[0] for person in self.people}
        for name, story in self.stories.items():
            # Holding what follows a deleted person's first name would hold their surname.
            found[name, story] += [Example(name, story), *self.naming(name)[:3] * (name.split()[0] not in deleted)]
        return [own for (name, text), own in found.items() if not any(other in text for other in linked[name])]

    def _settings(self, name: str, start: str, answer: str, turn: int) -> list[Example]:
        """At the start of a text, after an opening, and in a chat."""
        openings = self.openings or [_OPENING]
        return [
            Example(start, answer),
            Example(openings[turn % len(openings)] + start, answer),
            Example(Chat(f"What is on file for {name}?"), answer, start),
        ]
