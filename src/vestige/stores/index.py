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
from vestige.stores.formats.base import Document

Vectors = NDArray[np.float32]

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_LAYOUT = 2
_QUERY_WORDS, _EMBEDDED_AT_ONCE = 64, 512
_OUTDATED = "DROP TABLE IF EXISTS parts; DROP TABLE IF EXISTS passages; DROP TABLE IF EXISTS words;"
_TABLES = f"""
PRAGMA user_version = {_LAYOUT};
CREATE TABLE IF NOT EXISTS parts (name TEXT PRIMARY KEY, stamp TEXT);
CREATE TABLE IF NOT EXISTS documents (id INTEGER PRIMARY KEY, part TEXT, source TEXT, whole TEXT);
CREATE INDEX IF NOT EXISTS documents_part ON documents (part);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, part TEXT, document INTEGER, text TEXT, hash TEXT);
CREATE INDEX IF NOT EXISTS passages_part ON passages (part);
CREATE TABLE IF NOT EXISTS vectors (hash TEXT, model TEXT, vector BLOB, PRIMARY KEY (hash, model));
CREATE VIRTUAL TABLE IF NOT EXISTS words
    USING fts5(text, content=passages, content_rowid=id, tokenize='porter unicode61 remove_diacritics 2');
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON passages
    BEGIN INSERT INTO words (rowid, text) VALUES (new.id, new.text); END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON passages
    BEGIN INSERT INTO words (words, rowid, text) VALUES ('delete', old.id, old.text); END;
"""


def index_folder() -> Path:
    return Path(os.environ.get("VESTIGE_CACHE") or user_cache_path("vestige")).expanduser().resolve() / "indexes"


def index_path(identity: str) -> Path:
    """The same in every layout, so that a new index takes the place of an old one."""
    folder = index_folder()
    path = folder / f"{digest(1, identity)}.sqlite"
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
            [(layout,)] = self._db.execute("PRAGMA user_version")
            self._db.executescript("PRAGMA secure_delete = ON;" + _OUTDATED * (layout != _LAYOUT) + _TABLES)
            parts, known = self._corpus.parts(), dict(self._db.execute("SELECT name, stamp FROM parts"))
            stale = [(name,) for name, stamp in known.items() if parts.get(name) != stamp]
            self._db.executemany("DELETE FROM parts WHERE name = ?", stale)
            self._db.executemany("DELETE FROM documents WHERE part = ?", stale)
            dropped = self._db.executemany("DELETE FROM passages WHERE part = ?", stale).rowcount
            for name in (name for name, stamp in parts.items() if known.get(name) != stamp):
                faults = len(unread)
                for document in self._corpus.read(name):
                    if isinstance(document, Unread):
                        unread.append(document)
                    else:
                        self._add(_text(name), document)
                stamp = parts[name] if len(unread) == faults else "with faults"
                self._db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?)", (_text(name), stamp))
            if dropped > 0 or layout != _LAYOUT:
                self._db.execute("DELETE FROM vectors WHERE hash NOT IN (SELECT hash FROM passages)")
                # Until its segments are merged, FTS5 keeps a deleted passage's words.
                self._db.execute("INSERT INTO words (words) VALUES ('optimize')")
        return unread

    def _add(self, part: str, document: Document) -> None:
        whole = _text("\n".join([document.around, document.title, document.text, document.unseen]))
        added = self._db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?)", (part, _text(document.source), whole))
        rows = [(part, added.lastrowid, text, digest(text)) for text in map(_text, document.passages())]
        self._db.executemany("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", rows)

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM passages").fetchone()[0])

    def search(self, query: str, count: int) -> list[Hit]:
        """BM25 over any of the words. Nothing in a query is read as FTS5's own syntax."""
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", query)))[:_QUERY_WORDS]
        if not words:
            return []
        best = (
            "SELECT id FROM words JOIN passages ON id = words.rowid WHERE words MATCH ? ORDER BY rank, part, id LIMIT ?"
        )
        with self._lock:
            numbers = self._db.execute(best, (" OR ".join(f'"{word}"' for word in words), count)).fetchall()
        return [self.passage(number) for (number,) in numbers]

    def passage(self, number: int) -> Hit:
        joined = "SELECT source, text, whole FROM passages JOIN documents ON document = documents.id"
        with self._lock:
            source, text, whole = self._db.execute(f"{joined} WHERE passages.id = ?", (number,)).fetchone()
        return Hit(source, text, around=whole, is_whole=True)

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
            joined = "SELECT id, vector FROM passages JOIN vectors USING (hash) WHERE model = ? ORDER BY part, id"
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
