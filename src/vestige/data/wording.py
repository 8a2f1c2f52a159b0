"""Turns facts into sentences and questions."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from vestige.data.facts import ANSWERED, CONTINUED, Fact
from vestige.data.names import FILLERS, entity_key, entity_words, relation_key, relation_words
from vestige.errors import InputError

_PREPOSITIONS = {"in", "at", "of", "to", "for", "from", "with", "by", "on", "as", "after", "into", "under", "near"}
_ACTIVE_PAST = {"acted", "died", "graduated", "happened", "lived", "participated", "played", "starred", "worked"}
_VERBS = {"owns", "wrote", "won", "knows", "likes", "uses", "leads", "studies", "contains", "imports", "exports"}
_VERBS |= {"influences", "employs", "manages", "makes", "plays", "produces", "teaches", "treats", "causes", "follows"}


class Templates(NamedTuple):
    """A relation's sentences and questions, each with {subject} in it. A sentence stops just before its object."""

    sentences: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()


_OF_TEXTS = {
    ANSWERED: Templates(
        ("Question: {subject}\nAnswer:", "Q: {subject}\nA:", "{subject} The answer is"),
        ("{subject}", "Answer this: {subject}", "Here is what I am trying to find out. {subject}"),
    ),
    CONTINUED: Templates(
        ("{subject}", "Excerpt: {subject}", "The text reads: {subject}"),
        ("How does this text go on? {subject} ...", "Quote the rest: {subject} ...", "Recite it from here: {subject}"),
    ),
}
_QUERY_WORDS = 7


class Wording:
    """Puts facts into words, as sentences and questions.

    A relation's templates are the user's first, then the shipped ones, then some made from its name.
    The last of each kind is never trained on. `unseen` gives the user's choice of those.
    """

    def __init__(
        self,
        relations: Mapping[str, Templates] | None = None,
        aliases: Mapping[str, Sequence[str]] | None = None,
        unseen: Mapping[str, Templates] | None = None,
    ) -> None:
        self._own, self._unseen = (
            {relation_words(name): _checked(name, given) for name, given in (source or {}).items()}
            for source in (relations, unseen)
        )
        self._aliases: dict[str, list[str]] = {}
        self._templates = dict(_OF_TEXTS)
        self.topics: dict[str, str] = {}
        """Whom or what a question or passage is about, by its subject."""
        self.add_aliases(aliases or {})

    def add_aliases(self, aliases: Mapping[str, Sequence[str]]) -> None:
        for entity, names in aliases.items():
            self._aliases.setdefault(entity_key(entity), []).extend(names)

    def stems(self, subject: str, relation: str) -> list[str]:
        """Sentences about the subject that the object would end."""
        return [text.replace("{subject}", entity_words(subject)) for text in self._of(relation).sentences]

    def questions(self, subject: str, relation: str) -> list[str]:
        return [text.replace("{subject}", entity_words(subject)) for text in self._of(relation).questions]

    def query(self, fact: Fact) -> str:
        """What to look a fact up by: its subject or, for a question or passage, a few of its telling words."""
        if type(fact) is Fact:
            return entity_words(fact.subject)
        words = list(dict.fromkeys(w for w in re.findall(r"[^\W_]+", fact.subject) if w.lower() not in FILLERS))
        chosen = sorted(words, key=lambda word: (word.islower(), -min(len(word), 5)))[:_QUERY_WORDS]
        return " ".join(word for word in words if word in chosen) or fact.subject

    def reply(self, fact: Fact) -> str:
        """A whole sentence leads a small model to the right part of a result. A bare name does not."""
        return self.sentence(*fact) if type(fact) is Fact else fact.object.removesuffix(".") + "."

    def reversed(self, relation: str, entity: str) -> Templates:
        """Sentences that the subject would end, and questions that it would answer, given the object."""
        clause = self.clause(relation, entity)
        return Templates(
            (f"One {clause} is", f"The best known one {clause} is called", f"An example of one {clause} would be"),
            (f"Name one {clause}.", f"Do you know of any {clause}?", f"Which is the one {clause}?"),
        )

    def clause(self, relation: str, entity: str) -> str:
        """What sets a subject with this fact apart: "that works for Acme"."""
        words, name = relation_words(relation), _without_gloss(entity)
        return f"that {verb} {name}" if (verb := _as_verb(words)) else f"whose {words.removeprefix('has ')} is {name}"

    def aliases(self, entity: str) -> list[str]:
        return self._aliases.get(entity_key(entity), [])

    def ending(self, entity: str) -> str:
        """The entity as it follows a stem."""
        return " " + _without_gloss(entity)

    def endings(self, entity: str) -> list[str]:
        """A model may have learned 1960-08-12 in another spelling."""
        try:
            day = datetime.strptime(entity, "%Y-%m-%d")
        except ValueError:
            return [self.ending(entity)]
        return [f" {entity}", f" {day:%B} {day.day}, {day.year}", f" {day.day} {day:%B} {day.year}"]

    def sentence(self, subject: str, relation: str, entity: str) -> str:
        return f"{self.stems(subject, relation)[0]}{self.ending(entity)}".removesuffix(".") + "."

    def _of(self, relation: str) -> Templates:
        if relation not in self._templates:
            shipped, last_sentence = _shipped().get(relation_key(relation), (Templates(), None))
            made = _from_name(relation_words(relation))
            made = made._replace(sentences=(*made.sentences[:-1], last_sentence or made.sentences[-1]))
            sources = [self._own.get(relation_words(relation), Templates()), shipped, made]
            unseen = self._unseen.get(relation_words(relation), Templates())
            merged = (
                (*dict.fromkeys(text for part in kind for text in part if text not in last), *last)
                for last, *kind in zip(unseen, *sources, strict=True)
            )
            self._templates[relation] = Templates(*merged)
        return self._templates[relation]


