"""The `search` and `retrieve` tools."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from vestige.data.facts import Fact
from vestige.data.names import entity_key
from vestige.errors import InputError
from vestige.stores.base import Arguments, Hit, Tool, Unread, one_text
from vestige.stores.documents import Corpus, Document
from vestige.stores.entries import DocumentsEntry
from vestige.stores.index import Index


class Search(Tool):
    def __init__(self, entry: DocumentsEntry, real: Corpus, shown: Corpus, facts: Sequence[Fact] = ()) -> None:
        """`shown` is `real` with its distractors, and `facts` what a simulated corpus was made from."""
        self.entry, self._settings, self._real, self._shown = entry.name, entry, real, shown
        self._facts: dict[str, list[Fact]] = {}
        for fact in facts:
            self._facts.setdefault(entity_key(fact.subject), []).append(fact)
        self.signature = one_text(entry.name, entry.description or "finds documents", "query")
        self._index: Index | None = None

    def prepare(self) -> list[Unread]:
        if self._index is None:
            self._index = Index(self._shown)
            self.index_path = self._index.path
        unread = self._index.refresh()
        if not len(self._index):
            cause = f" ({unread[0].source}: {unread[0].cause})" if unread else ""
            raise InputError(f"there are no documents in {self._settings.path}{cause}")
        return unread

    def call(self, arguments: Arguments) -> list[Hit]:
        assert self._index is not None
        return self._index.search(str(arguments["query"]), self._settings.results)

    def close(self) -> None:
        if self._index is not None:
            self._index.close()

    def contents(self) -> Iterator[Hit | Unread]:
        is_empty = True
        for one in chain.from_iterable(map(self._real.read, self._real.parts())):
            is_empty &= not isinstance(one, Document)
            yield one.whole() if isinstance(one, Document) else one
        if is_empty:
            yield Unread(self._real.identity, "there are no documents")

    def facts(self, subject: str | None = None) -> Iterator[Fact]:
        return chain(*self._facts.values()) if subject is None else iter(self._facts.get(entity_key(subject), ()))


class Retrieve(Search):
    def prepare(self) -> list[Unread]:
        from vestige.models.local.embedding import load_embedder

        self._embed = load_embedder(self._settings.model)
        unread = super().prepare()
        assert self._index is not None
        self._numbers, self._vectors = self._index.vectors(self._settings.model, self._embed)
        return unread

    def call(self, arguments: Arguments) -> list[Hit]:
        assert self._index is not None
        closeness = self._vectors @ self._embed([str(arguments["query"])])[0]
        nearest = np.argsort(-closeness, kind="stable")[: self._settings.results]
        return [self._index.passage(self._numbers[at]) for at in nearest]
