"""The `search` and `retrieve` tools."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import PositiveInt, model_validator

from vestige.data.facts import Fact
from vestige.data.names import entity_key
from vestige.data.readers import read_facts
from vestige.errors import InputError
from vestige.stores.base import STORES, Arguments, Hit, Store, StoreContext, Unread
from vestige.stores.documents import Corpus, Files, Unopened
from vestige.stores.index import EMBEDDER, Index
from vestige.stores.simulated import Distracting, Pages, SimulatedEntry, with_distractors


class DocumentsEntry(SimulatedEntry):
    """The settings of `search` and `retrieve`."""

    path: Path | None = None
    results: PositiveInt = 3
    model: str = EMBEDDER

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        return self._one_of("path", "graph")


class Search(Store):
    """Documents that are found by their words, with BM25."""

    Entry = DocumentsEntry
    is_never_empty = True
    settings: DocumentsEntry

    def __init__(self, settings: DocumentsEntry, context: StoreContext) -> None:
        super().__init__(settings, context)
        self._real, self._shown, facts = _corpora(settings, context)
        self._facts: dict[str, list[Fact]] = {}
        for fact in facts:
            self._facts.setdefault(entity_key(fact.subject), []).append(fact)
        self._index: Index | None = None

    def prepare(self) -> list[Unread]:
        if self._index is None:
            self._index = Index(self._shown)
            self.index_path = self._index.path
        unread = self._index.refresh()
        if not len(self._index):
            cause = f" ({unread[0].source}: {unread[0].cause})" if unread else ""
            raise InputError(f"there are no documents in {self.settings.path}{cause}")
        return unread

    def call(self, arguments: Arguments) -> list[Hit]:
        assert self._index is not None
        return self._index.search(str(arguments["query"]), self.settings.results)

    def close(self) -> None:
        if self._index is not None:
            self._index.close()

    def contents(self) -> Iterator[Hit | Unread]:
        return iter(Unopened(self._real, list(self._real.parts())))

    def batches(self) -> Iterator[Iterable[Hit | Unread]] | None:
        return self._real.batches() if isinstance(self._real, Files) else super().batches()

    def facts(self, subject: str | None = None) -> Iterator[Fact]:
        return chain(*self._facts.values()) if subject is None else iter(self._facts.get(entity_key(subject), ()))


class Retrieve(Search):
    """Documents that are found by their meaning, with embeddings."""

    def prepare(self) -> list[Unread]:
        from vestige.models.local.embedding import load_embedder

        self._embed = load_embedder(self.settings.model)
        unread = super().prepare()
        assert self._index is not None
        self._numbers, self._vectors = self._index.vectors(self.settings.model, self._embed)
        return unread

    def call(self, arguments: Arguments) -> list[Hit]:
        assert self._index is not None
        closeness = self._vectors @ self._embed([str(arguments["query"])])[0]
        nearest = np.argsort(-closeness, kind="stable")[: self.settings.results]
        return [self._index.passage(self._numbers[at]) for at in nearest]


def _corpora(settings: DocumentsEntry, context: StoreContext) -> tuple[Corpus, Corpus, Sequence[Fact]]:
    """The corpus, the same with its distractors, and the facts that a simulated one is made from."""
    if settings.path is not None:
        files = Files(context.path(settings.path))
        return files, Distracting(files, settings.distractors) if settings.distractors else files, ()
    assert settings.graph is not None
    path = context.path(settings.graph)
    facts = read_facts(path).facts
    more = with_distractors(facts, settings.distractors)
    shown = Pages(path, more, context.wording, f"with {settings.distractors} distractors")
    return Pages(path, facts, context.wording, ""), shown, more


STORES.register("search", Search)
STORES.register("retrieve", Retrieve)
