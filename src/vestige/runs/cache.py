"""A store of model answers, keyed by content. It is what makes a run resumable."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from vestige.errors import InputError

_KEYS_PER_QUERY = 500


class Cache:
    """JSON values under string keys, in a SQLite file or, with no path, in memory. Safe across threads."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._scope = ""
        self._lock = threading.Lock()
        if path is not None:
            path.touch(mode=0o600)
        self._db = sqlite3.connect(path or ":memory:", check_same_thread=False)
        try:
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
        except sqlite3.Error as error:
            self._db.close()
            raise self._failure(error) from error

    def scoped(self, name: str) -> "Cache":
        """A view of the same store that shares no answers with other scopes."""
        view = copy(self)
        view._scope = f"{name}/"
        return view

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        """The stored values of those keys that have one."""
        found: dict[str, Any] = {}
        try:
            with self._lock:
                for start in range(0, len(keys), _KEYS_PER_QUERY):
                    part = [self._scope + key for key in keys[start : start + _KEYS_PER_QUERY]]
                    query = f"SELECT key, value FROM answers WHERE key IN ({','.join('?' * len(part))})"
                    rows = self._db.execute(query, part)
                    found.update((key.removeprefix(self._scope), json.loads(value)) for key, value in rows)
        except sqlite3.Error as error:
            raise self._failure(error) from error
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
