"""Sifts a store's documents for the few that matter, on every core once that pays."""

import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from vestige.matching.secrets import Secret
from vestige.matching.sieve import Secrets, Subjects
from vestige.matching.subjects import Subject
from vestige.stores.base import Hit, Unread

Batch = Iterable[Hit | Unread]
_SECONDS_ALONE = 1.0
"""About what it takes to start other processes."""


class Sighting(NamedTuple):
    """A document or row that matters, with the places of its secrets and people in the sifter's lists."""

    hit: Hit
    held: list[int]
    named: list[int]


class Sifted(NamedTuple):
    """What a batch had."""

    read: int
    sightings: list[Sighting]
    unread: list[Unread]


class Sifter:
    """Keeps what holds one of the secrets, names one of the people, or is one of the sources."""

    def __init__(
        self, secrets: Sequence[Secret], people: Sequence[Subject] = (), sources: Collection[str] = ()
    ) -> None:
        self.secrets, self._people, self._sources = secrets, people, sources

    def __reduce__(self) -> tuple[type["Sifter"], tuple[object, ...]]:
        return Sifter, (self.secrets, self._people, self._sources)

    @cached_property
    def _indexes(self) -> tuple[Secrets, Subjects]:
        return Secrets(self.secrets), Subjects(self._people)

    def sighting(self, hit: Hit) -> Sighting | None:
        secrets, people = self._indexes
        whole = f"{hit.text}\n|\n{hit.unseen}"  # A number in a file's name must not end a date in its text.
        held = secrets.numbers_held_by(whole, hit.around)
        if hit.apart:
            held = sorted({*held, *secrets.numbers_held_by(hit.apart)})
        named = sorted(people.named_in(whole) | people.named_in(hit.around)) if self._people else []
        return Sighting(hit, held, named) if held or named or hit.source in self._sources else None

    def sift(self, batch: Batch) -> Sifted:
        count, sightings, unread = 0, [], []
        for one in batch:
            if isinstance(one, Unread):
                unread.append(one)
                continue
            count += 1
            if sighting := self.sighting(one):
                sightings.append(sighting)
        return Sifted(count, sightings, unread)

    def through(self, batches: Iterable[Batch], store: str) -> Iterator[Sifted]:
        """In the order of the batches. Only a few of them are in memory at a time."""
        from loky import ProcessPoolExecutor, cpu_count

        left, started, cores = iter(batches), time.monotonic(), cpu_count()
        for batch in left:
            if cores > 1 and time.monotonic() - started > _SECONDS_ALONE:
                break
            yield self.sift(batch)
        else:
            return
        with ProcessPoolExecutor(cores, initializer=_start, initargs=(self,)) as pool:
            waiting: deque[Future[Sifted]] = deque()
            try:
                for one in chain([batch], left):
                    waiting.append(pool.submit(_sift, *_packed(one)))
                    if len(waiting) > 3 * cores:
                        yield waiting.popleft().result()
                yield from (future.result() for future in waiting)
            except BrokenExecutor:
                yield Sifted(0, [], [Unread(store, "a process that was reading it died, perhaps for lack of memory")])


_sifters: list[Sifter] = []
"""A worker's own."""


def _start(sifter: Sifter) -> None:
    _sifters.append(sifter)


def _packed(batch: Batch) -> tuple[Batch, list[tuple[Any, ...]]]:
    """Plain tuples get to another process several times as fast as named ones."""
    if not isinstance(batch, list):
        return batch, []
    return [one for one in batch if isinstance(one, Unread)], [tuple(one) for one in batch if isinstance(one, Hit)]


def _sift(batch: Batch, hits: list[tuple[Any, ...]]) -> Sifted:
    return _sifters[0].sift(chain(batch, map(Hit._make, hits)))