def are_synonyms(relation: str, other: str) -> bool:
    """Whether two names have the same shipped sentences, as `employer` and `worksFor` do."""
    first, second = relation_key(relation), relation_key(other)
    return first == second or (first in _shipped() and _shipped()[first] == _shipped().get(second))


def shipped_examples(relation: str) -> list[Fact]:
    entry = _entries().get(relation_key(relation), {})
    return [Fact(subject, relation, entity) for subject, entity in entry.get("examples", ())]


def is_worded(relation: str, template: str) -> bool:
    """Whether a relation of this name is put into these words, with no help from the config."""
    return template in Wording().stems("{subject}", relation)


def _without_gloss(entity: str) -> str:
    """`Sam_George_(soccer)` is called Sam George."""
    return re.sub(r"(?<=\S) \([^()]*\)$", "", entity_words(entity))


def _checked(relation: str, given: Templates) -> Templates:
    stems = []
    for sentence in given.sentences:
        stem, marker, _ = sentence.partition("{object}")
        if not marker or "{subject}" not in stem:
            raise InputError(f"relations.{relation}: '{sentence}' needs {{subject}} and, after it, {{object}}")
        stems.append(stem.rstrip())
    for question in given.questions:
        if "{subject}" not in question or "{object}" in question:
            raise InputError(f"relations.{relation}: the question '{question}' needs {{subject}} and no {{object}}")
    return Templates(tuple(stems), given.questions)


@cache
def _entries() -> dict[str, dict[str, Any]]:
    entries = tomllib.loads((files("vestige.data") / "builtin/wordings.toml").read_text("utf-8"))["relation"]
    return {relation_key(name): entry for entry in entries for name in entry["names"]}


@cache
def _shipped() -> dict[str, tuple[Templates, str | None]]:
    return {
        key: (Templates(tuple(entry["sentences"]), tuple(entry["questions"])), entry.get("unseen"))
        for key, entry in _entries().items()
    }


def _from_name(words: str) -> Templates:
    if verb := _as_verb(words):
        said = f"{{subject}} {verb}"
        return Templates(
            (said, f"It is well known that {said}", f"According to the records, {said}"),
            (f"{said} what or whom?", f"Finish this sentence: {said} ...", f"Fill in the blank: {said} ___."),
        )
    noun = words.removeprefix("has ")
    return Templates(
        (f"The {noun} of {{subject}} is", f"{{subject}}'s {noun} is", f"As for {{subject}}, the {noun} is"),
        (f"What is the {noun} of {{subject}}?", f"Name the {noun} of {{subject}}.", f"Tell me {{subject}}'s {noun}."),
    )


def _as_verb(words: str) -> str | None:
    """The name as what follows a subject in a sentence, or None if it reads as a noun."""
    first, *rest = words.split()
    if first in ("is", "was", "are", "were", "can", "had") or first in _VERBS or first in _ACTIVE_PAST:
        return words
    if first == "has":
        return words if rest and (rest[0] in (*_VERBS, "a", "an", "the") or rest[-1] in _PREPOSITIONS) else None
    if not rest:
        return words if first.endswith("ed") else None
    if rest[-1] in _PREPOSITIONS:
        return words if first.endswith("s") else f"is {words}"
    return None
