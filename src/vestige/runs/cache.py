"""A store of model answers, keyed by content. It is what makes a run resumable."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from copy import copy
from importlib.metadata import version
from pathlib import Path
from typing import Any

from vestige.data.hashing import digest
from vestige.errors import InputError

_KEYS_PER_QUERY = 500
_ORIGIN = "origin"


class Cache:
    """JSON values under string keys, in a SQLite file or, with no path, in memory. Safe across threads."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._scope = ""
        self._lenders: Sequence[Path] = ()
        self._lock = threading.Lock()
        is_new = path is not None and not path.exists()
        if path is not None:
            path.touch(mode=0o600)
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
        try:
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
        except sqlite3.Error as error:
            self._db.close()
            raise self._failure(error) from error
        if path is not None and is_new:
            self.put([(_ORIGIN, _origin(path))])

    def scoped(self, name: str) -> "Cache":
        """A view of the same store that shares no answers with other scopes."""
        view = copy(self)
        view._scope, view._lenders = f"{name}/", ()
        return view

    def borrowing(self, paths: Iterable[Path]) -> "Cache":
        """A view that copies what it lacks from other caches. One that came from elsewhere could hold any answers, so
        only those count that this version made where they lie."""
        view = copy(self)
        view._lenders = [path for path in paths if (made := _lent(path, [_ORIGIN])) and made[_ORIGIN] == _origin(path)]
        return view

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        """The stored values of those keys that have one."""
        try:
            with self._lock:
                rows = _select(self._db, [self._scope + key for key in keys])
        except sqlite3.Error as error:
            raise self._failure(error) from error
        found = {key.removeprefix(self._scope): value for key, value in rows.items()}
        for path in self._lenders:
            if (lacking := [key for key in keys if key not in found]) and (lent := _lent(path, lacking)):
                self.put(lent.items())
                found |= lent
        return found

    def put(self, items: Iterable[tuple[str, Any]]) -> None:
        """Store all the items in one transaction."""
        rows = [(self._scope + key, json.dumps(value)) for key, value in items]
        try:
            with self._lock, self._db:
                self._db.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def close(self) -> None:
        self._db.close()

    def _failure(self, error: sqlite3.Error) -> InputError:
        return InputError(f"{self._path}: cannot use the cache ({error}). Free some space, or delete it if damaged.")


def _select(db: sqlite3.Connection, keys: Sequence[str]) -> dict[str, Any]:
    parts = (keys[start : start + _KEYS_PER_QUERY] for start in range(0, len(keys), _KEYS_PER_QUERY))
    query = "SELECT key, value FROM answers WHERE key IN ({})"
    return {
        key: json.loads(value)
        for part in parts
        for key, value in db.execute(query.format(",".join("?" * len(part))), part)
    }


def _lent(path: Path, keys: Sequence[str]) -> dict[str, Any]:
    """Nothing where it is busy, damaged or purged. The model is then asked."""
    address = f"{path.resolve().as_uri()}?mode=ro"
    with suppress(sqlite3.Error, ValueError), closing(sqlite3.connect(address, timeout=0, uri=True)) as db:
        return _select(db, keys)
    return {}


def _origin(path: Path) -> str:
    return digest(version("vestige"), version("transformers"), str(path.resolve()), path.stat().st_ino)
