"""Opens a database so that it can only be read, and so that no statement runs for ever."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, SQLAlchemyError
from sqlalchemy.pool import NullPool

from vestige.errors import InputError, missing_extra
from vestige.stores.base import BadCall, ToolError
from vestige.stores.credentials import expand_url

_LONGEST_VALUE = 64 * 2**20
_STEPS_BETWEEN_LOOKS = 1000


class Database:
    """A read-only connection to a SQL database."""

    def __init__(self, address: str, folder: Path) -> None:
        try:
            url = sql.make_url(expand_url(address))
            if url.drivername in ("postgres", "postgresql"):
                url = url.set(drivername="postgresql+psycopg")
            self.dialect = url.get_backend_name()
            if self.dialect == "postgresql":
                import pgvector.sqlalchemy  # noqa: F401  # It makes the types of vectors known.
            self.name = url.set(query={}).render_as_string(hide_password=True)
            self.engine = self._engine(url, folder)
        except NoSuchModuleError as error:
            raise InputError(f"SQLAlchemy knows no such database: {error}") from error
        except (ArgumentError, ValueError):  # Its text may quote a password that was taken for a port.
            raise InputError("url is not a database address, such as sqlite:///crm.db") from None
        except ImportError as error:
            if self.dialect == "postgresql":
                raise missing_extra("postgres", "PostgreSQL") from error
            raise InputError(f"the driver for {self.dialect} is not installed ({error})") from error

    def _engine(self, url: sql.URL, folder: Path) -> sql.Engine:
        if self.dialect != "sqlite":
            options = {"connect_timeout": 10} if url.get_driver_name().startswith("psycopg") else {}
            return sql.create_engine(url, connect_args=options, pool_pre_ping=True)
        path = folder / Path((url.database or "").removeprefix("file:")).expanduser()
        if not path.is_file():
            raise InputError(f"there is no database file {path}")

        def connect() -> sqlite3.Connection:
            db = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
            db.text_factory = lambda raw: raw.decode(errors="replace")
            db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            db.execute("PRAGMA query_only = ON")
            return db

        return sql.create_engine("sqlite://", creator=connect, poolclass=NullPool)

    @contextmanager
    def reading(self, seconds: float | None = None) -> Iterator[sql.Connection]:
        """A read-only transaction, which is rolled back. Rows are streamed."""
        deadline = time.monotonic() + seconds if seconds else None
        try:
            with self.engine.connect() as connection:
                if self.dialect == "postgresql":
                    connection.exec_driver_sql("SET TRANSACTION READ ONLY")
                    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {round(1000 * (seconds or 0))}")
                elif self.dialect == "sqlite" and deadline:
                    raw = connection.connection.driver_connection
                    assert raw is not None
                    raw.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_LOOKS)
                yield connection
        except SQLAlchemyError as error:
            cause = getattr(error, "orig", None) or error
            if deadline and time.monotonic() >= deadline:
                raise TimeoutError from error
            mistaken = getattr(cause, "sqlite_errorname", "") in ("SQLITE_ERROR", "SQLITE_TOOBIG") or str(
                getattr(cause, "sqlstate", "")
            ).startswith(("21", "22", "25", "42"))
            raise (BadCall if mistaken else ToolError)((str(cause).strip().splitlines() or ["failed"])[0]) from error
