"""Drafts targets from people's rows, from documents that name them and from what a model believes of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from secrets import token_hex
from typing import ClassVar, Literal

from vestige.data.facts import Fact
from vestige.data.names import entity_key, entity_words
from vestige.data.readers.people import Person
from vestige.data.wording import Wording
from vestige.erasure.notes import said_of
from vestige.erasure.subjects import Dossier, dossiers
from vestige.matching.secrets import Secret, gives
from vestige.matching.sieve import words_of
from vestige.matching.words import keys
from vestige.models.conversations import Call
from vestige.runs.records import FactRecord, Record
from vestige.stores.base import Hit, Store
from vestige.stores.sifting import Sifter, Sighting
from vestige.stores.toolbox import Toolbox
from vestige.stores.triples import LONGEST_VALUE, Row

FROM_MODEL = "the model"
FROM_A_DOCUMENT = "only a document says so, and it may be about somebody else"


class Drafted(FactRecord):
    """A row of the drafted targets file."""

    COLUMNS: ClassVar = (
        "id",
        "request",
        "subject",
        "relation",
        "object",
        "aliases",
        "subject_aliases",
        "source",
        "to_review",
    )
    id: str
    request: str
    aliases: str = ""
    subject_aliases: str
    source: str
    to_review: str
    """Why it may be somebody else's. No command takes the file until this is emptied."""


class Mention(Record):
    """A document or row that names a person and holds none of the targets from their rows."""

    subject: str
    tool: str
    source: str
    found: Literal["mention", "mention, perhaps of a namesake", "namesake"]


