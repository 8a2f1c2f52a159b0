"""A user's own `vestige.Model`, as an object or as FILE.py:NAME."""

import os
from pathlib import Path
from typing import Any

from vestige.errors import InputError
from vestige.models import interface
from vestige.models.base import Model
from vestige.models.own import OwnModel, name_of
from vestige.models.sources import LOADERS, Loader
from vestige.runs.cache import Cache
from vestige.runs.plugins import described, load_plugin, split_plugin
from vestige.runs.settings import Settings


class OwnLoader(Loader):
    """Opens a user's own model. NAME is the model, or a class or function that makes it from no arguments."""

    def takes(self, source: object) -> bool:
        return isinstance(source, interface.Model) or _place(source) is not None

    def name(self, source: Any) -> str:
        return name_of(source) if isinstance(source, interface.Model) else str(source)

    def open(self, source: Any, settings: Settings, cache: Cache | None) -> Model:
        model = source if (place := _place(source)) is None else _load(*place)
        return OwnModel(self.name(source), model, settings.served.samples, cache)


def _place(source: object) -> tuple[Path, str] | None:
    text = os.fspath(source) if isinstance(source, os.PathLike) else source
    return split_plugin(text) if isinstance(text, str) and "://" not in text else None


def _load(path: Path, name: str) -> interface.Model:
    found: object = load_plugin(path, name, "model", interface.Model)
    if callable(found) and not isinstance(found, interface.Model):
        try:
            found = found()
        except Exception as error:  # It is the user's code.
            raise InputError(f"model: {name}() in {path} failed: {described(error, str(path))}") from error
    if not isinstance(found, interface.Model):
        raise InputError(f"model: {path}:{name} must give a vestige.Model, not {type(found).__name__}")
    return found


LOADERS.register("own", OwnLoader())
