"""A benchmark's rows, from a folder of JSON files or through `datasets`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vestige.data.hashing import digest
from vestige.data.readers.records import read_values
from vestige.errors import InputError, missing_extra

Rows = list[dict[str, Any]]
Fields = Mapping[str, type]


class DataSource:
    """A benchmark's data: a name on the hub, a copy of one with its README.md, or a folder laid out as `layout`."""

    def __init__(self, data: str, layout: str) -> None:
        self.name, self.path, self._layout = data, Path(data).expanduser(), layout
        if self.path.is_file() or not (self.path.is_dir() or re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", data)):
            raise InputError(f"{data} is neither a folder nor a data set's name. Expected: {layout}")
        card = self.path / "README.md"
        self.is_hub = not self.path.is_dir() or (card.is_file() and "\nconfigs:" in card.read_text("utf-8", "replace"))
        self._loaded: dict[str | None, Any] = {}
        self.read: list[str] = []
        """A hash of each set of rows that was read."""

    def has(self, file: str, config: str, split: str) -> bool:
        return split in self.splits(config) if self.is_hub else (self.path / file).is_file()

    def rows(self, file: str, config: str | None, split: str, fields: Fields) -> Rows:
        if self.is_hub:
            splits, where = self.splits(config), f"{self.name}, config {config}, split {split}"
            if split not in splits and len(splits) > 1:
                raise InputError(f"{where}: there is no such split, only {', '.join(splits)}")
            values = splits[split if split in splits else next(iter(splits))].to_list()
        elif (self.path / file).is_file():
            values, where = read_values(self.path / file), str(self.path / file)
        else:
            raise InputError(f"{self.path / file} is missing. Expected: {self._layout}")
        rows = self._checked(values, where, fields)
        self.read.append(digest(file, config, split, repr(rows)))
        return rows

    def splits(self, config: str | None) -> Any:
        if config not in self._loaded:
            try:
                import datasets
            except ModuleNotFoundError as error:
                raise missing_extra("bench", "loading a data set by name") from error
            datasets.disable_progress_bars()
            try:
                self._loaded[config] = datasets.load_dataset(
                    str(self.path) if self.path.is_dir() else self.name, config
                )
            except Exception as error:  # The hub, Arrow and datasets each raise their own kinds.
                cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
                what = self.name if config is None else f"{self.name}, config {config}"
                raise InputError(f"{what} cannot be loaded ({cause}). Or give a folder: {self._layout}") from error
        return self._loaded[config]

    def _checked(self, values: Sequence[Any], where: str, fields: Fields) -> Rows:
        shape = f"each row has {', '.join(f'{name} ({kind.__name__})' for name, kind in fields.items())}"
        rows = [{"text": value} if isinstance(value, str) else value for value in values]
        if not rows:
            raise InputError(f"{where} has no rows; {shape}")
        for number, row in enumerate(rows, 1):
            for name, kind in fields.items():
                value = row.get(name) if isinstance(row, dict) else None
                if kind is str and isinstance(value, int | float):
                    row[name] = str(value)
                elif not isinstance(value, kind) or value == []:
                    raise InputError(f"{where}, row {number}: '{name}' is missing or of another kind; {shape}")
        return rows