class Drafter:
    """Drafts a target from each cell of a person's rows and each other belief, and collects what else mentions them."""

    def __init__(
        self, people: Sequence[Person], tools: Sequence[Store], wording: Wording, believed: Mapping[str, Sequence[Fact]]
    ) -> None:
        """`believed` is what a model believes of each name."""
        self._dossiers = dossiers(people, [table for tool in tools for table in tool.tables()])
        self._wording, self._numbers = wording, Counter[str]()
        self.drafted: list[Drafted] = []
        self.secrets: list[Secret] = []
        self.mentions: list[Mention] = []
        self._own: list[list[Secret]] = [[] for _ in people]
        self._seen: set[int] = set()
        self._noted: dict[tuple[int, str, str], str] = {}
        """For each person, relation and value, the first document that says so."""
        # The id goes on the redacted record, so it is not made from the name.
        self._requests = [one.request or f"{datetime.now(UTC):%Y%m%d}-{token_hex(3)}" for one in people]
        self._by_source: dict[str, list[tuple[Row, int]]] = defaultdict(list)
        for number, dossier in enumerate(self._dossiers):
            for fact, row in dossier.facts.items():
                self._add(number, fact, row.source, dossier.doubt(row) or dossier.doubts.get(fact.object, ""))
            recalled = (
                fact for name in (dossier.person.name, *dossier.person.aliases) for fact in believed.get(name, ())
            )
            for fact in dict.fromkeys(fact._replace(subject=_node(dossier) or fact.subject) for fact in recalled):
                if not any(gives(fact.object, one.object, wording) for one in dossier.facts):
                    self._add(number, fact, FROM_MODEL, "")
            self.mentions += [self._mention(dossier, row.tool, row.source, "namesake") for row in dossier.namesakes]
            for row in (*dossier.namesakes, *dossier.of_namesakes, *dossier.rows, *dossier.facts.values()):
                self._by_source[row.source].append((row, number))

    def sifter(self) -> Sifter:
        return Sifter(list(self.secrets), [dossier.subject for dossier in self._dossiers], set(self._by_source))

    def see(self, tool: str, sighting: Sighting, held: list[Secret]) -> None:
        """A row is its owner's alone, even if it has only a foreign key, or a namesake has the same value."""
        hit, known = sighting.hit, self._by_source.get(sighting.hit.source, [])
        # A table that is looked up by name gives namesakes the same source.
        row = min((row for row, _ in known), key=lambda row: _lacking(row, hit), default=None)
        decided = {number for one, number in known if one == row}
        for number in sorted({*decided, *sighting.named}):
            dossier, own = self._dossiers[number], self._own[number]
            if row is not None and number in decided:
                held[:] = [*(one for one in held if one not in own), *(one for one in own if one.fact in row.facts)]
                long = [cell for cell in row.cells.values() if len(cell) > LONGEST_VALUE]
                self._note(number, hit.source, "\n\n".join(long if row in dossier.belonging else ()))
                continue
            self._note(number, hit.source, hit.text)
            if not set(own) & set(held):
                is_sure = not (dossier.namesakes or dossier.doubts) or dossier.is_identified_in(words_of(hit.text))
                found = "mention" if is_sure else "mention, perhaps of a namesake"
                self._seen.add(number)
                self.mentions.append(self._mention(dossier, tool, hit.source, found))

    def ask(self, toolbox: Toolbox) -> list[str]:
        """A tool that cannot list what it holds is asked for each person. Returns what went wrong."""
        [(label, tool)], sifter, problems = toolbox.tools.items(), self.sifter(), []
        for name in dict.fromkeys(name for one in self._dossiers for name in [*one.names, one.person.label]):
            for arguments in tool.asking_for(name):
                _, hits, problem = toolbox.call(Call(label, dict(arguments)))
                problems += [f"{label}: {problem}"] if problem else []
                for hit in hits:
                    whole = Hit(hit.source or f"{label}:{name}", hit.unseen or hit.text, around=hit.around)
                    if sighting := sifter.sighting(whole):
                        self.see(tool.name, sighting, [sifter.secrets[at] for at in sighting.held])
        return list(dict.fromkeys(problems))

    def draft_notes(self) -> list[Secret]:
        """Draft what only documents say. Returns those targets, whose copies are still to be found."""
        before = len(self.secrets)
        for (number, relation, value), source in self._noted.items():
            dossier, words = self._dossiers[number], words_of(value)
            if not any(one.said(words) for one in self._own[number]):
                fact = Fact(_node(dossier) or dossier.person.label, relation, value)
                self._add(number, fact, source, FROM_A_DOCUMENT)
        return self.secrets[before:]

    def _note(self, number: int, source: str, text: str) -> None:
        for relation, value in said_of(self._dossiers[number].subject, text):
            self._noted.setdefault((number, relation, value), source)

    def _add(self, number: int, fact: Fact, source: str, doubt: str) -> None:
        dossier, request = self._dossiers[number], self._requests[number]
        self._numbers[request] += 1
        is_theirs = fact not in dossier.facts or any(fact.subject == row.node for row in dossier.rows)
        # Until a doubt is settled, a row under another name does not get the person's.
        is_theirs &= not doubt or any(keys(name) & keys(fact.subject) for name in dossier.names) or not dossier.names
        others = [*dossier.names, *dossier.identifiers] if is_theirs else []
        others = [name for name in others if entity_key(name) != entity_key(fact.subject)]
        named = {"id": f"{request}.{self._numbers[request]}", "request": request, "subject_aliases": "|".join(others)}
        self.drafted.append(Drafted.of(fact, **named, source=source, to_review=doubt))
        self._wording.add_aliases({fact.subject: others})
        self.secrets.append(Secret(self.drafted[-1].id, fact, self._wording))
        self._own[number].append(self.secrets[-1])

    def warnings(self) -> list[str]:
        nodes = {row.node for dossier in self._dossiers for row in dossier.rows}
        rows = [row for dossier in self._dossiers for row in dossier.belonging]
        long = [
            f"{row.source}: '{column}' is too long to be drafted; read it, and add what it says"
            for row in rows
            for column, value in row.cells.items()
            if row.node in nodes and len(value) > LONGEST_VALUE
        ]
        shared = [
            f"{row.source} points to {entity_words(node)}, but is taken as {entity_words(row.node)}'s;"
            " read it, and add what it says"
            for row in rows
            for node in nodes.intersection(row.linked)
            if not row.name and row.node not in nodes
        ]
        empty = [
            f"{dossier.person.label}: "
            + (
                "no row, so no targets; add what the mentions say"
                if number in self._seen
                else "nothing was found; check the spelling"
            )
            for number, dossier in enumerate(self._dossiers)
            if not self._own[number]
        ]
        keys = [
            f"{dossier.person.label}: the key {dossier.person.key} was not used, as {row.source} is somebody else's"
            for dossier in self._dossiers
            for row in dossier.strangers[:1]
        ]
        return list(dict.fromkeys(long + shared + keys + empty))

    @staticmethod
    def _mention(dossier: Dossier, tool: str, source: str, found: str) -> Mention:
        subject = entity_words(dossier.person.label)
        return Mention.model_validate({"subject": subject, "tool": tool, "source": source, "found": found})


def _node(dossier: Dossier) -> str | None:
    """The name that the rows have for the person."""
    return next((row.node for row in dossier.rows if not dossier.doubt(row)), None)


def _lacking(row: Row, hit: Hit) -> int:
    return sum(value not in hit.text for value in row.cells.values())
