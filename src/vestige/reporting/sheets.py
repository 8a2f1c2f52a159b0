"""Records as a CSV or JSON file. They hold secrets, so only their owner may read them."""

import csv
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import BaseModel

from vestige.errors import InputError


def check_writable(out: str | os.PathLike[str], inputs: Sequence[Path]) -> Path:
    """Refuse before the work is done."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".csv", ".json") or path.is_dir():
        raise InputError(f"{path}: name a .csv or .json file to write to")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if any(path.resolve() == given.resolve() for given in inputs):
        raise InputError(f"{path} is one of the inputs. Give --out another file.")
    return path


def write_records(path: Path, columns: Sequence[str], records: Sequence[BaseModel]) -> None:
    rows = [{name: getattr(record, name) for name in columns} for record in records]
    if path.suffix.lower() == ".json":
        text = json.dumps(rows, indent=1) + "\n"
    else:
        sheet = io.StringIO("\ufeff")  # With this mark, Excel reads it as UTF-8.
        sheet.seek(1)
        csv.writer(sheet).writerows([columns, *(map(_as_text, row.values()) for row in rows)])
        text = sheet.getvalue()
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
    """A spreadsheet would run a cell that starts like a formula."""
    text = str(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
