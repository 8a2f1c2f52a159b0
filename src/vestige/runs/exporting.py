"""Files outside a run folder. They hold secrets, so only their owner may read them."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import BaseModel

from vestige.errors import InputError

_DATA = (".csv", ".json")


def check_writable(
    out: str | os.PathLike[str], inputs: Sequence[Path], ours: str | None, suffixes: Sequence[str] = _DATA
) -> Path:
    """Refuse before the work is done. A table is replaced only if it starts with the pattern `ours`."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path}: name a {' or '.join(suffixes)} file to write to")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if any(path.resolve() == given.resolve() for given in inputs):
        raise InputError(f"{path} is one of the inputs. Give --out another file.")
    if ours is not None and path.suffix.lower() in _DATA and path.is_file():
        with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
            if (start := file.read(1_000_000)) and not re.match(ours, start):
                raise InputError(f"{path} exists, and this command did not write it. Give --out another file.")
    return path


def start_of(columns: Sequence[str]) -> str:
    """A pattern for how `write_records` starts a file with these columns."""
    record = ",\n".join(f'  "{name}": .*' for name in columns)
    return rf"{','.join(columns)}\n|\[\n \{{\n{record}\n \}}|\[\]\n\Z"


def write_records(path: Path, columns: Sequence[str], records: Sequence[BaseModel]) -> None:
    rows = [{name: getattr(record, name) for name in columns} for record in records]
    is_json = path.suffix.lower() == ".json"
    write_file(path, json.dumps(rows, indent=1) + "\n" if is_json else as_csv(columns, (row.values() for row in rows)))


def as_csv(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    sheet = io.StringIO("\ufeff")  # With this mark, Excel reads it as UTF-8.
    sheet.seek(1)
    csv.writer(sheet).writerows(map(_as_text, row) for row in [columns, *rows])
    return sheet.getvalue()


def write_file(path: Path, text: str) -> None:
    try:
        with NamedTemporaryFile("wb", dir=path.parent, delete=False) as draft:
            try:
                draft.write(text.encode(errors="replace"))
                draft.close()
                Path(draft.name).replace(path)
            finally:
                Path(draft.name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it ({error.strerror})") from error


def _as_text(value: object) -> str:
    """A spreadsheet would run a cell that starts like a formula, and in some countries it starts a cell at each ";"."""
    text = "" if value is None else re.sub(r";(?=[=+\-@])", ";'", str(value))
    starts = isinstance(value, str) and (
        text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    )
    return f"'{text}" if starts else text
