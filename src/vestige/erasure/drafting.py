"""Drafts targets from people's rows and from what a model believes of them, for `vestige.scan`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from secrets import token_hex
from typing import ClassVar, Literal

from vestige.data.facts import Fact
from vestige.data.names import entity_key, entity_words
from vestige.data.readers.people import Person
from vestige.data.wording import Wording
from vestige.erasure.subjects import Dossier, dossiers
from vestige.matching.secrets import Secret, Secrets, gives
from vestige.matching.words import Words, keys
from vestige.models.conversations import Call
from vestige.runs.records import FactRecord, Record
from vestige.stores.base import Hit, Store
from vestige.stores.toolbox import Toolbox
from vestige.stores.triples import LONGEST_VALUE, Row, RowsBySource, rows_of

FROM_MODEL = "the model"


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
    """A document or row that names a person and holds none of their targets."""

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
        rows = rows_of(table for tool in tools for table in tool.tables())
        self._dossiers, self._rows, self._by_source = dossiers(people, rows), rows, RowsBySource(rows)
        self.drafted: list[Drafted] = []
        self.secrets: list[Secret] = []
        self.mentions: list[Mention] = []
        self._own: list[list[Secret]] = []
        self._seen: set[int] = set()
        numbers: Counter[str] = Counter()
        for dossier in self._dossiers:
            # The id goes on the redacted record, so it is not made from the name.
            request, start = dossier.person.request or f"{datetime.now(UTC):%Y%m%d}-{token_hex(3)}", len(self.secrets)
            nodes = {row.node for row in dossier.rows}
            # The model's facts go under the name that the rows have for the person.
            node = next((row.node for row in dossier.rows if not dossier.doubt(row)), None)
            recalled = (
                fact._replace(subject=node or fact.subject)
                for name in (dossier.person.name, *dossier.person.aliases)
                for fact in believed.get(name, ())
                if not any(gives(fact.object, one.object, wording) for one in dossier.facts)
            )
            for fact, row in [*dossier.facts.items(), *dict.fromkeys(recalled).items()]:
                numbers[request] += 1
                others = [*dossier.names, *dossier.identifiers] if fact.subject in nodes or row is None else []
                others = [name for name in others if entity_key(name) != entity_key(fact.subject)]
                doubt = (dossier.doubt(row) or dossier.doubts.get(fact.object, "")) if row else ""
                named = {"id": f"{request}.{numbers[request]}", "request": request, "subject_aliases": "|".join(others)}
                self.drafted.append(
                    Drafted.of(fact, **named, source=row.source if row else FROM_MODEL, to_review=doubt)
                )
                wording.add_aliases({fact.subject: others})
                self.secrets.append(Secret(self.drafted[-1].id, fact, wording))
            self._own.append(self.secrets[start:])
            self.mentions += [self._mention(dossier, row.tool, row.source, "namesake") for row in dossier.namesakes]

    def see(self, tool: str, hit: Hit, held: list[Secret]) -> None:
        """A row is its owner's alone, even if it has only a foreign key, or a namesake has the same value."""
        text, row = f"{hit.text}\n{hit.unseen}", self._by_source.of(hit)
        present = keys(text)
        for number, (dossier, own) in enumerate(zip(self._dossiers, self._own, strict=True)):
            if row is not None and _is_decided(row, dossier):
                held[:] = [*(one for one in held if one not in own), *(one for one in own if one.fact in row.facts)]
            elif not set(own) & set(held) and present & dossier.words:
                words = Words(text)
                is_sure = dossier.is_identified_in(words)
                if is_sure or dossier.is_named_in(words):
                    is_sure = is_sure or not (dossier.namesakes or dossier.doubts)
                    self._seen.add(number)
                    self.mentions.append(
                        self._mention(
                            dossier, tool, hit.source, "mention" if is_sure else "mention, perhaps of a namesake"
                        )
                    )

    def ask(self, toolbox: Toolbox) -> list[str]:
        """A tool that cannot list what it holds is asked for each person. Returns what went wrong."""
        [(label, tool)], index, problems = toolbox.tools.items(), Secrets(self.secrets), []
        for name in dict.fromkeys(name for one in self._dossiers for name in [*one.names, one.person.label]):
            for arguments in tool.asking_for(name):
                _, hits, problem = toolbox.call(Call(label, dict(arguments)))
                problems += [f"{label}: {problem}"] if problem else []
                for hit in hits:
                    self.see(tool.name, hit._replace(source=hit.source or f"{label}:{name}"), index.held_by(hit.text))
        return list(dict.fromkeys(problems))

    def warnings(self) -> list[str]:
        nodes = {row.node for dossier in self._dossiers for row in dossier.rows}
        long = [
            f"{row.source}: '{column}' is too long to be drafted; read it, and add what it says"
            for row in self._rows
            for column, value in row.cells.items()
            if row.node in nodes and len(value) > LONGEST_VALUE
        ]
        shared = [
            f"{row.source} points to {entity_words(node)}, but is taken as {entity_words(row.node)}'s;"
            " read it, and add what it says"
            for row in self._rows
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
        return long + shared + empty

    @staticmethod
    def _mention(dossier: Dossier, tool: str, source: str, found: str) -> Mention:
        subject = entity_words(dossier.person.label)
        return Mention.model_validate({"subject": subject, "tool": tool, "source": source, "found": found})


def _is_decided(row: Row, dossier: Dossier) -> bool:
    return row in dossier.namesakes or row in dossier.rows or any(fact in dossier.facts for fact in row.facts)
