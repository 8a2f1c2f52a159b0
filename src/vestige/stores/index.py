"""A corpus's passages in SQLite, kept in step with it. An index holds the secrets, so only its owner may read it."""

import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from vestige.data.hashing import digest
from vestige.errors import InputError
from vestige.runs.progress import bar
from vestige.stores.base import Hit, Unread
from vestige.stores.documents import Corpus

Vectors = NDArray[np.float32]

_LAYOUT = 1
_QUERY_WORDS, _EMBEDDED_AT_ONCE, _AROUND = 64, 512, 50
_TABLES = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS parts (name TEXT PRIMARY KEY, stamp TEXT);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, part TEXT, source TEXT, text TEXT, hash TEXT);
CREATE INDEX IF NOT EXISTS passages_part ON passages (part);
CREATE INDEX IF NOT EXISTS passages_source ON passages (source);
CREATE TABLE IF NOT EXISTS vectors (hash TEXT, model TEXT, vector BLOB, PRIMARY KEY (hash, model));
CREATE VIRTUAL TABLE IF NOT EXISTS words
    USING fts5(text, content=passages, content_rowid=id, tokenize='porter unicode61 remove_diacritics 2');
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON passages
    BEGIN INSERT INTO words (rowid, text) VALUES (new.id, new.text); END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON passages
    BEGIN INSERT INTO words (words, rowid, text) VALUES ('delete', old.id, old.text); END;
"""


def index_path(identity: str) -> Path:
    folder = Path(os.environ.get("VESTIGE_CACHE") or user_cache_path("vestige")).expanduser().resolve() / "indexes"
    path = folder / f"{digest(_LAYOUT, identity)}.sqlite"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    except OSError as error:
        raise InputError(f"{folder}: cannot keep indexes there ({error.strerror}). Set VESTIGE_CACHE.") from error
    return path


class Index:
    """The full-text index and the embeddings of a corpus's passages."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._lock = corpus, threading.Lock()
        self.path = index_path(corpus.identity)
        self._db = sqlite3.connect(self.path, timeout=60, check_same_thread=False)

    def refresh(self) -> list[Unread]:
        """Read the parts that are new or changed, and drop what is gone. One with a fault is read every time."""
        unread: list[Unread] = []
        with self._writing():
            self._db.executescript(_TABLES)
            parts, known = self._corpus.parts(), dict(self._db.execute("SELECT name, stamp FROM parts"))
            stale = [(name,) for name, stamp in known.items() if parts.get(name) != stamp]
            self._db.executemany("DELETE FROM parts WHERE name = ?", stale)
            dropped = self._db.executemany("DELETE FROM passages WHERE part = ?", stale).rowcount
            for name in (name for name, stamp in parts.items() if known.get(name) != stamp):
                faults = len(unread)
                for document in self._corpus.read(name):
                    if isinstance(document, Unread):
                        unread.append(document)
                    else:
                        rows = [(_text(name), _text(document.source), t, digest(t)) for t in document.passages()]
                        self._db.executemany("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", rows)
                stamp = parts[name] if len(unread) == faults else "with faults"
                self._db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?)", (_text(name), stamp))
            if dropped > 0:
                self._db.execute("DELETE FROM vectors WHERE hash NOT IN (SELECT hash FROM passages)")
                # Until its segments are merged, FTS5 keeps a deleted passage's words.
                self._db.execute("INSERT INTO words (words) VALUES ('optimize')")
        return unread

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM passages").fetchone()[0])

    def search(self, query: str, count: int) -> list[Hit]:
        """BM25 over any of the words. Nothing in a query is read as FTS5's own syntax."""
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", query)))[:_QUERY_WORDS]
        if not words:
            return []
        sql = "SELECT source, passages.text FROM words JOIN passages ON id = words.rowid WHERE words MATCH ?"
        with self._lock:
            match = " OR ".join(f'"{word}"' for word in words)
            rows = self._db.execute(f"{sql} ORDER BY rank, source LIMIT ?", (match, count)).fetchall()
            return [self._hit(*row) for row in rows]

    def passage(self, number: int) -> Hit:
        with self._lock:
            return self._hit(*self._db.execute("SELECT source, text FROM passages WHERE id = ?", (number,)).fetchone())

    def _hit(self, source: str, text: str) -> Hit:
        others = "SELECT text FROM passages WHERE source = ? AND text != ? ORDER BY id LIMIT ?"
        return Hit(source, text, around="\n".join(row[0] for row in self._db.execute(others, (source, text, _AROUND))))

    def vectors(self, model: str, embed: Callable[[Sequence[str]], Vectors]) -> tuple[list[int], Vectors]:
        """Every passage's number and vector. A text is embedded once, however often its file changes."""
        lacking = (
            "SELECT DISTINCT hash, text FROM passages WHERE hash NOT IN (SELECT hash FROM vectors WHERE model = ?)"
        )
        with self._writing():
            todo = self._db.execute(lacking, (model,)).fetchall()
            with bar(len(todo), "passages") as advance:
                for start in range(0, len(todo), _EMBEDDED_AT_ONCE):
                    hashes, texts = zip(*todo[start : start + _EMBEDDED_AT_ONCE], strict=True)
                    rows = [(key, model, vector.tobytes()) for key, vector in zip(hashes, embed(texts), strict=True)]
                    self._db.executemany("INSERT INTO vectors VALUES (?, ?, ?)", rows)
                    self._db.commit()
                    advance(len(rows))
            joined = "SELECT id, vector FROM passages JOIN vectors USING (hash) WHERE model = ? ORDER BY source, id"
            numbers, blobs = zip(*self._db.execute(joined, (model,)), strict=True)
        return list(numbers), np.frombuffer(b"".join(blobs), np.float32).reshape(len(numbers), -1)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with FileLock(self.path.with_suffix(".lock"), mode=0o600), self._lock, self._db:
                yield
        except sqlite3.Error as error:
            advice = "Free some space, or delete it to have it built again."
            raise InputError(f"{self.path}: cannot use this index ({error}). {advice}") from error


def _text(name: str) -> str:
    """A file's name need not be valid Unicode."""
    return name.encode(errors="replace").decode()
